"""The odd streams that real upstreams send, and what a client of another dialect gets."""

import json

import pytest

from shims.model import Reasoning, Request, Text, Usage
from tests.harness.wire import data_event, dump
from tests.shims.conversations import others
from tests.shims.pipeline import DONE, candidate, carry, delta, fragment

CALL = {"functionCall": {"name": "f", "args": {"p": 1}}}
SUCCESS = (b"[DONE]", b"message_stop", b"response.completed", b'"STOP"')


def outline(carried):
    return [(event["type"].removeprefix("content_block_"), event.get("index")) for event in carried.events[1:-2]]


def gemini_parts(carried):
    return [part for event in carried.events for part in event["candidates"][0]["content"]["parts"]]


@pytest.mark.kind(7)
@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"index": 0, "id": "a"}, {"index": 0, "id": "b"}),
        ({"id": "a"}, {"id": "b"}),
        ({"index": 0, "id": ""}, {"index": 0, "id": ""}),
        ({"index": 0, "id": "a"}, {"index": 1, "id": "a"}),
        ({}, {}),
    ],
)
def test_two_calls_stay_two_whatever_their_index_and_id(first, second):
    rest = {key: value for key, value in second.items() if key == "index"}
    reads = [fragment('{"p":1}', "f", **first), fragment('{"p"', "f", **second), fragment(":2}", **rest), delta("stop")]
    carried = carry("chat", "messages", reads)
    assert carried.calls == [("f", '{"p":1}'), ("f", '{"p":2}')]
    assert len({call.id for call in carried.reply.message.calls}) == 2


@pytest.mark.kind(8, 32)
def test_calls_are_numbered_across_the_stream_and_stop_means_tool_calls():
    carried = carry("gemini", "chat", [candidate(CALL), candidate(CALL), candidate({"text": ""}, finish="STOP")])
    choices = [event["choices"][0] for event in carried.events]
    assert [call["index"] for choice in choices for call in choice["delta"].get("tool_calls", [])] == [0, 1]
    assert choices[-1]["finish_reason"] == "tool_calls"


@pytest.mark.kind(9)
def test_interleaved_fragments_become_one_block_at_a_time():
    opened = [fragment("", "f", index=0, id="a"), fragment("", "g", index=1, id="b")]
    pieces = [fragment(piece, index=index) for piece in ('{"p"', ":1}") for index in (1, 0)]
    carried = carry("chat", "messages", [*opened, *pieces, delta("tool_calls")])
    assert carried.calls == [("f", '{"p":1}'), ("g", '{"p":1}')]
    assert outline(carried) == [(step, index) for index in (0, 1) for step in ("start", "delta", "stop")]


@pytest.mark.kind(10)
def test_arguments_in_the_opening_chunk_are_kept():
    events = carry("gemini", "messages", [candidate({"text": "Hi"}), candidate(CALL, finish="STOP")]).events
    assert [event["delta"]["partial_json"] for event in events if "partial_json" in event.get("delta", {})] == [
        '{"p":1}'
    ]


@pytest.mark.kind(11)
def test_a_gemini_client_gets_each_call_whole():
    carried = carry("chat", "gemini", [fragment('{"p":', "f", index=0), fragment("1}", index=0), delta("tool_calls")])
    assert [part["functionCall"]["args"] for part in gemini_parts(carried) if "functionCall" in part] == [{"p": 1}]


@pytest.mark.kind(12)
@pytest.mark.parametrize(
    ("arguments", "finish", "calls", "stop"),
    [
        ("", "tool_calls", [("f", "{}")], "tool_calls"),
        ({"p": 1}, "tool_calls", [("f", '{"p":1}')], "tool_calls"),
        ('{"p":"x', "length", [], "length"),
        ("", "length", [], "length"),
        ('{"p":"x', "tool_calls", [], "error"),
    ],
)
def test_a_cut_off_call_is_never_made_runnable(arguments, finish, calls, stop):
    carried = carry("chat", "messages", [fragment(arguments, "f", index=0), delta(finish), DONE])
    assert (carried.calls, carried.reply.end.stop) == (calls, stop)
    assert (b'"name":"f"' in carried.data) == bool(calls)


@pytest.mark.kind(21, 25)
@pytest.mark.parametrize("field", ["reasoning", "reasoning_content"])
def test_reasoning_is_a_thought_and_only_if_asked(field):
    reads = [delta(**{field: "Hmm."}), delta(content="{}"), delta("stop")]
    assert gemini_parts(carry("chat", "gemini", reads))[:2] == [{"text": "Hmm.", "thought": True}, {"text": "{}"}]
    assert b"Hmm" not in carry("chat", "gemini", reads, request=Request("m", stream=True)).data


