"""A client's conversation, as a strict upstream of another dialect reads it."""

import base64
import re

import pytest

from tests.shims.conversations import (
    PNG,
    USER,
    calling,
    chat,
    gemini,
    others,
    responses,
    result,
    tool_result,
    tool_use,
)  # fmt: skip
from tests.shims.pipeline import decode, translate

IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PNG}}


@pytest.mark.kind(1)
@pytest.mark.parametrize("upstream", others("gemini"))
def test_calls_without_ids_are_answered_first_in_first_out(upstream):
    turns = [
        [{"functionCall": {"name": "f", "args": {"p": p}}} for p in (1, 2)],
        [{"functionResponse": {"name": "f", "response": {"output": text}}} for text in ("one", "two")],
    ]
    sent = translate("gemini", upstream, gemini(*turns, *turns))
    assert [(call.args["p"], call.result) for call in sent.seen.calls] == [(1, "one"), (2, "two")] * 2
    assert sent.body == translate("gemini", upstream, gemini(*turns, *turns)).body


@pytest.mark.kind(1)
def test_an_id_beats_the_order_of_results():
    calls = [{"functionCall": {"id": i, "name": "f"}} for i in "ab"]
    results = [{"functionResponse": {"id": i, "name": "f", "response": {"output": i}}} for i in "ba"]
    seen = translate("gemini", "chat", gemini(calls, results)).seen
    assert [(call.id, call.result) for call in seen.calls] == [("a", "a"), ("b", "b")]


@pytest.mark.kind(2)
@pytest.mark.parametrize(
    ("upstream", "profile", "pattern"),
    [("messages", "generic", r"[\w-]+"), ("responses", "generic", r".{1,64}"), ("chat", "mistral", r"[a-zA-Z0-9]{9}")],
)
def test_ids_are_mapped_into_the_upstreams_alphabet(upstream, profile, pattern):
    ids = ["functions.f:0", "call_abc", "x" * 99 + "1", "x" * 99 + "2"]
    seen = translate("chat", upstream, chat(calling(*ids), *map(result, ids)), profile).seen
    assert all(re.fullmatch(pattern, call.id, re.ASCII) for call in seen.calls)
    assert seen.results == [f"result {i}" for i in ids]


@pytest.mark.parametrize("upstream", others("chat"))
def test_an_id_that_every_turn_repeats_is_made_unique(upstream):
    doc = chat(calling("call_0"), result("call_0", "one"), calling("call_0"), result("call_0", "two"))
    assert translate("chat", upstream, doc, model="gemini-3-pro").seen.results == ["one", "two"]


@pytest.mark.kind(3)
@pytest.mark.parametrize(("model", "sent_id"), [("gemini-2.5-pro", None), ("gemini-3.5-flash", "a")])
def test_gemini_gets_ids_only_if_it_takes_them(model, sent_id):
    assert translate("chat", "gemini", chat(calling("a"), result("a")), model=model).seen.calls[0].id == sent_id


@pytest.mark.kind(4)
def test_parallel_results_are_one_gemini_turn_in_call_order():
    sent = translate("chat", "gemini", chat(calling("a", "b"), result("b"), result("a")))
    assert [len(content["parts"]) for content in sent.body["contents"]] == [1, 2, 2]
    assert sent.seen.results == ["result a", "result b"]


@pytest.mark.kind(5)
@pytest.mark.parametrize("upstream", ["chat", "messages"])
def test_a_run_of_responses_items_is_one_assistant_message(upstream):
    calls = [{"type": "function_call", "call_id": i, "name": "f", "arguments": "{}"} for i in "ab"]
    outputs = [{"type": "function_call_output", "call_id": i, "output": i} for i in "ab"]
    sent = translate("responses", upstream, responses({"role": "assistant", "content": "Looking."}, *calls, *outputs))
    assert [message["role"] for message in sent.body["messages"]].count("assistant") == 1
    assert (sent.seen.assistant_texts, sent.seen.results) == (["Looking."], ["a", "b"])


