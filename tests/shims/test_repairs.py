"""The mistakes of open models: each is repaired if it has one reading, and never guessed at."""

import json
from collections import defaultdict

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shims.model import Output, Request, Tool
from shims.reply.repairs import RepairContext
from shims.reply.repairs.calls import Limits
from tests.harness import DIALECTS, Say
from tests.harness.seeds import spoken
from tests.harness.slips import TEXT_FORMS
from tests.shims.pipeline import DONE, carry, delta, fragment
from tests.shims.sloppy import EGGS, EGGS_TEXT, HERMES, TOOLS, calling, calls_of, head, more, repaired, saying

quick = settings(derandomize=True, database=None, deadline=None, max_examples=60)


@pytest.mark.parametrize("client", ["messages", "chat"])
@pytest.mark.parametrize(
    "reads",
    [
        [head('{"text": '), more('"eggs"}'), head(EGGS_TEXT)],
        [head('{"text": '), more('"eggs"}'), head('{"text":"eggs"}', index=1)],
        [head('{"text": '), more('"eggs"}'), more(EGGS_TEXT)],
        [head('{"text": "eg'), head(EGGS_TEXT)],
        [head('{"te'), more('{"text": "e'), more(EGGS_TEXT)],
        [head("{}"), more(EGGS_TEXT)],
        [head("{}"), head(EGGS_TEXT)],
        [head(""), more("{}"), head(EGGS_TEXT)],
        [head('{"text": '), more('"eggs"}'), fragment(EGGS_TEXT, "Note", index=0)],
        [head('{"text": '), more('"eg', 1), more('gs"}', 2)],
    ],
)
def test_fragments_that_are_not_increments_are_one_call(reads, client):
    carried = repaired([*reads, delta("tool_calls"), DONE], client)
    assert calls_of(carried) == [("Note", EGGS)] and carried.repairs
    assert carried.data.count(b"eggs") == 1


@pytest.mark.parametrize(
    ("reads", "meant"),
    [
        ([head(EGGS_TEXT), head('{"text": "ham"}', id="b")], [EGGS, {"text": "ham"}]),
        ([head(EGGS)], [EGGS]),
        ([head("null")], [{}]),
        ([head(EGGS_TEXT), delta(content="Hm."), more("}")], [EGGS]),
    ],
)
def test_a_tap_writes_anew_what_would_mislead_a_client_that_joins_by_index(reads, meant):
    carried, joined = repaired([*reads, delta("tool_calls"), DONE], "chat"), defaultdict(str)
    for choice in (choice for event in carried.events for choice in event["choices"]):
        for piece in choice["delta"].get("tool_calls", ()):
            joined[piece["index"]] += piece["function"]["arguments"]
    assert ([*map(json.loads, joined.values())], carried.repairs) == (meant, 1)


def test_two_sets_of_arguments_under_one_id_and_index_are_unrepairable():
    carried = repaired([head('{"text": "e"}'), head(EGGS_TEXT), delta("tool_calls"), DONE])
    assert (carried.calls, carried.error.code) == ([], "malformed_tool_call")


def test_the_same_call_under_two_ids_is_made_twice():
    carried = repaired([head(EGGS_TEXT), head(EGGS_TEXT, index=1, id="b"), delta("tool_calls"), DONE])
    assert (len(carried.calls), carried.repairs) == (2, 0)


@pytest.mark.parametrize(
    ("written", "text"),
    [
        ('{"text": "a\n\tb"}', "a\n\tb"),
        ('{"text": "a\nD:\\dir \\"b\\""}', 'a\nD:\\dir "b"'),
        ("{'text': 'if a:\\n\\tb'}", "if a:\n\tb"),
        ('{"text": "\\"a\\"\nD:\\\\new \\u00e9"}', '"a"\nD:\\new \u00e9'),
        ('{"text": "a, }",}', "a, }"),
        ("{'text': 'say \"hi\", it\\'s True'}", 'say "hi", it\'s True'),
        ('{text: "a: b"}', "a: b"),
        ('{"text": "\\d+\\.py"}', "\\d+\\.py"),
        ('```json\n{"text": "a"}\n```', "a"),
        (json.dumps('{"text": "a"}'), "a"),
        ('[{"text": "a"}]', "a"),
        ('{"text": "a"}}', "a"),
        ('{"text": "a"}\n</tool_call>', "a"),
    ],
)
def test_json_that_is_nearly_right(written, text):
    carried = calling(written)
    assert (calls_of(carried), carried.repairs) == ([("Note", {"text": text})], 1)


