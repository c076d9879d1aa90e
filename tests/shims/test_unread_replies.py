"""Replies that shimtap reads only in part: a tap passes them on, and no route loses their text."""

import pytest

from shims.model import Failure, Request, ToolChoice
from shims.reply.repairs import RepairContext
from tests.harness import DIALECTS, Say
from tests.harness.seeds import spoken
from tests.harness.wire import data_event, dump
from tests.shims.pipeline import DONE, candidate, carry, decode, delta
from tests.shims.sloppy import TOOLS, head

REASONS = {"gemini": b'"STOP"', "chat": b'"stop"', "messages": b'"end_turn"', "responses": b'"completed"'}
UNREADABLE = {
    "gemini": {"candidates": [{"content": "Hi", "finishReason": "STOP"}], "usageMetadata": {"promptTokenCount": 7}},
    "chat": {"choices": [{"message": "Hi", "delta": "Hi", "finish_reason": "stop"}], "usage": {"prompt_tokens": 7}},
    "messages": {"type": "message_start", "content": 7, "message": 7, "usage": {"input_tokens": 7}},
    "responses": {"type": "response.completed", "output": 7, "response": 7, "usage": {"input_tokens": 7}},
}
every_tap = pytest.mark.parametrize(
    ("dialect", "repairs"), [*((dialect, None) for dialect in DIALECTS), ("chat", RepairContext())]
)


def tapped(dialect, repairs, body, shape="sse", **options):
    request = Request("m", tools=TOOLS, stream=shape != "whole")
    return carry(dialect, dialect, [body], shape=shape, request=request, tap=True, repairs=repairs, **options)


def assert_passed(carried, body):
    assert (carried.data, carried.error, carried.reply.end.failure, carried.repairs) == (body, None, None, 0)
    assert "unread: " in carried.notes


@every_tap
@pytest.mark.parametrize(
    "body",
    [
        None,
        b'{"message": {"content": "Hi"}}',
        b"{}",
        b'{"logprob": -Infinity}',
        b'{"a": "\xff"}',
        b'{"a":' * 200 + b"1" + b"}" * 200,
    ],
    ids=range(6),
)
def test_a_whole_reply_that_cannot_be_read_is_passed_on(dialect, repairs, body):
    carried = tapped(dialect, repairs, body or dump(UNREADABLE[dialect]), "whole")
    assert_passed(carried, body or dump(UNREADABLE[dialect]))
    assert body or carried.reply.end.usage.input_tokens == 7


@every_tap
@pytest.mark.parametrize("place", ["alone", "first", "last", "unknown", "unknown with DONE", "no JSON first"])
def test_a_stream_that_cannot_be_read_is_passed_on(dialect, repairs, place):
    healthy, odd = spoken(dialect, Say("Hello"), "sse"), data_event(UNREADABLE[dialect])
    unknown = data_event({"type": "novel", "words": "Hi"})
    body = {
        "alone": odd,
        "first": odd + healthy,
        "last": healthy[: healthy.index(b"\n", healthy.index(b"data:")) + 1] + b"\n" + odd,
        "unknown": unknown * 2,
        "unknown with DONE": unknown + DONE,
        "no JSON first": b"data: connected\n\n" + healthy,
    }[place]
    assert_passed(tapped(dialect, repairs, body), body)


@every_tap
def test_a_reply_that_is_cut_is_still_an_error(dialect, repairs):
    healthy, odd = spoken(dialect, Say("Hello"), "sse"), data_event(UNREADABLE[dialect])
    first = healthy[: healthy.index(b"\n", healthy.index(b"data:")) + 1] + b"\n"
    for body in (odd + first, odd + odd[:20], first + data_event({"type": "keepalive"})):
        assert tapped(dialect, repairs, body).error.kind == "cut"
    assert tapped(dialect, repairs, odd, broken=Failure(502, "reset", "cut")).error.kind == "cut"
    assert tapped(dialect, repairs, dump(UNREADABLE[dialect])[:-1], "whole").error.kind == "cut"


@pytest.mark.parametrize("arguments", ['{"count": "3"}', '{"count": '])
def test_a_reply_that_is_read_only_in_part_is_not_repaired(arguments):
    events = [head(arguments), delta(content="Hm."), delta(content=7), delta("tool_calls")]
    body = b"".join(map(data_event, events)) + DONE
    carried = tapped("chat", RepairContext(), body)
    assert_passed(carried, body)
    assert "repaired" not in carried.notes
    assert carried.calls == [("Note", arguments)] * arguments.endswith("}")


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_translation_cannot_pass_on_what_it_cannot_read(dialect):
    client = "chat" if dialect != "chat" else "messages"
    assert "cannot be read" in carry(dialect, client, [dump(UNREADABLE[dialect])], shape="whole").error.message


@pytest.mark.parametrize("shape", ["sse", "whole"])
@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize(
    ("reason", "stop"),
    [("repetition", "length"), (99, "length"), ("guardrail_intervened", "refusal"), ("COMPLETE", "end")],
)
def test_a_providers_own_stop_reason_loses_no_text(reason, stop, dialect, shape):
    body = spoken(dialect, Say("Hello"), shape).replace(REASONS[dialect], dump(reason))
    assert tapped(dialect, None, body, shape).data == body
    carried = carry(dialect, "chat" if dialect != "chat" else "gemini", [body], shape=shape)
    assert (carried.reply.message.text, carried.reply.end.stop, carried.error) == ("Hello", stop, None)
    assert str(reason) in carried.notes


@pytest.mark.parametrize("reason", ["repetition", "guardrail_intervened", "model_context_window_exceeded"])
def test_a_repairing_tap_keeps_a_providers_own_stop_reason(reason):
    body = spoken("chat", Say("Hello", stop=reason), "sse")
    assert tapped("chat", RepairContext(), body).data == body


@pytest.mark.parametrize(("number", "stop"), [(1, "end"), (2, "length"), (3, "refusal"), (7, "refusal"), (5, "length")])
def test_googles_stop_reason_may_be_a_number(number, stop):
    carried = carry("gemini", "chat", [candidate({"text": "a"}, finish=0), candidate({"text": "b"}, finish=number)])
    assert (carried.reply.message.text, carried.reply.end.stop) == ("ab", stop)


def test_googles_other_enums_may_be_numbers():
    assert carry("gemini", "chat", [{"promptFeedback": {"blockReason": 2}}]).reply.end.stop == "refusal"
    malformed = {"candidates": [{"finishReason": 9, "finishMessage": "Malformed function call: f("}]}
    assert "f(" in carry("gemini", "chat", [malformed], repairs=RepairContext()).reply.end.mistake.written

    schema = {"type": 6, "properties": {"n": {"type": 3}, "r": {"ref": "#/defs/a", "nullable": True}}}
    doc = {"contents": [{"parts": [{"text": "Hi"}]}], "toolConfig": {"functionCallingConfig": {"mode": 2}}}
    request = decode("gemini", doc | {"tools": [{"functionDeclarations": [{"name": "f", "parameters": schema}]}]})
    properties = {"n": {"type": "integer"}, "r": {"anyOf": [{"$ref": "#/$defs/a"}, {"type": "null"}]}}
    assert (request.tools[0].schema, request.tool_choice) == (
        {"type": "object", "properties": properties},
        ToolChoice("required"),
    )
