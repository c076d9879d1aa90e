"""The rules of particular providers and models, each met on a scripted vendor that enforces it."""

import json

import pytest

from proxy.relay.monitoring.genai import describe
from shims.profile import Feature
from tests.harness import Proxy, Raw, Say, Upstream, house_rules
from tests.harness.environment import ROOT
from tests.harness.prompts import body_of, path_of
from tests.providers.scenes import IMAGE, agentlike, attempts_of, openai_with_both_dialects, refusing
from tests.relay.lab import archive_of, notes_of
from tests.shims.conversations import USER, calling, chat, function, responses, result, tool_result, tool_use
from tests.shims.pipeline import translate
from tests.shims.test_profiles import tapped

TEXT = {"type": "text", "text": "The tool is loaded."}
UNION = {
    "type": "object",
    "oneOf": [{"$ref": "#/$defs/ById"}, {"type": "object", "properties": {"name": {"type": "string"}}}],
    "$defs": {"ById": {"type": "object", "properties": {"id": {"type": "integer"}}, "required": ["id"]}},
}
LETTERS = {
    "type": "object",
    "properties": {"word": {"type": "string", "pattern": r"^\p{L}+$"}, "code": {"type": "string", "pattern": "^a$"}},
}


def strict(lab, dialect, *rules):
    vendor = lab.script(dialect, lambda seen: "Hi")
    vendor.house_rules = rules
    return vendor


def learnt(lab, vendor, client, **fields):
    """What is accepted, once the first call has been refused and the second has not."""
    assert len(attempts_of(lab, vendor, client, **fields)) > 1
    [settled] = attempts_of(lab, vendor, client, **fields)
    return settled


@pytest.mark.parametrize("after", [TEXT, IMAGE])
def test_recent_gemini_models_get_nothing_after_a_function_response(after):
    sent = translate("messages", "gemini", chat(tool_use(), tool_result("done", after)), model="gemini-3.8-flash")
    assert sent.seen.results == ["done"]
    assert [len(content["parts"]) for content in sent.body["contents"]] == [1, 1, 1, 1]


@pytest.mark.slow(keep=2)
@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize("client", ["messages", "chat"])
def test_a_model_that_takes_tools_only_on_responses_gets_them_there_unless_chat_was_named(lab, client, named):
    server, on_chat, on_responses = openai_with_both_dialects(lambda seen: "Hi")
    own = {"chat": {"tools": [function()], "reasoning_effort": "high"}, "messages": agentlike()}
    with server, Proxy("--upstream", server.url, *(["--upstream-dialect", "chat"] if named else [])) as proxy:
        for _ in range(2):
            refused = len(on_chat.refusals + on_responses.refusals)
            lab.http.post(proxy.url + path_of(client), json=body_of(client) | own[client]).raise_for_status()
    assert len(on_chat.refusals + on_responses.refusals) == refused
    if named:
        assert not on_responses.model_calls and on_chat.model_calls[-1].body["reasoning_effort"] == "none"
    else:
        assert on_responses.model_calls[-1].tools and on_responses.model_calls[-1].body["reasoning"]["effort"] != "none"


def test_a_gateway_with_no_responses_endpoint_stays_on_chat(lab):
    vendor = Upstream("chat", lambda seen: "Hi", house_rules=[house_rules.openai_reasoning_model])
    with vendor, Proxy("--upstream", vendor.url) as proxy:
        lab.http.post(proxy.url + path_of("messages"), json=body_of("messages") | agentlike()).raise_for_status()
    assert vendor.model_calls[-1].body["reasoning_effort"] == "none"


@pytest.mark.parametrize(("model", "marks"), [("anthropic/claude-sonnet-4.5", [0, 3]), ("qwen/qwen3-coder", [])])
def test_claude_through_openrouter_gets_cache_marks(model, marks):
    doc = {"model": model, "messages": [{"role": "system", "content": "Be brief."}, USER, calling("a"), result("a")]}
    sent = translate("chat", "chat", doc, "openrouter", model)
    assert sent.seen.results == ["result a"]
    for body in (sent.body, tapped("chat", doc, "openrouter")):
        assert [n for n, message in enumerate(body["messages"]) if "cache_control" in str(message)] == marks