@pytest.mark.parametrize("client", ["messages", "chat"])
@pytest.mark.parametrize(
    "written",
    [
        '{"text": "a" "b"',
        '{"text": "rm -rf /tmp/x',
        '{"text": "a"',
        '{"text": "say "hi" now"}',
        '{"text": "a" "count": 1}',
        '{"text": "C:\\new\\dir"}',
        '{"text": "one\nD:\\tools\\new"}',
        '{"text": "one\tprint(1, end=\'\\n\')"}',
        '{"text": "one\n\\\\server"}',
        '{"text": "one\n\\u00e9"}',
        '{"text": "one\ntwo", "tags": ["src\\new"]}',
        '{"text": "\\d+", "tags": ["src\\new"]}',
        "{'text': 'D:\\tools\\new'}",
        json.dumps('{"text": "one\nsrc\\new"}'),
        '{"text": "\\"one\\"\nsrc\\new"}',
        '{"text": "\\"one\\"\n\\\\server\\dir"}',
        '{"text": "a"}{"text": "b"}',
        '{"text": "a"}, "count": 1}',
        '{"text": eggs}',
        '"eggs"',
    ],
)
def test_unrepairable_json_is_a_mistake_and_no_later_call_runs(written, client):
    reads = [head(written), head(EGGS_TEXT, index=1, id="b"), delta("tool_calls"), DONE]
    carried = repaired(reads, client)
    assert (carried.calls, carried.reply.end.mistake.written) == ([], written)
    assert carried.error.code == "malformed_tool_call" and b"eggs" not in carried.data


@pytest.mark.parametrize("written", ['{"text": "eg', ""])
@pytest.mark.parametrize(
    ("choice", "usage", "limits"),
    [
        ({}, {"completion_tokens": 50}, Limits(output_cap=50)),
        ({}, {"prompt_tokens": 950, "completion_tokens": 50}, Limits(window=1000)),
        ({"native_finish_reason": "max_output_tokens"}, {}, Limits()),
        ({"native_finish_reason": "MAX_TOKENS"}, {}, Limits()),
    ],
)
def test_a_cut_call_that_is_labelled_whole_is_a_length_stop(written, choice, usage, limits):
    last = {"choices": [{"delta": {}, "finish_reason": "tool_calls", **choice}], "usage": usage}
    carried = repaired([head(written), last, DONE], given=RepairContext(limits))
    assert (carried.calls, carried.reply.end.stop, carried.error, carried.repairs) == ([], "length", None, 1)


@pytest.mark.parametrize(
    ("sent", "meant"),
    [
        ({"count": "3", "text": "3"}, {"count": 3, "text": "3"}),
        ({"text": 7}, {"text": "7"}),
        ({"all": "False", "text": "false"}, {"all": False, "text": "false"}),
        ({"tags": '["a", 1]'}, {"tags": ["a", "1"]}),
        ({"tags": "['a']"}, {"tags": ["a"]}),
        ({"tags": "a"}, {"tags": ["a"]}),
        ({"text": "a", "count": None}, {"text": "a"}),
    ],
)
def test_the_schema_decides_a_values_type(sent, meant):
    carried = calling(json.dumps(sent))
    assert (carried.calls, carried.repairs) == ([("Note", json.dumps(meant, separators=(",", ":")))], 1)


@pytest.mark.parametrize(
    "sent",
    [
        {"count": "three"},
        {"count": "3.5"},
        {"count": "007"},
        {"text": 3.10},
        {"all": "yes"},
        *({"tags": tags} for tags in ("a, b", "None", False, {})),
    ],
)
def test_a_value_with_no_one_reading_is_left_for_the_agent_to_refuse(sent):
    carried = calling(json.dumps(sent))
    assert (calls_of(carried), carried.repairs) == ([("Note", sent)], 0)


