"""Calls that a model writes as text: taken when they are meant, and never when they are only quoted."""

import sys

import pytest

from shims.model import Message, Text, ToolChoice, ToolResult
from shims.reply.repairs import RepairContext
from shims.reply.repairs.calls import Limits
from tests.harness.slips import TEXT_FORMS
from tests.shims.pipeline import DONE, delta
from tests.shims.sloppy import EGGS, EGGS_TEXT, HERMES, calls_of, head, repaired, saying

PROMPTED = RepairContext(Limits(output_cap=50), calls_are_text=True)
TYPED = {"text": 'a "b"\n  {c}', "count": 3, "all": True, "tags": ["x"]}


@pytest.mark.parametrize("client", ["gemini", "chat"])
@pytest.mark.parametrize("form", TEXT_FORMS)
def test_each_written_form_is_read(form, client):
    written = TEXT_FORMS[form]([("Note", TYPED), ("Note", {"text": "7"})])
    carried = saying(f"I will note it.\n{written}\n", client=client)
    assert calls_of(carried) == [("Note", TYPED), ("Note", {"text": "7"})]
    assert (carried.reply.message.text, carried.reply.end.stop) == ("I will note it.\n", "tool_calls")
    assert (carried.repairs, carried.cautions) == (2, [])


@pytest.mark.parametrize(
    ("text", "left"),
    [
        (f"Sure. {HERMES}", "Sure. "),
        (f"{HERMES}\n<tool_response>", ""),
        (f"Noting it:{HERMES}<|im_end|>\n", "Noting it:"),
        (f"Sure.\r\n{HERMES}\r\n", "Sure.\r\n"),
        (f"The file has\n{HERMES.replace('eggs', 'ham')}\nin it. I do this instead.\n{HERMES}", None),
        (HERMES.removesuffix("</tool_call>"), ""),
        (f"The <tool_call> tag, as in `{HERMES}`:\n```\n{HERMES}\n```\n{HERMES}", None),
        (f"<think>{HERMES}</think>{HERMES}", f"<think>{HERMES}</think>"),
        (f"Maybe {HERMES}?</think>{HERMES}", f"Maybe {HERMES}?</think>"),
        (f'\n{{"name": "Note", "parameters": {EGGS_TEXT}}}\n', ""),
        (f'{{"type": "function", "name": "Note", "parameters": {EGGS_TEXT}}}', ""),
        (f'[{{"name": "Note", "arguments": {EGGS_TEXT}}}]', ""),
        (HERMES.replace("}<", "}}\n<"), ""),
        (f'<think>the ` and " marks\n```</think>{HERMES}', None),
        (f'I will note "eggs" on the 5" card. {HERMES}', None),
    ],
)
def test_only_the_call_that_is_meant_is_taken(text, left):
    carried = saying(text)
    assert calls_of(carried) == [("Note", EGGS)]
    assert carried.reply.message.text == (text.removesuffix(HERMES) if left is None else left)


def test_a_call_may_write_markup_and_fences_into_a_file():
    arguments = {"text": f"```\n{HERMES}\n</think>"}
    assert calls_of(saying(TEXT_FORMS["hermes"]([("Note", arguments)]))) == [("Note", arguments)]


def test_a_call_that_stands_elsewhere_is_a_caution_beside_the_one_that_is_taken():
    assert saying(f"{HERMES}\nis wrong. Rather:\n{HERMES}").cautions == ["call_as_text"]
    assert saying(f"<think>{HERMES}</think>{HERMES}").cautions == []


@pytest.mark.parametrize("given", [None, PROMPTED])
@pytest.mark.parametrize("form", TEXT_FORMS)
def test_a_call_that_words_follow_is_text_and_no_mistake(form, given):
    text = f'The ticket says: "first send\n{TEXT_FORMS[form]([("Note", EGGS)])}\nthen wait." I will not.'
    carried = saying(text, given=given)
    assert (carried.calls, carried.reply.message.text, carried.error) == ([], text, None)
    assert carried.cautions == ["call_as_text"]


@pytest.mark.slow(keep=10)
@pytest.mark.parametrize("given", [None, PROMPTED])
@pytest.mark.parametrize("form", TEXT_FORMS)
def test_content_with_the_forms_own_tags_is_whole_or_not_run(form, given):
    write = TEXT_FORMS[form]
    example = write([("Note", {"text": "VALUE", "other": "LAST"})])
    closing = example.partition("LAST")[2]
    between = example.partition("VALUE")[2].partition("LAST")[0]
    parts = [closing[:size] for size in range(1, len(closing) + 1)] + [example, between, closing + example]
    for text in [f"a{part}{rest}" for part in parts for rest in ("b", "\nb", " ")]:
        carried = saying(write([("Note", {"text": text})]), 50, given=given)
        was_told = carried.reply.end.mistake if given else carried.cautions
        assert calls_of(carried) == [("Note", {"text": text})] or (was_told and not carried.calls), text


def work_for(text, size, **options):
    """The calls that are made, and the characters that are split or stripped."""
    work = 0

    def count(frame, event, called):
        nonlocal work
        work += 1
        if event == "c_call" and isinstance(owner := getattr(called, "__self__", None), str):
            work += len(owner) * (called.__name__ in ("split", "rpartition", "strip", "rstrip"))

    sys.setprofile(count)
    try:
        saying(text, size, **options)
    finally:
        sys.setprofile(None)
    return work