def test_a_clients_own_cache_marks_are_left_alone():
    marked = {"role": "user", "content": [TEXT | {"cache_control": {"type": "ephemeral"}}]}
    doc = {"model": "anthropic/claude-sonnet-4.5", "messages": [marked, USER]}
    assert tapped("chat", doc, "openrouter") == doc


@pytest.mark.parametrize("client", ["messages", "chat"])
def test_a_text_only_model_gets_a_marker_for_an_image(lab, client):
    vendor = strict(lab, "chat", house_rules.text_only)
    link = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    fields = {"messages": agentlike(1, seen=[IMAGE]), "chat": {"messages": [{"role": "user", "content": [TEXT, link]}]}}
    settled = learnt(lab, vendor, client, **fields[client])
    assert b"image/png file left out" in settled.raw and settled.sampling and len(vendor.model_calls) == 3


@pytest.mark.parametrize(
    ("upstream", "profile"), [("messages", "generic"), ("responses", "generic"), ("chat", "openai"), ("chat", "azure")]
)
def test_alternatives_at_a_schemas_root_become_one_object(upstream, profile):
    seen = translate("chat", upstream, chat(tools=[function(parameters=UNION)]), profile).seen
    house_rules.openai_schemas(seen)
    assert list(seen.tools["f"]["properties"]) == ["id", "name"] and "(id) or" in seen.tools["f"]["description"]


@pytest.mark.parametrize("profile", ["openai", "llama.cpp"])
def test_a_pattern_that_cannot_be_compiled_is_said_in_words(profile):
    schema = translate("chat", "chat", chat(tools=[function(parameters=LETTERS)]), profile).seen.tools["f"]
    assert schema["properties"]["word"] == {"type": "string", "description": r"(pattern: ^\p{L}+$)"}
    assert ("pattern" in schema["properties"]["code"]) == (profile == "openai")


@pytest.mark.parametrize("client", ["chat", "responses"])
def test_those_two_are_learnt_of_a_gateway(lab, client):
    vendor = strict(lab, "chat", house_rules.openai_schemas)
    specs = [{"name": "f", "parameters": UNION}, {"name": "g", "parameters": LETTERS}]
    tools = [function(**spec) if client == "chat" else {"type": "function", **spec} for spec in specs]
    settled = learnt(lab, vendor, client, tools=tools)
    assert settled.tools["g"]["properties"]["code"]["pattern"] == "^a$" and len(vendor.model_calls) == 4


@pytest.mark.parametrize("client", ["messages", "chat"])
def test_a_template_that_demands_alternating_roles_gets_them_despite_its_500(lab, client):
    vendor = strict(lab, "chat", house_rules.alternating_roles)
    said = {
        "messages": chat(tool_use(), tool_result("done", TEXT)),
        "chat": chat(calling("a"), result("a"), USER, USER),
    }
    assert learnt(lab, vendor, client, messages=said[client]["messages"]).results


def delegation(payload):
    blocks = [{"type": "input_text", "text": "Payload:"}, {"type": "encrypted_content", "encrypted_content": payload}]
    return responses({"type": "agent_message", "author": "/root", "recipient": "/root/a", "content": blocks})


def test_a_codex_subagent_gets_its_task():
    assert "Read a.txt" in translate("responses", "chat", delegation("Read a.txt")).seen.user_texts[-1]
    assert tapped("responses", delegation("Read a.txt"), "generic")["input"][-1] == {
        "type": "message",
        "role": "user",
        "content": [{"type": "input_text", "text": "Payload:"}, {"type": "input_text", "text": "Read a.txt"}],
    }


def test_a_task_that_openai_did_encrypt_leaves_a_marker_and_passes_a_tap():
    doc = delegation("gAAAAABo_x-1Zg==")
    assert "encrypted by OpenAI left out" in translate("responses", "chat", doc).seen.user_texts[-1]
    assert tapped("responses", doc, "generic") == doc