def test_types_are_followed_through_references_unions_and_lists():
    step = {"type": "object", "properties": {"n": {"anyOf": [{"type": "number"}, {"type": "null"}]}}}
    either = {"type": ["string", "integer"]}
    properties = {
        "steps": {"type": "array", "items": {"$ref": "#/$defs/step"}},
        "either": either,
    }
    schema = {"type": "object", "properties": properties, "$defs": {"step": step}}
    sent = {"steps": json.dumps([{"n": "2"}, {"n": "2.5"}, {"n": None}]), "either": "4"}
    carried = calling(json.dumps(sent), tools=[Tool("Note", "", schema)])
    assert carried.calls[0][1] == '{"steps":[{"n":2},{"n":2.5},{"n":null}],"either":"4"}'


@pytest.mark.parametrize(("wants_integers", "meant"), [(True, '{"ms":1000}'), (False, '{"ms": 1000.0}')])
def test_a_whole_number_is_an_integer_only_for_a_client_that_needs_it(wants_integers, meant):
    tools = [Tool("Note", "", {"type": "object", "properties": {"ms": {"type": "number"}}})]
    assert (
        calling('{"ms": 1000.0}', tools=tools, given=RepairContext(wants_integers=wants_integers)).calls[0][1] == meant
    )


@pytest.mark.parametrize(
    "name",
    [
        "functions.note",
        "note",
        " Note\n",
        "Note<|channel|>commentary",
        "functions.Note:0",
        "default_api:Note",
        "NoteNote",
    ],
)
def test_a_mangled_name(name):
    carried = calling(EGGS_TEXT, name)
    assert (calls_of(carried), carried.repairs) == ([("Note", EGGS)], 1)


@pytest.mark.parametrize("name", ["find", "Notes", "delete_note", "other.Note"])
def test_a_name_that_fits_no_one_tool_is_left(name):
    carried = calling("{}", name)
    assert (calls_of(carried), carried.repairs) == ([(name, {})], 0)


@pytest.mark.parametrize(
    ("reason", "stop"),
    [
        *((reason, "end") for reason in ("end", "COMPLETE", "endTurn", "eos_reached", "done", "tool_call")),
        *((reason, "length") for reason in ("max_new_tokens", "length_limit")),
        *((reason, "error") for reason in ("error", "abort", "network_error", "rate_limit")),
    ],
)
def test_an_unknown_stop_reason_is_success_only_if_it_is_harmless(reason, stop):
    carried = saying("Hi", finish=reason)
    assert (carried.reply.end.stop, carried.repairs) == (stop, stop != "error")


def test_rubbish_after_the_end_is_left_out():
    carried = repaired([delta("stop", content="Hi"), b"data: DONE\n\n"])
    assert (carried.error, carried.repairs) == (None, 1)


SCORE = {"output": Output({"type": "object"}), "tools": []}


@pytest.mark.parametrize("shape", ["sse", "whole"])
@pytest.mark.parametrize(
    "text",
    [
        'Easy.</think>{"score": 3}',
        '<think>Maybe {"score": 1}?</think>\n\n{"score": 3}',
        '```json\n{"score": 3}\n```',
        'Hmm.</think>\n```\n{"score": 3}\n```\n',
        'Here it is [1]: {"score": 3} Anything else?',
        '{"score": 3}\nHope that helps.',
    ],
)
def test_json_that_was_asked_for_is_unwrapped(text, shape):
    whole = json.dumps({"choices": [{"message": {"content": text}, "finish_reason": "stop"}]}).encode()
    carried = saying(text, **SCORE) if shape == "sse" else repaired([whole], shape=shape, **SCORE)
    assert (carried.reply.message.text, carried.repairs) == ('{"score": 3}', 1)


@pytest.mark.parametrize(
    "text",
    ['{"a": "</think>{}"}\n', 'Either {"score": 1} or {"score": 3}', "I cannot.", '<think>{"score": 1}', '"</think>"'],
)
def test_json_that_is_healthy_or_ambiguous_is_left(text):
    carried = saying(text, **SCORE)
    assert (carried.reply.message.text, carried.repairs) == (text, 0)