@pytest.mark.kind(6)
@pytest.mark.parametrize("upstream", others("chat"))
def test_orphan_calls_and_results_are_repaired_with_a_note(upstream):
    sent = translate("chat", upstream, chat(calling("a"), USER, result("gone", "stray")))
    assert sent.seen.results == ["[shimtap: the client sent no result for this call]"]
    assert "stray" in sent.seen.user_texts[-1]
    assert "placeholder result" in sent.notes and "answers no call" in sent.notes


@pytest.mark.kind(6)
def test_mistral_never_gets_a_user_message_straight_after_a_tool():
    doc = chat(tool_use(), tool_result("done", {"type": "text", "text": "and then?"}))
    roles = [message["role"] for message in translate("messages", "chat", doc, "mistral").body["messages"]]
    assert roles == ["user", "assistant", "tool", "assistant", "user"]


@pytest.mark.kind(12)
@pytest.mark.parametrize("upstream", ["gemini", "chat", "messages"])
@pytest.mark.parametrize(("arguments", "sent"), [("", {}), ({"p": 1}, {"p": 1}), ('{"p', {"invalid_arguments": '{"p'})])
def test_any_arguments_in_history_become_an_object(upstream, arguments, sent):
    assert translate("chat", upstream, chat(calling("a", arguments=arguments), result("a"))).seen.calls[0].args == sent


@pytest.mark.kind(15)
def test_a_result_that_is_json_stays_text_for_gemini():
    text = '{"$ref":"#/$defs/X"}'
    [part] = translate("chat", "gemini", chat(calling("a"), result("a", text))).body["contents"][-1]["parts"]
    assert part["functionResponse"]["response"] == {"output": text}


def test_a_failed_result_stays_a_failure():
    doc = chat(tool_use(), tool_result("no such file", is_error=True))
    assert translate("messages", "chat", doc).seen.results == ["Error: no such file"]
    [part] = translate("messages", "gemini", doc).body["contents"][-1]["parts"]
    assert part["functionResponse"]["response"] == {"error": "no such file"}


@pytest.mark.kind(22)
def test_a_signature_of_unknown_origin_is_not_sent_on():
    doc = chat(tool_use({"type": "thinking", "thinking": "x", "signature": "FOREIGN"}), tool_result())
    for upstream in others("messages"):
        sent = translate("messages", upstream, doc)
        assert "FOREIGN" not in str(sent.body) and "did not issue" in sent.notes


@pytest.mark.kind(26)
@pytest.mark.parametrize("model", ["gemini-2.5-pro", "gemini-3-pro"])
@pytest.mark.parametrize("upstream", others("messages"))
def test_media_in_a_result_arrives_as_media(upstream, model):
    document = {"type": "document", "source": {**IMAGE["source"], "media_type": "application/pdf"}}
    seen = translate("messages", upstream, chat(tool_use(), tool_result([IMAGE, document])), model=model).seen
    assert seen.images == [("image/png", base64.b64decode(PNG)), ("application/pdf", base64.b64decode(PNG))]
    assert PNG not in str([seen.results, seen.user_texts])


@pytest.mark.kind(26)
def test_on_chat_a_results_image_follows_the_whole_run_of_results():
    calls = [{"functionCall": {"name": "f"}}] * 2
    picture = {"inlineData": {"mimeType": "image/png", "data": "-_8"}}
    results = [{"functionResponse": {"name": "f", "response": {}, "parts": parts}} for parts in ([picture], [])]
    sent = translate("gemini", "chat", gemini(calls, results))
    assert [message["role"] for message in sent.body["messages"]][2:] == ["tool", "tool", "user"]
    assert sent.body["messages"][-1]["content"][-1]["image_url"]["url"] == "data:image/png;base64,+/8="


def test_media_that_the_upstream_cannot_take_leaves_a_marked_gap():
    video = {"inlineData": {"mimeType": "video/mp4", "data": PNG}}
    sent = translate("gemini", "messages", {"contents": [{"parts": [video]}], "cachedContent": "cachedContents/1"})
    assert sent.seen.user_texts == [
        "[shimtap: cached content held by Google left out]",
        "[shimtap: video/mp4 file left out]",
    ]
    assert "dropped: video/mp4" in sent.notes


