"""Traffic with random damage. It may be refused with a clear error, but nothing else may be raised."""

import json
from contextlib import suppress

import pytest
from msgspec.structs import replace

from shims.errors import failures
from shims.fitting.fit import Untranslatable
from shims.jsonio import Malformed, dumps, loads_as
from shims.model import Reply
from shims.notes import Notes
from shims.profile import PROFILES
from shims.registry import DIALECTS
from shims.reply import placeholder
from shims.request import sampling
from tests.harness.prompts import events_in
from tests.harness.seeds import seed_replies, seed_requests
from tests.harness.vandal import Vandal
from tests.harness.wire import data_event, dump
from tests.shims.pipeline import IDENTITY, carry, decode, encode


@pytest.mark.slow(keep=1)
@pytest.mark.parametrize("client", DIALECTS)
def test_a_damaged_request_is_translated_or_refused(client):
    dialect, translated = DIALECTS[client], 0
    vandal = Vandal(seed_requests(client), 300)
    for doc in vandal:
        profile = vandal.random.choice(list(PROFILES.values()))
        with suppress(Malformed, Untranslatable):
            dialect.body_secrets(doc)
            request, patched = decode(client, doc), dict(doc)
            dialect.patch(patched, replace(profile, max_output_tokens=2000), lambda seal: True, Notes())
            sampling.apply(patched, request.sampling, {"temperature": 0}, dialect, profile, Notes())
            dialect.writer(request, "sse", IDENTITY, Notes()).render(placeholder.reply_to(request, IDENTITY.seed))
            native = replace(request, messages=[replace(message, native=True) for message in request.messages])
            for upstream in DIALECTS:
                json.loads(dumps([encode(each, upstream, profile)[0] for each in (request, native)]))
            translated += 1
    assert 0 < translated < vandal.cases


@pytest.mark.slow(keep=1)
@pytest.mark.parametrize("upstream", DIALECTS)
def test_a_damaged_reply_is_carried_or_reported(upstream):
    bodies = seed_replies(upstream)
    streams = [events[:6] + events[6:][-12:] for events in map(events_in, bodies) if events]
    vandal, outcomes = Vandal([*streams, *(json.loads(body) for body in bodies if body.startswith(b"{"))], 200), set()
    for doc in vandal:
        body = b"".join(map(data_event, doc)) if isinstance(doc, list) else dump(doc)
        if vandal.random.random() < 0.1:
            at = vandal.random.randrange(len(body) + 1)
            body = body[:at] + vandal.random.randbytes(2) + body[at + vandal.random.choice([0, 3, 10**6]) :]
        assert 400 <= failures.from_response(500, body).status <= 500
        for client in DIALECTS:
            shape = "sse" if isinstance(doc, list) == (vandal.random.random() < 0.9) else "whole"
            carried = carry(upstream, client, [body], shape=shape, tap=client == upstream, profile="vllm")
            assert loads_as(dumps(carried.reply), Reply).end.stop == carried.reply.end.stop  # as the store keeps it
            assert client == upstream or (carried.error is None) == (carried.reply.end.stop != "error")
            outcomes.add(carried.reply.end.stop)
    assert outcomes >= {"end", "tool_calls", "error"}