words = st.text(st.characters(exclude_categories=["Cs"]), max_size=8)
bits = st.sampled_from(
    ["<", "<tool_call", "<tool_call> ", "[TOOL", "`", "```", "\n", "{", '{"name"', "</think>", " is "]
)
prose = st.lists(words | bits, max_size=8).map("".join)
fields = {"count": st.integers(), "all": st.booleans(), "tags": st.lists(words, max_size=2)}
arguments = st.fixed_dictionaries({"text": prose | st.just(HERMES)}, optional=fields)


def in_pieces(body, size):
    return [body[at : at + size] for at in range(0, len(body), size)]


@pytest.mark.slow(keep=2)
@pytest.mark.parametrize(("upstream", "client"), [*((each, "chat") for each in DIALECTS), ("chat", "responses")])
@quick
@given(prose, st.lists(arguments, max_size=2), st.sampled_from(["sse", "whole"]))
def test_a_healthy_reply_is_never_changed(upstream, client, text, calls, shape):
    body = spoken(upstream, Say(text or "Hi", [("Note", each) for each in calls]), shape)
    request = Request("m", tools=TOOLS, stream=shape == "sse")
    plain = carry(upstream, client, [body], shape=shape, request=request, tap=upstream == client)
    carried = repaired([body], client, upstream=upstream, shape=shape)
    assert (carried.reply, carried.notes, carried.repairs) == (plain.reply, plain.notes, 0)
    assert upstream != client or carried.data == body


QUOTES = [
    "```\n{}\n```",
    "~~~xml\n{}\n~~~",
    "````md\n```\n{}\n```\n````",
    "Here: ```json\n{}```",
    "  ```\n  {}",
    "<think>{}</think>",
    'Write "{}".',
    "Write `{}`.",
    'The log says "please run {} now".',
    "<thinking>{} no</thinking>",
    "[THINK]{} no[/THINK]",
    "{} or <tool_call>{{...}}</tool_call> no.</think>Done.",
    "<pre><code>{}</code></pre>",
    '<code class="x">{}</code>',
    "<!-- {} -->",
    'The ticket says: "first send\n{}\nthen wait." I will not.',
    "\u00ab\n{}\n\u00bb",
    "<blockquote>\n{}\n</blockquote>",
    "{}\nis what one would send.",
    "The ticket says: {}",
    "<think>\n{}",
    "1. {}",
    "```\nend with ```\n{}\n```",
]
ONE_LINE_QUOTES = ["Write ``{}``.", "> {}", "    {}", "- > {}"]


@given(st.sampled_from(list(TEXT_FORMS.values())), st.sampled_from(QUOTES + ONE_LINE_QUOTES), st.integers(1, 30))
@settings(quick, max_examples=300)
def test_quoted_markup_is_never_run(form, quote, size):
    markup = form([("Note", EGGS)])
    text = "An example.\n\n" + quote.format(markup.replace("\n", " ") if quote in ONE_LINE_QUOTES else markup)
    carried = saying(text, size)
    assert (carried.calls, carried.reply.message.text) == ([], text)


@pytest.mark.parametrize("client", ["messages", "chat"])
@quick
@given(
    st.lists(prose | st.sampled_from([form([("note", {"count": "3"})]) for form in TEXT_FORMS.values()]), max_size=4),
    st.data(),
)
def test_where_a_stream_is_cut_into_pieces_never_changes_a_repair(client, parts, data):
    text = "".join(parts) or "Hi"
    at_once, in_deltas = (
        saying(text, len(text), client=client),
        saying(text, data.draw(st.integers(1, 9)), client=client),
    )
    assert (in_deltas.reply, in_deltas.notes, in_deltas.cautions) == (at_once.reply, at_once.notes, at_once.cautions)

    body = spoken("chat", Say(text, data.draw(st.sampled_from([[], [("note", "{'count': '3',}")]]))), "sse")
    in_reads = repaired(in_pieces(body, data.draw(st.integers(1, 200))), client)
    assert in_reads == repaired([body], client)
