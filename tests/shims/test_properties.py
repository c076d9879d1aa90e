"""What holds for every conversation and every stream."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from shims.model import Media, Message, Request, Text, Tool, ToolCall, ToolResult
from tests.harness import DIALECTS, Say
from tests.harness.seeds import spoken
from tests.shims.conversations import PNG
from tests.shims.pipeline import Sent, carry, decode, encode

quick = settings(derandomize=True, database=None, deadline=None, max_examples=40)

words = st.text(st.characters(exclude_categories=["Cs"]), min_size=1, max_size=12).filter(str.strip)
scalars = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | words
arguments = st.dictionaries(words, scalars | st.lists(scalars, max_size=2), max_size=3)
names = st.sampled_from(["read", "write_file"])
dialects = st.sampled_from(DIALECTS)
TOOLS = [Tool(name, "A tool.", {"type": "object", "properties": {}}) for name in ("read", "write_file")]
IMAGE = Media("image/png", PNG)


@st.composite
def conversations(draw):
    """Well-formed ones: turns alternate, and each call is answered."""
    messages = [Message("user", [Text(draw(words)), *draw(st.lists(st.just(IMAGE), max_size=1))])]
    for turn in range(draw(st.integers(0, 3))):
        specs = draw(st.lists(st.tuples(names, arguments), max_size=3))
        calls = [ToolCall(f"c{turn}_{n}", name, json.dumps(args)) for n, (name, args) in enumerate(specs)]
        said = st.lists(words.map(Text), min_size=not calls, max_size=1)
        results = draw(st.permutations([ToolResult(call.id, [Text(draw(words))]) for call in calls]))
        messages += [Message("assistant", [*draw(said), *calls]), Message("user", [*results, *draw(said)])]
    return Request("m", draw(st.lists(words, max_size=1)), messages, TOOLS, max_tokens=100)


# Careless ones: ids repeat or are refused, calls go unanswered, and results answer nothing.
ids = st.sampled_from(["a", "b", "", "f.g:0", "x" * 70])
careless_calls = st.builds(ToolCall, ids, names | st.just("9.x" * 50), words | arguments.map(json.dumps))
careless_results = st.builds(ToolResult, ids, st.lists(words.map(Text) | st.just(IMAGE), max_size=2), st.booleans())
careless_turns = st.tuples(
    st.builds(Message, st.just("assistant"), st.lists(words.map(Text) | careless_calls, min_size=1, max_size=3)),
    st.builds(Message, st.sampled_from(["user", "system"]), st.lists(words.map(Text), min_size=1, max_size=1))
    | st.builds(Message, st.just("user"), st.lists(words.map(Text) | careless_results, min_size=1, max_size=3)),
)


def meaning(request):
    """All that a model would read, without the ids."""
    results = {result.call_id: result.text for message in request.messages for result in message.results}
    said = []
    for message in request.messages:
        for part in message.parts:
            if isinstance(part, ToolCall):
                said.append((part.name, json.loads(part.arguments), results[part.id]))
            elif not isinstance(part, ToolResult):
                said.append((message.role, part))
    return request.system, request.tools, request.max_tokens, said


@quick
@given(conversations(), st.lists(dialects, min_size=4, max_size=6))
def test_a_conversation_keeps_its_meaning_through_any_chain_of_dialects(original, chain):
    request = original
    for dialect in chain:
        request = decode(dialect, json.loads(json.dumps(encode(request, dialect)[0])))
        assert meaning(request) == meaning(original)


@pytest.mark.slow(keep=2)
@pytest.mark.kind(23)
@pytest.mark.parametrize(
    ("upstream", "profile"), [*((dialect, "generic") for dialect in DIALECTS), ("chat", "mistral")]
)
@quick
@given(st.lists(careless_turns, min_size=1, max_size=4))
def test_translation_only_appends_and_is_always_accepted(upstream, profile, turns):
    request, before = Request("m", ["Be brief."], [Message("user", [Text("go")])], TOOLS), None
    for turn in [(), *turns]:
        request = replace(request, messages=[*request.messages, *turn])
        body = encode(request, upstream, profile, "gemini-3-pro")[0]
        assert Sent(body, "", {}, upstream, "gemini-3-pro").seen.tools
        history = body.pop({"gemini": "contents", "responses": "input"}.get(upstream, "messages"))
        if before:
            assert (body, history[: len(before[1])]) == before
        before = body, history


says = st.builds(Say, words, st.lists(st.tuples(names, arguments), max_size=2), words | st.just(""))


@pytest.mark.slow(keep=4)
@pytest.mark.parametrize("client", DIALECTS)
@pytest.mark.parametrize("upstream", DIALECTS)
@settings(quick, max_examples=25)
@given(says, st.data())
def test_read_boundaries_never_change_the_result(upstream, client, say, data):
    tap = client == upstream
    shape = data.draw(st.sampled_from(["sse", "whole", *(["array"] if tap and client == "gemini" else [])]))
    body = spoken(upstream, say, shape)
    if shape == "sse":
        body = body.replace(b"\r\n", b"\n").replace(b"\n", data.draw(st.sampled_from([b"\n", b"\r\n", b"\r"])))
    whole = carry(upstream, client, [body], shape=shape, tap=tap)
    assert (whole.error, whole.reply.message.text) == (None, say.text)
    assert [(name, json.loads(args)) for name, args in whole.calls] == say.calls
    assert not tap or whole.data == body

    for sent in (body, body[: data.draw(st.integers(0, len(body)))]):
        size = data.draw(st.integers(1, 7) | st.integers(8, 400))
        pieces = carry(upstream, client, [sent[n : n + size] for n in range(0, len(sent), size)], shape=shape, tap=tap)
        assert pieces == carry(upstream, client, [sent], shape=shape, tap=tap)