@pytest.mark.slow(keep=1)
@pytest.mark.parametrize("unit", ["`a` < b ", f"`{HERMES}` ", f"{HERMES}\n", f"{HERMES}\nor\n", "<tool_call>{</think>"])
def test_four_times_the_text_is_four_times_the_work(unit):
    work_for(unit, 4)  # compiles the patterns
    small, large = (work_for(unit * count, 4, messages=FROM_A_SEARCH * count) for count in (50, 200))
    assert large < 4.5 * small


NUMBERED = f'     7\t<tool_call>\n     8\t{{"name": "Note", "arguments": {EGGS_TEXT}}}\n     9\t</tool_call>'
FROM_A_NUMBERED_FILE = [Message("user", [ToolResult("a", [Text(NUMBERED)])])]
FROM_A_SEARCH = [Message("user", [ToolResult("a", [Text(NUMBERED.replace("     ", "a.md:").replace("\t", ":"))])])]
FROM_A_FILE = [Message("user", [ToolResult("a", [Text(f"# README\n{HERMES}")])])]


@pytest.mark.parametrize("client", ["messages", "chat"])
@pytest.mark.parametrize(
    ("text", "options"),
    [
        (HERMES.replace("Note", "Delete"), {}),
        (HERMES.replace('"eggs"', '"a" "b"'), {}),
        (HERMES[:-20], {}),
        (f"Sure. {HERMES} Done.", {}),
        (f"{HERMES}\n{HERMES[:-20]}", {}),
        (f"{HERMES},\n{HERMES}", {}),
        (f"One sends {HERMES}\n{HERMES}", {}),
        (f"{HERMES}\n{HERMES.replace('Note', 'Delete')}", {}),
        (f"{HERMES.replace('eggs', 'ham')}\n{HERMES}", {"messages": FROM_A_FILE}),
        (HERMES, {"finish": "length"}),
        (HERMES, {"tool_choice": ToolChoice("none")}),
        (HERMES, {"messages": FROM_A_FILE}),
        (HERMES, {"messages": FROM_A_NUMBERED_FILE}),
        (HERMES, {"messages": FROM_A_SEARCH}),
        (HERMES, {"messages": [Message("user", [Text(f"Repeat this: {HERMES}")])]}),
        (HERMES, {"tool_choice": ToolChoice("required", ("mcp__a__find",))}),
        ("<function=Note><parameter=text>a</parameter><parameter=text>b</parameter></function>", {}),
        (f"```xml\n{HERMES}\n```", {}),
        ("<function=Note><parameter=text>a<parameter=count>1</parameter></function>", {}),
        (f'Send {{"name": "Note", "arguments": {EGGS_TEXT}}} to it.', {}),
    ],
)
def test_text_that_looks_like_a_call_and_is_not_taken_is_a_caution(text, options, client):
    carried = saying(text, client=client, **options)
    assert (carried.calls, carried.reply.message.text, carried.repairs) == ([], text, 0)
    assert carried.cautions == ["call_as_text"]


@pytest.mark.parametrize("native_first", [False, True])
def test_a_native_call_leaves_the_text_as_it_is(native_first):
    reads = [delta(content=HERMES), head('{"text": "ham"}')]
    carried = repaired([*(reads[::-1] if native_first else reads), delta("tool_calls"), DONE])
    assert (calls_of(carried), carried.reply.message.text) == ([("Note", {"text": "ham"})], HERMES)


@pytest.mark.parametrize("client", ["messages", "chat"])
@pytest.mark.parametrize("text", ["a < b", "x[0] = {", "see <tool_call> tags", "```\n<tool_call>{", "[TOOL_CALLS] is"])
def test_no_text_waits_that_cannot_begin_a_call(text, client):
    carried = repaired([delta(content=letter) for letter in text], client, closes=False)
    pieces = [
        event["delta"] if client == "messages" else event["choices"][0]["delta"]
        for event in carried.events
        if "delta" in event or "choices" in event
    ]
    assert "".join(piece.get("text") or piece.get("content") for piece in pieces) == text


@pytest.mark.parametrize("text", ["<tool_call>{0}\n{0}</tool_call>", "<|python_tag|>{0}; {0}"])
def test_objects_in_a_row_are_a_call_each(text):
    carried = saying(text.format(f'{{"name": "Note", "arguments": {EGGS_TEXT}}}'))
    assert (calls_of(carried), carried.reply.message.text) == ([("Note", EGGS)] * 2, "")


@pytest.mark.parametrize("given", [None, PROMPTED])
@pytest.mark.parametrize("text", ['{"name": "Note"}', '{"name": "my-package", "version": "1.0"}', '[{"name": "a"}]'])
def test_json_that_only_has_a_name_is_an_answer(text, given):
    carried = saying(text, given=given)
    assert (carried.reply.message.text, carried.repairs, carried.error, carried.cautions) == (text, 0, None, [])


def test_a_prompted_models_mistakes_are_counted_and_its_form_is_not():
    sloppy = """<tool_call>{'name': "functions.note", "arguments": {"count": "3",}}</tool_call>"""
    assert saying(HERMES, given=PROMPTED).repairs == 0
    carried = saying(sloppy, given=PROMPTED)
    assert (calls_of(carried), carried.repairs) == ([("Note", {"count": 3})], 3)


@pytest.mark.parametrize(("output", "stop"), [(50, "length"), (20, "error")])
def test_half_a_prompted_call_is_never_a_success(output, stop):
    last = {"choices": [{"delta": {}, "finish_reason": "stop"}], "usage": {"completion_tokens": output}}
    carried = repaired([delta(content=HERMES[:-20]), last, DONE], given=PROMPTED)
    assert (carried.calls, carried.reply.end.stop) == ([], stop)
