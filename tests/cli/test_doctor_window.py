"""What `doctor` says of a small model."""

import json
import re

import pytest

from tests.commands import User
from tests.harness import Fail, Say, Upstream, Usage
from tests.harness.slips import TEXT_FORMS

WEATHER = ("get_weather", {"city": "Oslo"})


def model(window, *, cuts):
    def answer(seen):
        tokens = len(seen.raw) // 4
        if tokens > window and not cuts:
            return Fail(400, f"the request exceeds the available context size ({window} tokens)")
        calls = [WEATHER] if seen.tools and not seen.calls else []
        return Say("Millbrook.", calls, usage=Usage(input=min(tokens, window), output=5))

    return answer


def examine(tmp_path, script, publishes=None):
    with Upstream("chat", script) as upstream:
        upstream.publishes = publishes or {}
        done = User(tmp_path)("doctor", "--upstream", upstream.url, "--model", "m", "--json")
    return done.returncode, {check["check"]: check for check in json.loads(done.stdout)}


def test_a_large_window_has_room_for_every_agent(tmp_path):
    code, checks = examine(
        tmp_path, model(65536, cuts=False), {"/v1/models": {"data": [{"id": "m", "max_model_len": 65536}]}}
    )
    assert (code, {check["verdict"] for check in checks.values()}) == (0, {"ok"})
    assert checks["context window"]["detail"].startswith("65,536 tokens; room to work for Gemini CLI, Claude Code")


@pytest.mark.parametrize(
    ("cuts", "publishes", "cure"),
    [
        (True, {"/api/ps": {"models": [{"name": "m", "context_length": 4096}]}}, "slider.*systemctl edit ollama"),
        (True, {}, "^use a model with a larger window, or have the server load it with one$"),
        (False, {"/props": {"default_generation_settings": {"n_ctx": 4096}}}, "llama-server -c"),
    ],
)
def test_a_small_window_is_shown_with_its_cure_and_the_agents_that_fit(tmp_path, cuts, publishes, cure):
    code, checks = examine(tmp_path, model(4096, cuts=cuts), publishes)
    assert (code, checks["large request"]["verdict"]) == (1, "failed")
    assert re.search(cure, checks["large request"]["advice"])
    assert checks["large request"]["advice"] not in checks["large request"]["detail"]
    fitting, _, too_small = checks["context window"]["detail"].partition("too small")
    assert fitting.startswith("4,096") and "Aider" in fitting and "Claude Code" in too_small


def test_tools_that_the_server_drops_are_given_as_text(tmp_path):
    def drops_tools(seen):
        usage = Usage(input=len("".join([seen.system, *seen.user_texts])) // 4 + 10, output=5)
        calls_now = "get_weather" in seen.system and not seen.assistant_texts
        return Say(TEXT_FORMS["hermes"]([WEATHER]) if calls_now else "Millbrook.", usage=usage)

    code, checks = examine(tmp_path, drops_tools)
    assert (code, checks["tool round trip"]["verdict"]) == (0, "warning")
    assert "given as text" in checks["tool round trip"]["detail"]
