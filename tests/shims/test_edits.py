"""A variant's edits, in each dialect's own JSON and in the normalized request."""

import copy
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from proxy.agents.editing import finders_for
from shims.jsonio import Malformed
from shims.model import Media, Message, Request, Text, Tool, ToolCall, ToolResult
from shims.notes import Notes
from shims.registry import DIALECTS
from shims.request.edits.applying import edited_json, edited_request
from shims.request.edits.edits import Edits, Replacement, matched
from shims.tokens import text_tokens
from tests.harness.seeds import seed_requests
from tests.harness.vandal import Vandal
from tests.shims.conversations import PNG, USER, chat, function, responses, tool_result, tool_use
from tests.shims.pipeline import Sent, decode, encode

quick = settings(derandomize=True, database=None, deadline=None, max_examples=40)
MARK = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}
RULE = "Always run\nthe suite."
LONG = "first " + "middle " * 500 + "last"
ALL = Edits(("web*",), "Be brief.", "No notes.", (Replacement(RULE, "Test."),), 100)

some_edits = st.builds(
    Edits,
    drop_tools=st.lists(st.sampled_from(["web*", "read", "*", "none"]), unique=True).map(tuple),
    system_prompt=st.sampled_from([None, "Be brief."]),
    append_system=st.sampled_from(["", "No notes."]),
    replace=st.lists(st.builds(Replacement, st.sampled_from([RULE, "agent", "absent"]), st.sampled_from(["", "x"]))),
    max_result_tokens=st.sampled_from([None, 50, 300]),
)


def edit(dialect, doc, edits):
    before, notes = copy.deepcopy(doc), Notes()
    edited = edited_json(doc, DIALECTS[dialect], decode(dialect, doc), edits, finders_for(None), notes)
    assert doc == before  # parsed JSON is shared
    return edited, matched(edits.labels, notes)


def conversation(results, system=(f"You are an agent. {RULE}",)):
    asked = [Text(f"<system-reminder>{RULE}</system-reminder>"), Text(f"I said: {RULE}")]
    tools = [Tool(name, "", {"type": "object"}) for name in ("read", "web_fetch")]
    request = Request("m", list(system), [Message("user", asked)], tools, max_tokens=10)
    for number, text in enumerate(results):
        request.add("assistant", [ToolCall(f"c{number}", "web_fetch", "{}")])
        request.add("user", [ToolResult(f"c{number}", [Text(text)])])
    return request


def said(request):
    messages = [(each.role, each.text, [result.text for result in each.results]) for each in request.messages]
    return "\n\n".join(request.system), [tool.name for tool in request.tools], messages


def text(words, **fields):
    return {"type": "text", "text": words, **fields}


@pytest.mark.parametrize("dialect", DIALECTS)
def test_each_edit_is_made_and_the_users_own_words_stay(dialect):
    doc, labels = edit(dialect, encode(conversation(["short", LONG]), dialect)[0], ALL)
    seen = Sent(doc, "", {}, dialect, "m").seen
    assert labels == ALL.labels
    assert (seen.system.split(), list(seen.tools)) == (["Be", "brief.", "No", "notes."], ["read"])
    assert "".join(seen.user_texts).replace("\n\n", "") == f"<system-reminder>Test.</system-reminder>I said: {RULE}"
    assert seen.results[0] == "short"
    assert all(words in seen.results[1] for words in ("first middle", "characters were cut", "middle last"))


@quick
@given(st.sampled_from(sorted(DIALECTS)), some_edits, st.lists(st.sampled_from(["ok", LONG])), st.booleans())
def test_both_forms_agree_and_a_longer_history_begins_alike(dialect, edits, results, has_system):
    system = [f"You are an agent. {RULE}"] * has_system
    shorter, longer = (encode(conversation(each, system), dialect)[0] for each in (results, [*results, LONG]))
    (first, _), (second, labels) = edit(dialect, shorter, edits), edit(dialect, longer, edits)
    before, after = said(decode(dialect, first)), said(decode(dialect, second))
    assert before == (*after[:2], after[2][: len(before[2])])
    Sent(second, "", {}, dialect, "m").seen  # noqa: B018 - the vendor's rules

    notes = Notes()
    normalized = edited_request(decode(dialect, longer), edits, finders_for(None), notes)
    assert (said(normalized), matched(edits.labels, notes)) == (after, labels)


