"""A recorded request is decoded only when a search comes near it."""

from contextlib import closing

import pytest

from proxy.base.call_errors import CallFailed
from proxy.base.settings import Settings
from proxy.replay import recording
from proxy.replay.player import Player
from proxy.replay.replies import ReplayTarget
from proxy.store.database import Database
from shims.model import Message, Request, Text
from shims.registry import DIALECTS
from shims.wire.writer import ReplyIdentity
from tests.harness import Proxy, Upstream
from tests.replay.chat import post, said, user

CALLS = 40


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    db = tmp_path_factory.mktemp("store") / "traces.db"
    with Upstream("chat", [f"answer {n}" for n in range(CALLS)]) as upstream:  # noqa: SIM117
        with Proxy("--upstream", upstream.url, "--session", "long", db=db) as proxy:
            messages = []
            for n in range(CALLS):
                messages.append(user(f"question {n}"))
                messages.append({"role": "assistant", "content": said(post(proxy, messages))})
    return str(db)


@pytest.fixture
def decoded(monkeypatch):
    numbers, decode = [], recording._decoded
    monkeypatch.setattr(recording, "_decoded", lambda call: numbers.append(call.number) or decode(call))
    return numbers


@pytest.fixture
def player(store, decoded):
    with closing(Database(store)) as database:
        yield Player(Settings(db=store, replay="long"), database)


def answer(player, answered, first="question 0", notices=0):
    messages = [Message("user", [Text(first)]), *[Message("system", [Text("A notice.")])] * notices]
    for n in range(answered):
        messages += [Message("assistant", [Text(f"answer {n}")]), Message("user", [Text(f"question {n + 1}")])]
    request = Request("m", messages=messages)
    target = ReplayTarget("python-httpx", "main", request, DIALECTS["chat"], "whole", ReplyIdentity("0" * 24, 0))
    return player.decide(None, target, understood=True).playback.reply.message.text


@pytest.mark.slow
def test_a_call_anywhere_in_the_recording_is_found_at_once(player, decoded):
    assert answer(player, 30) == "answer 30"
    assert len(player.report().unused) == CALLS - 1
    assert set(decoded) == {1, 31}


def test_a_miss_at_the_start_does_not_read_on(player, decoded):
    with pytest.raises(CallFailed, match="nearest is call 1"):
        answer(player, 0, first="another question")
    assert set(decoded) == {1}


def test_a_request_with_more_messages_than_were_recorded_is_still_found(player, decoded):
    assert [answer(player, n, notices=2) for n in range(CALLS)] == [f"answer {n}" for n in range(CALLS)]
    assert len(decoded) <= CALLS + 1
