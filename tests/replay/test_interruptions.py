"""A session in which the user interrupted a reply."""

import json
import subprocess
import threading

import httpx
import pytest

from tests.commands import SHIMTAP, User
from tests.harness import Proxy, Say, Upstream, side_reply
from tests.replay.chat import post, said, user

LONG = Say("Once upon a time. " + "And then more happened. " * 200, gap=0.05)


def interrupt(proxy, messages, prefix=""):
    """The text of a reply's first pieces."""
    body = {"model": "m", "messages": messages, "stream": True}
    text = ""
    with httpx.stream("POST", f"{proxy.url}{prefix}/v1/chat/completions", json=body, timeout=30) as response:
        for line in filter(None, response.iter_lines()):
            text += json.loads(line.removeprefix("data: "))["choices"][0]["delta"].get("content") or ""
            if len(text) >= 8:
                return text
    raise AssertionError(f"the reply ended after {text!r}")


def give_up(proxy, prefix=""):
    """Ask, and hang up before any of the reply has come."""
    body = {"model": "m", "messages": [user("think")], "stream": True}
    with (
        pytest.raises(httpx.ReadTimeout),
        httpx.stream("POST", f"{proxy.url}{prefix}/v1/chat/completions", json=body, timeout=2),
    ):
        pass


def after(kept):
    history = [{"role": "assistant", "content": kept}] if kept else []
    return [user("a story"), *history, user("shorter")]


@pytest.fixture(scope="module")
def replay(tmp_path_factory):
    db = tmp_path_factory.mktemp("store") / "traces.db"
    with Upstream("chat", [LONG, "The end.", Say("Too late.", wait=60)]) as upstream:  # noqa: SIM117
        with Proxy("--upstream", upstream.url, "--session", "original", db=db) as proxy:
            kept = interrupt(proxy, [user("a story")])
            proxy.wait_for("cancelled")
            post(proxy, after(kept))
            give_up(proxy)
            proxy.wait_for("(?s)cancelled.*cancelled")
    with Proxy("--replay", "original", db=db) as proxy:
        yield proxy


@pytest.mark.slow(keep=1)
@pytest.mark.parametrize("length", [0, 3, None], ids=["none", "less", "all"])
def test_later_turns_match_however_much_of_the_interrupted_reply_the_agent_kept(replay, length):
    beginning = interrupt(replay, [user("a story")], f"/s/{length}")
    assert LONG.text.startswith(beginning)
    assert said(post(replay, after(beginning[:length]), f"/s/{length}")) == "The end."


def test_a_reply_that_had_not_begun_does_not_begin_now(replay):
    give_up(replay, "/s/early")


def test_another_reply_in_its_place_is_a_miss(replay):
    assert post(replay, after("Twice upon a time."), "/s/other").status_code == 400


def converse(person, *options):
    """Claude Code takes three prompts, and is interrupted in its second reply as by Esc. Gives its results."""
    claude = ["claude", "-p", "--verbose", "--include-partial-messages", "--dangerously-skip-permissions"]
    as_json = ["--input-format", "stream-json", "--output-format", "stream-json"]
    command = [*SHIMTAP, "run", *map(str, options), "--", *claude, *as_json]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, cwd=person.folder, env=person.env, text=True, **pipes) as process:
        watchdog = threading.Timer(120, process.terminate)
        watchdog.start()

        def send(event):
            print(json.dumps(event), file=process.stdin, flush=True)

        def read_until(mark):
            return next((line for line in process.stdout if mark in line), "")

        results = []
        for prompt in ("Greet me.", "Tell a story.", "Shorter, please."):
            send({"type": "user", "message": {"role": "user", "content": prompt}})
            if prompt == "Tell a story.":
                read_until("text_delta")
                send({"type": "control_request", "request_id": "1", "request": {"subtype": "interrupt"}})
            results.append(json.loads(read_until('"type":"result"') or "{}").get("result"))
        _, log = process.communicate()
        watchdog.cancel()
    assert process.returncode == 0, log
    return results, log


def test_claude_code_replays_past_an_interruption(tmp_path):
    replies = iter(["Hello.", LONG, "The end."])
    then, now = User(tmp_path / "then", "claude"), User(tmp_path / "now", "claude")
    with Upstream("messages", lambda seen: side_reply(seen) or next(replies)) as upstream:
        converse(then, "--upstream", upstream.url, "--upstream-dialect", "messages")
    assert any(text.startswith("Once") for text in upstream.model_calls[-1].assistant_texts)
    then.ok("export", "-o", tmp_path / "session.jsonl")
    results, log = converse(now, "--replay", tmp_path / "session.jsonl", "--fail-on", "results,unused")
    assert (results[0], results[2]) == ("Hello.", "The end.")
    assert "3 of 3 recorded calls" in log