@quick
@given(st.text("aZ9 .\n😀é", min_size=1), st.text("aZ9 .\n😀é"), st.integers(1, 400), st.integers(50, 400))
def test_a_cut_result_is_within_the_limit_and_keeps_its_ends_and_media(start, end, times, limit):
    whole, image = start * times + end * times, Media("image/png", PNG)
    request = Request("m", messages=[Message("user", [ToolResult("a", [Text(whole), image], is_error=True)])])
    [result] = edited_request(request, Edits(max_result_tokens=limit), lambda _: (), Notes()).messages[0].results
    assert text_tokens(result.text) <= limit
    assert (result.media, result.is_error) == ([image], True)
    if result.text != whole:
        head, _, rest = result.text.partition("\n[shimtap: ")
        size, _, tail = rest.partition(" characters were cut here]\n")
        assert whole[: len(head)] + whole[len(head) + int(size) :] == head + tail


@pytest.mark.parametrize("dialect", DIALECTS)
def test_edits_that_match_nothing_change_nothing(dialect):
    doc = encode(conversation(["ok"]), dialect)[0]
    edits = Edits(("Read",), replace=(Replacement("I said", ""),), max_result_tokens=50)
    assert edit(dialect, doc, edits) == (doc, [])


def test_a_user_who_writes_about_a_reminder_is_not_edited():
    doc = {"messages": [{"role": "user", "content": f"What does <system-reminder>{RULE}</system-reminder> do?"}]}
    assert edit("chat", doc, Edits(replace=ALL.replace)) == (doc, [])


def test_a_replacement_matches_a_context_file_with_crlf():
    doc, labels = edit(
        "chat",
        {"messages": [{"role": "system", "content": "A. Always run\r\nthe suite."}]},
        replace(ALL, system_prompt=None),
    )
    assert (doc["messages"][0]["content"], labels) == ("A. Test.\n\nNo notes.", ["append_system", "replace 1"])


def test_claude_code_keeps_its_billing_line_its_cache_marks_and_its_effort():
    billing = text("x-anthropic-billing-header: cc_version=1;")
    effort = {"output_config": {"effort": "low"}}
    doc = {
        "system": [billing, text("You are Claude."), text("Long rules.", **MARK)],
        "tools": [
            {"name": "f", "input_schema": {}},
            {"name": "later", "input_schema": {}, "defer_loading": True},
            {"name": "web_fetch", "input_schema": {}, **MARK},
        ],
        "messages": [USER, {"role": "system", "content": [text("More rules.", **MARK)], **effort}],
        "unknown": {"a": 1},
    }
    assert edit("messages", doc, ALL)[0] == {
        "system": [billing, text("Be brief.", **MARK), text("No notes.")],
        "tools": [{"name": "f", "input_schema": {}, **MARK}, doc["tools"][1]],
        "messages": [{"role": "user", "content": [text("go", **MARK)]}, {"role": "system", "content": [], **effort}],
        "unknown": {"a": 1},
    }


def test_no_reference_to_a_dropped_tool_is_left_and_signatures_stay():
    thought = {"type": "thinking", "thinking": "agent", "signature": "s"}
    found = tool_result([{"type": "tool_reference", "tool_name": "web_fetch"}], **MARK)
    added = {"role": "system", "content": [{"type": "tool_addition", "tool": {"name": "web_fetch"}}]}
    tools = [{"name": "f", "input_schema": {}}, {"name": "web_fetch", "input_schema": {}, "defer_loading": True}]
    doc, _ = edit("messages", {"messages": [USER, tool_use(thought), found, added], "tools": tools}, Edits(("web*",)))
    assert doc["messages"] == [USER, tool_use(thought), tool_result("No tools were found.", **MARK)]


