"""Each vendor's SDK on each upstream dialect, streamed and not."""

import pytest

from tests.harness import Cut, Fail, Say, Usage
from tests.harness.prompts import QUESTION, SCHEMA, SYSTEM
from tests.harness.sdks import ERRORS, status_of
from tests.relay.lab import ROUTES

pytestmark = [
    pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"]),
    pytest.mark.parametrize(("client", "upstream"), ROUTES),
]

READS = [("read", {"path": "a.txt"}), ("read", {"path": 'b "é" 🙂.txt', "limit": 2})]
USAGE = Usage(input=120, output=30, cached=40, reasoning=10)
LENGTH = {"gemini": "MAX_TOKENS", "chat": "length", "messages": "max_tokens", "responses": "max_output_tokens"}
REFUSAL = {"gemini": "SAFETY", "chat": "content_filter", "messages": "refusal", "responses": "content_filter"}


def test_parallel_calls_go_round(lab, sdks, client, upstream, stream):
    sdk, model = sdks[client], lab.model(upstream)
    vendor = lab.script(upstream, Say("Reading.", READS, "Two files.", USAGE), "One and two\u2028🙂")

    first = sdk.ask(model, stream)
    assert (first.text, first.calls, first.usage) == ("Reading.", READS, USAGE)
    unasked = upstream == "gemini" and client in ("chat", "responses")  # Gemini shows its thoughts only on request
    assert first.reasoning == ("" if unasked else "Two files.")
    second = sdk.ask(model, stream, [*first.turn, *sdk.results(first, ["one", "two"])])
    assert (second.text, second.calls) == ("One and two\u2028🙂", [])

    seen = vendor.model_calls[-1]
    assert (seen.system, seen.user_texts, seen.tools, seen.stream) == (SYSTEM, [QUESTION], {"read": SCHEMA}, stream)
    assert [(call.name, call.args) for call in seen.calls] == READS
    assert seen.results == ["one", "two"]
    assert len(seen.signatures) == (upstream != "chat")


def test_length_and_refusal_keep_their_meaning(lab, sdks, client, upstream, stream):
    lab.script(upstream, Say("Half", stop="length", usage=USAGE), Say("No", stop="refusal", usage=USAGE))
    cut_off, refused = (sdks[client].ask(lab.model(upstream), stream) for _ in range(2))
    assert (cut_off.text, cut_off.stop, cut_off.usage) == ("Half", LENGTH[client], USAGE)
    assert (refused.stop, refused.usage) == (REFUSAL[client], USAGE)


def test_an_error_is_raised_with_its_status(lab, sdks, client, upstream, stream):
    lab.script(upstream, Fail(403, "not for you"))
    with pytest.raises(ERRORS, match="not for you") as raised:
        sdks[client].ask(lab.model(upstream), stream)
    assert status_of(raised.value) == 403


@pytest.mark.kind(34)
def test_a_cut_reply_is_raised(lab, sdks, client, upstream, stream):
    lab.script(upstream, Cut(Say("A long answer", READS), after=3))
    with pytest.raises(ERRORS, match=r"ended before it was complete|cannot be read"):
        sdks[client].ask(lab.model(upstream), stream)
