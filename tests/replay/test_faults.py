"""Failures on request."""

import json
import re
import time

import httpx
import pytest

from tests.commands import User, one_line_error
from tests.harness import AGENTS, DIALECTS, Proxy, Upstream
from tests.harness.prompts import body_of, path_of
from tests.harness.sdks import ERRORS, SDKS, status_of
from tests.replay.chat import post, said, user
from tests.replay.test_real_agents import MODELS

TURNS = ['shell = "echo 1 >> count"', 'shell = "echo 2 >> count"', 'text = "Counted."']
OVERFLOW_WORDS = {
    "chat": "context_length_exceeded",
    "responses": "context_length_exceeded",
    "messages": "prompt is too long",
    "gemini": "exceeds the maximum number of tokens",
}


@pytest.fixture(scope="module")
def faulty():
    faults = ["--fault", "1:429", "--fault", "2:cut", "--fault", "3:overflow,4:slow=0.2"]
    with Upstream("chat", lambda seen: "Fine.") as upstream, Proxy("--upstream", upstream.url, *faults) as proxy:
        yield proxy, upstream


@pytest.mark.slow(keep=3)
@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("dialect", DIALECTS)
def test_each_fault_happens_once_in_the_clients_dialect_and_spares_the_upstream(faulty, dialect, stream):
    proxy, upstream = faulty
    url, asked_before = f"{proxy.url}/s/{dialect}-{stream}", len(upstream.model_calls)
    sdk = SDKS[dialect](url)
    with pytest.raises(ERRORS) as limited:
        sdk.ask("m", stream)
    assert status_of(limited.value) == 429
    with pytest.raises(ERRORS, match="cut off"):
        sdk.ask("m", stream)
    overflow = httpx.post(url + path_of(dialect, stream=stream), json=body_of(dialect, stream=stream))
    assert OVERFLOW_WORDS[dialect] in overflow.text
    began = time.monotonic()
    assert sdk.ask("m", stream).text == "Fine."
    assert time.monotonic() - began >= 0.2  # a lower bound, which no load can break
    assert sdk.ask("m", stream).text == "Fine."
    assert len(upstream.model_calls) == asked_before + 2


def test_a_fault_is_recorded_as_injected(faulty):
    proxy, _ = faulty
    limited = httpx.post(f"{proxy.url}/s/noted{path_of('chat')}", json=body_of("chat"))
    assert limited.headers["retry-after"] == "1"
    assert "injected" in json.dumps(proxy.json("show", "noted", "--call", 1)["notes"])


@pytest.mark.parametrize("fault", ["429", "0:cut", "2:200", "2:boom", "2:slow=soon", "1:cut,1:429"])
def test_a_mistyped_fault_is_explained(fault, tmp_path):
    error = one_line_error(User(tmp_path)("run", "--upstream", "offline", "--fault", fault, "--", "true"))
    assert "--fault: " in error and ("N:KIND" in error or "more than one" in error)


def test_a_recording_goes_on_after_a_cut_that_the_client_keeps_in_its_history(tmp_path):
    with Upstream("chat", ["Hello."]) as upstream, Proxy("--upstream", upstream.url, db=tmp_path / "db") as proxy:
        post(proxy, [user("hi")])
    with Proxy("--replay", "last", "--fault", "1:cut", "--strict", db=tmp_path / "db") as proxy:
        kept = "".join(re.findall(r'"content":"([^"]*)"', post(proxy, [user("hi")], stream=True).text))
        assert kept
        assert said(post(proxy, [user("hi"), {"role": "assistant", "content": kept}])) == "Hello."
    assert proxy.process.returncode == 0


@pytest.mark.parametrize("agent", AGENTS)
def test_an_agent_survives_a_429_and_a_cut(agent, tmp_path):
    person = User(tmp_path, agent)
    (tmp_path / "s.toml").write_text("".join(f"[[turn]]\n{turn}\n" for turn in TURNS))
    options = ["--replay", tmp_path / "s.toml", "--fail-on", "unused", "--fault", "2:429", "--fault", "4:cut"]
    done = person.run_agent("Count.", *options, model=MODELS.get(agent))
    assert done.returncode == 0, done.stderr
    assert "Counted." in done.stdout
    assert (person.folder / "count").read_text() == "1\n2\n"
    [session] = person.json("sessions")
    assert session["model_calls"] == session["replayed_calls"] + 2