def test_a_tap_falls_back_to_translation_if_its_shape_is_refused(lab):
    vendor = strict(lab, "responses", house_rules.ollama_responses)
    tools = {"type": "additional_tools", "tools": [{"type": "custom", "name": "exec"}]}
    assert list(learnt(lab, vendor, "responses", input=[tools, USER]).tools) == ["exec"]
    lab.script("responses", Say(calls=[("exec", {"input": "1 + 1"})]))
    [call] = lab.post("responses", "responses", input=[tools, USER]).json()["output"]
    assert (call["type"], call["input"]) == ("custom_tool_call", "1 + 1")


def test_a_tap_learns_the_models_own_cap(lab):
    settled = learnt(lab, strict(lab, "chat", house_rules.cap_of(16384)), "chat", max_tokens=32000, logprobs=True)
    assert (settled.max_tokens, settled.body["logprobs"]) == (16384, True)


@pytest.mark.parametrize(("client", "fields"), [("messages", agentlike()), ("gemini", {}), ("chat", {})])
def test_a_cap_is_lowered_to_what_the_balance_covers_for_that_conversation(lab, client, fields):
    vendor = strict(lab, "chat", house_rules.balance_of(27342))
    assert learnt(lab, vendor, client, **fields).max_tokens == 27342
    strict(lab, "chat", house_rules.balance_of(20000))
    assert learnt(lab, vendor, client, **fields).max_tokens == 20000
    strict(lab, "chat")
    assert attempts_of(lab, vendor, "messages", max_tokens=64000, messages=[USER])[0].max_tokens == 64000


def test_an_empty_balance_is_passed_on(lab):
    vendor = strict(lab, "chat", house_rules.balance_of(0))
    assert (lab.post("messages", "chat").status_code, len(vendor.requests)) == (402, 1)


@pytest.mark.parametrize("client", ["responses", "chat"])
@pytest.mark.parametrize(
    ("rule", "moves"),
    [
        (house_rules.mistral_efforts, {"low": "high", "medium": "high", "high": "high"}),
        (house_rules.glm_efforts, {"medium": "high", "low": "low", "xhigh": "max"}),
        (house_rules.glm_efforts, {"none": "low"}),
        (house_rules.mandatory_reasoning, {"none": "low"}),
    ],
)
def test_an_effort_moves_to_the_nearest_that_the_model_takes(lab, client, rule, moves):
    vendor = strict(lab, "chat", rule)
    for asked, sent in moves.items():
        fields = {"reasoning_effort": asked} if client == "chat" else {"reasoning": {"effort": asked}}
        assert attempts_of(lab, vendor, client, **fields)[-1].body["reasoning_effort"] == sent
        assert (f"reasoning effort from {asked} to {sent}" in notes_of(lab.record)) == (asked != sent)
    assert len(vendor.refusals) == 1


@pytest.mark.parametrize("client", ["messages", "chat"])
def test_reasoning_is_put_in_every_tool_turn_for_a_model_that_demands_it(lab, client):
    vendor = strict(lab, "chat", house_rules.kimi_thinking)
    said = {"messages": agentlike(2)["messages"], "chat": chat(calling("a"), result("a"))["messages"]}
    assert learnt(lab, vendor, client, messages=said[client]).sampling == {"seed": 7}


def test_a_forced_tool_is_kept_if_giving_up_thinking_is_enough_and_else_asked_for_in_words(lab):
    def only_while_thinking(seen):
        if "reasoning_effort" in seen.body:
            house_rules.deepseek_thinking(seen)

    forced = agentlike(tool_choice={"type": "tool", "name": "read"})
    vendor = strict(lab, "chat", only_while_thinking)
    assert learnt(lab, vendor, "messages", **forced).body["tool_choice"]["function"] == {"name": "read"}
    assert attempts_of(lab, vendor, "messages", **agentlike())[0].body["reasoning_effort"] == "medium"
    vendor = strict(lab.afresh(), "chat", house_rules.deepseek_thinking)
    settled = attempts_of(lab, vendor, "messages", **forced)[-1]
    assert "tool_choice" not in settled.body and "calling read" in settled.system