def test_codex_loses_tools_in_namespaces_and_in_its_history():
    def offered(*names):
        return [{"type": "function", "name": name} for name in names]

    def namespace(name, *names):
        return {"type": "namespace", "name": name, "description": "d", "tools": offered(*names)}

    at_start = {"type": "additional_tools", "tools": [namespace("clock", "now"), namespace("team", "spawn", "wait")]}
    found = {"type": "tool_search_output", "call_id": "a", "tools": offered("spawn", "other")}
    doc = {"input": [at_start, USER, found], "tools": [{"type": "web_search"}], "tool_choice": "auto"}
    edited, labels = edit("responses", doc, Edits(("clock__*", "spawn", "web_search")))
    kept = [{**at_start, "tools": [namespace("team", "wait")]}, USER, {**found, "tools": offered("other")}]
    assert (edited, len(labels)) == ({"input": kept, "tool_choice": "auto"}, 3)


def test_a_request_that_continues_another_gets_no_second_prompt():
    doc = responses(previous_response_id="resp_1")
    assert edit("responses", doc, ALL) == (doc, [])


def test_a_tool_that_the_client_forces_stays_and_no_setting_outlives_the_tools():
    tools = {"tools": [function("a"), function("b")], "parallel_tool_calls": False}
    assert edit("chat", chat(**tools, tool_choice=function("b")), Edits(("*",)))[0]["tools"] == [function("b")]
    assert edit("chat", chat(**tools, tool_choice="required"), Edits(("*",)))[0] == chat()


def test_gemini_in_its_other_spelling():
    answer = {"function_response": {"name": "f", "id": "7", "response": {"error": LONG}}}
    doc = {
        "system_instruction": {"role": "user", "parts": {"text": "Long rules."}},
        "contents": [{"role": "user", "parts": [answer]}],
        "tools": [{"function_declarations": [{"name": "web_fetch"}]}, {"google_search": {}}],
        "tool_config": {"function_calling_config": {"mode": "AUTO"}},
    }
    edited, _ = edit("gemini", doc, ALL)
    [result] = decode("gemini", edited).messages[0].results
    assert (result.is_error, result.call_id, "were cut" in result.text) == (True, "7", True)
    assert edited["system_instruction"] == {"role": "user", "parts": [{"text": "Be brief."}, {"text": "No notes."}]}
    assert json.dumps([edited["tools"], "tool_config" in edited]) == '[[{"googleSearch": {}}], false]'


def test_the_labels_of_codexs_blocks_never_describe_other_blocks():
    def message(*texts, **about):
        blocks = [{"type": "input_text", "text": each} for each in texts]
        about = {"internal_chat_message_metadata_passthrough": {"turn_id": "t", **about}}
        return {"input": [{"role": "developer", "content": blocks, **about}, USER]}

    doc = message("One.", "Two.", content_item_kinds=["a", "b"])
    appended = message("One.", "Two.\n\nThree.", content_item_kinds=["a", "b"])
    assert edit("responses", doc, Edits(append_system="Three."))[0] == appended
    assert edit("responses", doc, Edits(replace=(Replacement("One.", ""),)))[0] == message("Two.")


@pytest.mark.slow(keep=1)
@pytest.mark.parametrize("dialect", DIALECTS)
def test_any_request_that_can_be_read_can_be_edited(dialect):
    every = [
        replace(ALL, drop_tools=("*",), max_result_tokens=50),
        Edits(("*e*",), None, "More.", (Replacement("e", ""),)),
    ]
    edited = 0
    for doc in [*seed_requests(dialect), *Vandal(seed_requests(dialect), 300)]:
        try:
            request = decode(dialect, doc)
        except Malformed:
            continue
        for edits in every:
            after = decode(dialect, edit(dialect, doc, edits)[0])
            normalized = edited_request(request, edits, finders_for(None), Notes())
            assert (after.tools, after.hosted_tools) == (normalized.tools, normalized.hosted_tools)
            assert "\n\n".join(filter(None, after.system)) == "\n\n".join(normalized.system)
            edited += 1
    assert edited > 100