@pytest.mark.kind(32, 33)
@pytest.mark.parametrize(
    ("chunk", "stop"),
    [
        (candidate(finish="MALFORMED_FUNCTION_CALL"), "error"),
        (candidate({"text": "x"}, finish="NEW_AND_UNKNOWN"), "length"),
        (candidate(finish="NEW_AND_UNKNOWN"), "error"),
        (candidate(finish="UNEXPECTED_TOOL_CALL"), "error"),
        (candidate(CALL, finish="UNEXPECTED_TOOL_CALL"), "tool_calls"),
        (candidate(CALL, finish="MAX_TOKENS"), "length"),
        (candidate(CALL, finish="SAFETY"), "refusal"),
        ({"candidates": [{"finishReason": "MAX_TOKENS"}]}, "length"),
        ({"promptFeedback": {"blockReason": "OTHER"}}, "refusal"),
    ],
)
@pytest.mark.parametrize("shape", ["sse", "whole"])
def test_only_a_normal_finish_is_success(chunk, stop, shape):
    doc = {**chunk, "usageMetadata": {"promptTokenCount": 5}}
    carried = carry("gemini", "chat", [doc if shape == "sse" else dump(doc)], shape=shape)
    end = carried.reply.end
    assert (end.stop, end.usage.input_tokens, carried.error is not None) == (stop, 5, stop == "error")
    assert end.raw_stop in str(chunk)


@pytest.mark.kind(34)
@pytest.mark.parametrize("client", others("chat"))
def test_a_stream_that_just_ends_is_an_error(client):
    carried = carry("chat", client, [delta(content="Half")])
    assert carried.error.kind == "cut"
    assert b"Half" in carried.data and not any(mark in carried.data for mark in SUCCESS)


@pytest.mark.kind(34)
def test_a_reply_that_is_plainly_complete_needs_no_finish_reason():
    assert carry("chat", "messages", [fragment("{}", "f"), DONE]).reply.end.stop == "tool_calls"
    assert carry("gemini", "chat", [dump(candidate({"text": "Hi"}))], shape="whole").reply.end.stop == "end"


def test_a_finish_reason_is_read_in_any_case():
    assert carry("chat", "messages", [delta("STOP", content="Hi")]).reply.end.stop == "end"


@pytest.mark.kind(35)
def test_each_responses_item_has_its_whole_life():
    events = carry("chat", "responses", [delta(content="A"), fragment("{}", "f"), delta("stop", content="B")]).events
    text = ["content_part.added", "output_text.delta", "output_text.done", "content_part.done"]
    call = ["function_call_arguments.delta", "function_call_arguments.done"]
    lives = [step for middle in (text, call, text) for step in ("output_item.added", *middle, "output_item.done")]
    assert [event["type"].removeprefix("response.") for event in events] == [
        "created",
        "in_progress",
        *lives,
        "completed",
    ]
    assert [event["sequence_number"] for event in events] == list(range(len(events)))
    assert events[-1]["response"]["output"] == [e["item"] for e in events if e["type"] == "response.output_item.done"]


COUNTS = {"prompt_tokens": 9, "completion_tokens": 2}


@pytest.mark.kind(36, 37)
@pytest.mark.parametrize(
    "ending",
    [
        [delta("stop"), {"choices": [], "usage": COUNTS}],
        [
            {**delta(), "usage": dict.fromkeys(COUNTS, 0)},
            {**delta(), "usage": COUNTS},
            {**delta("stop"), "usage": COUNTS},
        ],
        [{"choices": [{"delta": {}, "finish_reason": "stop", "usage": COUNTS}]}],
        [{**delta("stop"), "x_groq": {"usage": COUNTS}}],
    ],
)
def test_usage_is_found_wherever_it_comes_and_never_summed(ending):
    used = carry("chat", "messages", [delta(content="x"), *ending, DONE]).events[-2]["usage"]
    assert (used["input_tokens"], used["output_tokens"]) == (9, 2)


@pytest.mark.kind(37)
def test_missing_usage_is_not_zero():
    assert carry("chat", "messages", [delta("stop", content="x"), DONE]).reply.end.usage is None