def test_after_a_change_of_system_prompt_only_the_thinking_from_before_it_is_lost(lab):
    vendor = lab.script("messages", lambda seen: Say(calls=[("f", {})], reasoning=f"Step {len(seen.calls)}."))
    messages = [USER]
    for system in ["First.", "First.", "Second.", "Second.", "Second."]:
        said = [{"role": "system", "content": system}, *messages]
        reply = lab.post("chat", "messages", messages=said, tools=[function()], reasoning_effort="high").json()
        turn = reply["choices"][0]["message"]
        messages += [turn, result(turn["tool_calls"][0]["id"])]
    assert len(vendor.refusals) == 1
    assert vendor.model_calls[-1].reasoning == ["Step 2.", "Step 3."]
    assert all(seen.body["thinking"]["type"] == "adaptive" for seen in vendor.model_calls)


@pytest.mark.parametrize(
    ("effort", "thinking", "sent"),
    [
        ("xhigh", {"type": "adaptive", "display": "summarized"}, "xhigh"),
        ("minimal", {"type": "adaptive", "display": "summarized"}, "low"),
        ("none", {"type": "disabled"}, None),
    ],
)
def test_claude_is_asked_to_show_its_thoughts_and_told_when_not_to_think(effort, thinking, sent):
    written = translate("chat", "messages", chat(reasoning_effort=effort))
    assert (written.body["thinking"], written.body.get("output_config", {}).get("effort")) == (thinking, sent)
    assert ("clamped" in written.notes) == (effort == "minimal")


def test_a_claude_that_always_thinks_gets_the_least_effort_and_the_form_that_it_takes(lab):
    vendor = strict(lab, "messages", house_rules.claude_always_thinking)
    assert learnt(lab, vendor, "chat", reasoning_effort="none").body["output_config"] == {"effort": "low"}
    config = {"thinkingConfig": {"thinkingBudget": 8192}}
    settled = learnt(lab, vendor, "gemini", generationConfig=config)
    assert (settled.body["thinking"], settled.body["output_config"]) == ({"type": "adaptive"}, {"effort": "medium"})
    assert "calling f" in learnt(lab, vendor, "chat", tools=[function()], tool_choice=function()).system


def test_gemini_gets_no_budget_of_zero_and_no_penalty_where_it_refuses_them(lab):
    written = translate("chat", "gemini", chat(reasoning_effort="none"), model="gemini-3.8-flash")
    assert written.body["generationConfig"]["thinkingConfig"]["thinkingLevel"] == "LOW"
    vendor = strict(lab, "gemini", house_rules.gemini_always_thinking)
    assert learnt(lab, vendor, "chat", presence_penalty=0.5).sampling == {"temperature": 0, "top_p": 1, "seed": 7}
    *_, [settled] = (attempts_of(lab, vendor, "chat", reasoning_effort="none") for _ in range(3))
    assert settled.body["generationConfig"]["thinkingConfig"] == {"thinkingBudget": 512} and settled.sampling


@pytest.mark.parametrize(
    ("upstream", "reason", "finish"),
    [
        ("gemini", "CONTINUATION", "length"),
        ("gemini", "TOO_MANY_TOOL_CALLS", "length"),
        ("gemini", "ESCALATION", "content_filter"),
        ("messages", "server_timeout", "length"),
        ("messages", "compaction", "length"),
        ("responses", "reasoning_deadline_exceeded", "length"),
        ("responses", "max_messages", "length"),
    ],
)
def test_newer_stop_reasons_keep_their_text(lab, upstream, reason, finish):
    lab.script(upstream, Say("So far", stop=reason))
    [choice] = lab.post("chat", upstream).json()["choices"]
    assert (choice["message"]["content"], choice["finish_reason"]) == ("So far", finish)


