"""Every pair of the relay's features in one call, with seeded details.

Whatever the pair, each request that an upstream saw is in the record, byte for byte, and each change is noted.
"""

import json
import random
from itertools import combinations

import pytest

from proxy.base.records import CLIENT_RESPONSE, upstream_request
from proxy.relay.sources.retrying import MAX_ATTEMPTS
from shims.dialect import Route
from shims.notes import Notes
from shims.profile import Profile
from shims.registry import DIALECTS
from shims.request.outgoing import Target, encoded
from shims.request.resume.checkpoints import Checkpoints
from tests.harness import Fail, Say, Usage
from tests.harness.slips import TEXT_FORMS
from tests.relay.lab import notes_of, recorded
from tests.relay.site import ALONE, BROKEN, READ, TOOLS, WITH_FALLBACK, site, tool_loop

# The flags of each feature, and the note that shows it to have acted.
FEATURES = {
    "tap": ([], ""),
    "translation": ([], ""),
    "trim": (["--on-overflow", "trim", "--context-window", 4000], "trimmed: the"),
    "prompted tools": (["--tool-calls", "prompted"], "added: tools as text"),
    "repair": ([], "so the model was told and asked anew"),
    "refusal": ([], "dropped: seed"),
    "fallback": ([], "forced: the fallback"),
    "budget": (["--max-calls", 1], ""),
    "replay": ([], ""),
    "fault": (["--fault", "1:503"], ""),
}
PAIRS = [pair for pair in combinations(FEATURES, 2) if pair != ("tap", "translation")]
OWN_FIELD = "grammar"


def request_in(client, rng):
    doc = {"model": "m", "messages": tool_loop(rng.randint(5, 8), 1000), "tools": TOOLS}
    request = DIALECTS["chat"].decode(doc, Route("generate"), Notes())
    written = encoded(request, Target(DIALECTS[client], "m", Profile()), Notes(), Checkpoints())[0]
    return {name: value for name, value in written.items() if name != "stream"} | {OWN_FIELD: {"a": 1}}


def scripted(pair, rng):
    """One model for both upstreams. The first is down from a random request on."""
    outage_from = rng.randint(0, "repair" in pair) if "fallback" in pair else MAX_ATTEMPTS
    replies = []

    def model(seen):
        if "refusal" in pair and "seed" in seen.body:
            return Fail(400, "seed is not supported")
        is_mistake = "repair" in pair and not replies
        replies.append(seen)
        usage = Usage(len(seen.raw) // 4, 10)
        if seen.tools:
            return Say(calls=[BROKEN if is_mistake else READ], usage=usage)
        return Say(TEXT_FORMS["hermes"]([("open", {}) if is_mistake else READ]), usage=usage)

    return (lambda seen: Fail(rng.choice([429, 503])) if len(replies) >= outage_from else model(seen)), model


@pytest.mark.slow(keep=8)
@pytest.mark.parametrize("pair", PAIRS, ids=" and ".join)
def test_each_attempt_is_recorded_and_each_change_is_noted(pair, tmp_path):
    rng = random.Random(str(pair))
    is_tap = "tap" in pair or ("translation" not in pair and rng.random() < 0.5)
    client = "chat" if is_tap else rng.choice(["gemini", "messages", "responses"])
    fields, stream = request_in(client, rng), rng.random() < 0.5
    flags = [flag for feature in pair for flag in FEATURES[feature][0]]
    config = WITH_FALLBACK if "fallback" in pair else ALONE

    def converse(at):
        if "fault" in pair:
            assert at.post(client, stream=stream, **fields).status_code == 503
            assert "injected: status 503" in notes_of(at.record()) and not at.first.model_calls
        answer = at.post(client, stream=stream, **fields)
        record = at.record()
        assert (answer.status_code, answer.content) == (200, record.bodies[CLIENT_RESPONSE])
        assert [(call.name, json.loads(call.arguments)) for call in record.detail.reply.message.calls] == [READ]
        return record

    with site(*flags, config=config) as at:
        at.first.script, at.second.script = scripted(pair, rng)
        record = converse(at)
        if "budget" in pair:
            assert "--max-calls" in at.post(client, stream=stream, **fields).text
        records = recorded(at.proxy, "s")
        if "replay" in pair:
            assert at.proxy.cli("export", "s", "-o", tmp_path / "s.jsonl").returncode == 0

    seen, attempts = at.first.model_calls + at.second.model_calls, record.detail.attempts
    assert [each.raw for each in seen] == [record.bodies[upstream_request(n)] for n in range(len(attempts))]
    assert sum(len(each.detail.attempts) for each in records) == len(seen)
    assert [bool(attempt.reason) for attempt in attempts] == [False] + [True] * (len(attempts) - 1)
    assert all((OWN_FIELD in each.body) == is_tap for each in seen)
    assert is_tap or OWN_FIELD in notes_of(record)
    for feature, (_, note) in FEATURES.items():
        assert not note or (note in notes_of(record)) == (feature in pair), feature
    answered = [each for each, attempt in zip(seen, attempts, strict=True) if attempt.status == 200]
    assert record.call.input_tokens == sum(len(each.raw) // 4 for each in answered)
    assert record.call.trimmed == seen[-1].raw.count(b"removed to fit")

    if "replay" in pair:
        with site(*flags, "--replay", tmp_path / "s.jsonl", config=config) as again:
            replayed = converse(again)
        assert (replayed.call.source, replayed.detail.attempts, again.first.model_calls) == ("replay", [], [])