def test_small_losses_are_noted_too():
    image = {"type": "input_image", "image_url": f"data:image/png;base64,{PNG}", "detail": "high"}
    space = {"type": "namespace", "name": "n", "description": "About.", "tools": [{"name": "f"}]}
    notes = translate("responses", "chat", responses({"role": "user", "content": [image]}, tools=[space])).notes
    assert "detail level" in notes and "namespaces" in notes


@pytest.mark.kind(27)
@pytest.mark.parametrize("upstream", others("messages"))
def test_system_text_in_mid_conversation_stays_in_place(upstream):
    system = [{"type": "text", "text": text} for text in ("first", "second")]
    seen = translate("messages", upstream, chat({"role": "system", "content": "later"}, system=system)).seen
    assert seen.system.split() == ["first", "second"]
    assert " ".join(seen.user_texts).split() == ["go", "later"]


@pytest.mark.kind(27)
def test_every_part_of_a_gemini_system_instruction_is_kept():
    doc = gemini(systemInstruction={"role": "user", "parts": [{"text": "first"}, {"text": "second"}]})
    assert translate("gemini", "chat", doc).seen.system == "first\n\nsecond"


@pytest.mark.kind(28)
def test_the_billing_line_is_left_out():
    def request(mark):
        texts = (f"x-anthropic-billing-header: cc_version=1; cch={mark};", "Be brief.")
        return chat(system=[{"type": "text", "text": text} for text in texts])

    assert decode("messages", request("aaaaa")) == decode("messages", request("bbbbb"))
    assert translate("messages", "chat", request("aaaaa")).seen.system == "Be brief."


@pytest.mark.kind(29)
def test_messages_gets_cache_breakpoints_and_a_cap():
    sent = translate("gemini", "messages", gemini(systemInstruction={"parts": [{"text": "Be brief."}]}))
    assert sent.body["cache_control"] == sent.body["system"][-1]["cache_control"] == {"type": "ephemeral"}
    assert sent.seen.max_tokens == 32000
    assert "cache breakpoints" in sent.notes and "max_tokens=32000" in sent.notes


@pytest.mark.kind(49)
def test_both_spellings_of_gemini_mean_the_same():
    args = {"file_path": {"inline_data": 1}}
    clean = {
        "systemInstruction": {"parts": [{"text": "s"}]},
        "contents": [
            {"role": "user", "parts": [{"inlineData": {"mimeType": "image/png", "data": PNG}}]},
            {"role": "model", "parts": [{"functionCall": {"name": "f", "args": args}, "thoughtSignature": "S"}]},
            {"role": "user", "parts": [{"functionResponse": {"name": "f", "response": args}}]},
        ],
        "tools": [{"functionDeclarations": [{"name": "f", "parametersJsonSchema": {"properties": {"a_b": {}}}}]}],
        "toolConfig": {"functionCallingConfig": {"mode": "ANY", "allowedFunctionNames": ["f"]}},
        "generationConfig": {"topP": 0.5, "thinkingConfig": {"includeThoughts": True}},
    }
    loose = {
        "system_instruction": {"parts": {"text": "s"}},
        "contents": [
            {"parts": {"inline_data": {"mime_type": "image/png", "data": PNG}}},
            {"parts": {"function_call": {"name": "f", "args": args}, "thought_signature": "S"}},
            {"parts": {"function_response": {"name": "f", "response": args}}},
        ],
        "tools": {"function_declarations": {"name": "f", "parameters_json_schema": {"properties": {"a_b": {}}}}},
        "tool_config": {"function_calling_config": {"mode": "any", "allowed_function_names": "f"}},
        "generation_config": {"top_p": 0.5, "thinking_config": {"include_thoughts": True}},
    }
    assert decode("gemini", loose) == decode("gemini", clean)
    assert translate("gemini", "chat", loose).seen.calls[0].args == args