@pytest.mark.kind(38, 53)
@pytest.mark.parametrize(
    ("extra", "fresh_read_written"),
    [
        ({"prompt_tokens_details": {"cached_tokens": 70, "cache_write_tokens": 20}}, (10, 70, 20)),
        ({"prompt_tokens_details": {"cached_tokens": 70, "cache_write_tokens": 70}}, (0, 70, 30)),
        ({"num_cached_tokens": 70}, (30, 70, 0)),
        ({"prompt_cache_hit_tokens": 70}, (30, 70, 0)),
        ({"cached_tokens": 70}, (30, 70, 0)),
    ],
)
def test_cached_tokens_are_counted_once(extra, fresh_read_written):
    carried = carry("chat", "messages", [{**delta("stop", content="x"), "usage": {"prompt_tokens": 100, **extra}}])
    used = carried.events[-2]["usage"]
    counts = used["input_tokens"], used["cache_read_input_tokens"], used["cache_creation_input_tokens"]
    assert counts == fresh_read_written
    assert carry("messages", "chat", [carried.data]).events[-1]["usage"]["prompt_tokens"] == 100


@pytest.mark.kind(39)
def test_reasoning_tokens_are_part_of_the_output():
    counts = {"promptTokenCount": 10, "thoughtsTokenCount": 30, "totalTokenCount": 40}
    end = carry("gemini", "chat", [candidate(finish="MAX_TOKENS", usageMetadata=counts)]).reply.end
    assert end.usage == Usage(10, output_tokens=30, reasoning_tokens=30)
    xai = {**COUNTS, "total_tokens": 41, "completion_tokens_details": {"reasoning_tokens": 30}}
    used = carry("chat", "gemini", [{**delta("stop"), "usage": xai}]).events[-1]["usageMetadata"]
    assert (used["candidatesTokenCount"], used["thoughtsTokenCount"], used["totalTokenCount"]) == (2, 30, 41)


@pytest.mark.kind(46)
@pytest.mark.parametrize("ending", [b"\n\n", b"\r\n\r\n", b"\r\r"])
def test_framing_is_on_bytes_and_text_is_kept_exactly(ending):
    text = "a\u2028b\x85é🙂\ud83d"
    body = b"\xef\xbb\xbf: hello" + ending + data_event(delta(content=text), ending) + data_event(delta("stop"), b"")
    carried = carry("chat", "messages", [bytes([byte]) for byte in body])
    assert (carried.error, carried.events[2]["delta"]["text"]) == (None, text)
    assert carried.data.count(b"event: ") == len(carried.events)


@pytest.mark.kind(50)
def test_thinking_inside_content_is_reasoning():
    blocks = [{"type": "thinking", "thinking": [{"type": "text", "text": "Hmm."}]}, {"type": "text", "text": "Hi"}]
    assert carry("chat", "gemini", [delta("stop", content=blocks)]).reply.parts == [
        Reasoning("Hmm.", "content"),
        Text("Hi"),
    ]
    reads = [*(delta(content=letter) for letter in "<think>a<b</think>\n\nHi"), delta("stop")]
    assert carry("chat", "gemini", reads, profile="vllm").reply.parts == [Reasoning("a<b", "tags"), Text("Hi")]
    assert carry("chat", "gemini", reads).reply.message.text.startswith("<think>")


@pytest.mark.kind(51)
@pytest.mark.parametrize(
    ("upstream", "doc"),
    [
        ("messages", {"content": [{"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}}]}),
        ("responses", {"output": [{"type": "web_search_call"}, {"type": "tool_search_call", "execution": "server"}]}),
        ("gemini", candidate({"executableCode": {"code": "1"}}, {"codeExecutionResult": {}}, finish="STOP")),
    ],
)
def test_what_the_provider_ran_is_not_handed_on_as_a_call(upstream, doc):
    carried = carry(upstream, "chat", [dump(doc)], shape="whole")
    assert json.loads(carried.data)["choices"][0]["finish_reason"] == "stop"
    assert carried.calls == [] and "dropped" in carried.notes


@pytest.mark.kind(52)
def test_streamed_gemini_arguments_are_put_together():
    def piece(**partial):
        return candidate({"functionCall": {"partialArgs": [partial], "willContinue": True}})

    reads = [
        candidate({"functionCall": {"name": "f", "willContinue": True}}),
        piece(jsonPath="$.a.b[0]", stringValue="he", willContinue=True),
        piece(jsonPath="$.a.b[0]", stringValue="llo"),
        piece(jsonPath="$.n", numberValue=2),
    ]
    whole = carry("gemini", "chat", [*reads, candidate({"functionCall": {}}, finish="STOP")])
    assert whole.calls == [("f", '{"a":{"b":["hello"]},"n":2}')]
    assert carry("gemini", "chat", [*reads, candidate(finish="MAX_TOKENS")]).calls == []