AFTER_A_CALL = {"messages": agentlike(1)["messages"]}
PDF = {"type": "document", "source": {"type": "base64", "media_type": "application/pdf", "data": "AAAA"}}
XHIGH, NONE = {"reasoning_effort": "xhigh"}, {"reasoning_effort": "none"}


@pytest.mark.parametrize(
    ("upstream", "words", "offence", "fields", "instead"),
    [
        ("chat", "messages[1].content: expected a string, got null", b'"content":null', AFTER_A_CALL, b'"content":""'),
        ("chat", "Tool call IDs should be alphanumeric strings with length 9!", b"call_0", AFTER_A_CALL, b"line 0"),
        (
            "chat",
            "Function call is missing a thought_signature",
            b'"}}]},{"role":"tool"',
            AFTER_A_CALL,
            b"skip_thought",
        ),
        ("chat", "System role not supported", b'"system"', {"system": "Be brief."}, b"Be brief."),
        ("chat", "Unsupported parameter: 'stop'", b'"stop"', {"stop_sequences": ["x"]}, b"a.txt"),
        (
            "chat",
            "File input is not supported",
            b"file_data",
            chat({"role": "user", "content": [PDF]}),
            b"pdf file left",
        ),
        (
            "gemini",
            "Requests ending with a model turn are not supported.",
            b'"A"}]}]',
            chat({"role": "assistant", "content": "A"}),
            b"continue",
        ),
        ("messages", "thinking.adaptive.display: Extra inputs are not permitted", b"display", XHIGH, b"adaptive"),
        ("messages", "adaptive thinking is not supported on this model", b"adaptive", XHIGH, b"budget_tokens"),
        ("messages", "Effort 'xhigh' is not supported. Supported levels: high, low, max", b"xhigh", XHIGH, b'"max"'),
        ("messages", '"disabled" is not supported; use "between_tools"', b"disabled", NONE, b"between_tools"),
    ],
)
def test_a_refusal_that_names_its_cause_costs_one_attempt_and_nothing_else(
    lab, upstream, words, offence, fields, instead
):
    vendor = lab.script(upstream, refusing(lambda seen: offence in seen.raw, words))
    vendor.strict = False
    client = "chat" if upstream == "messages" else "messages"
    fields = fields | {"model": lab.model(upstream)}
    settled = learnt(lab, vendor, client, **fields)
    assert (len(vendor.model_calls), instead in settled.raw, settled.sampling["temperature"]) == (3, True, 0)


def test_cache_writes_for_an_hour_are_recorded_and_spans_have_both_names_for_writes(lab):
    usage = {"input_tokens": 1, "cache_creation_input_tokens": 9, "cache_creation": {"ephemeral_1h_input_tokens": 7}}
    reply = {"content": [TEXT], "stop_reason": "end_turn", "usage": usage}
    lab.script("messages", Raw(json.dumps(reply), content_type="application/json"))
    lab.post("chat", "messages").raise_for_status()
    assert lab.record.call.cache_write_1h_tokens == 7
    span = describe(lab.record, archive_of(lab.proxy).session(lab.session))
    assert [span[f"gen_ai.usage.{name}.input_tokens"] for name in ("cache_write", "cache_creation")] == [9, 9]


@pytest.mark.parametrize("audio", ["UklGRiQA", {"data": "UklGRiQA", "format": "wav"}])
def test_mistrals_audio_is_a_string(audio):
    doc = {"messages": [{"role": "user", "content": [{"type": "input_audio", "input_audio": audio}]}]}
    sent = [
        translate("chat", "chat", doc, profile).body["messages"][0]["content"][0] for profile in ("mistral", "openai")
    ]
    assert [block["input_audio"] for block in sent] == ["UklGRiQA", {"data": "UklGRiQA", "format": "wav"}]


def test_every_feature_that_can_be_refused_is_documented():
    page = (ROOT / "docs/reference/providers.md").read_text(encoding="utf-8")
    assert [feature for feature in Feature if f"`{feature}`" not in page] == []
