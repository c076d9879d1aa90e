"""OpenCode 2, under the command `opencode`, for a user whose own background service is up."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor
from copy import copy

import pytest

from proxy.agents import AGENTS
from tests.agents.setups import save
from tests.commands import User
from tests.harness import EditTask, Say, Upstream, run_command, side_reply
from tests.harness.agents import BIN
from tests.harness.tasks import call, shell


def user_of(base):
    user = User(base, "opencode2")
    (base / "bin").mkdir()
    (base / "bin/opencode").symlink_to(BIN / "opencode2")
    user.env["PATH"] = f"{base / 'bin'}:{user.env['PATH']}"
    return user


def ask(user, prompt, *options):
    return user("run", *options, "--", *AGENTS["opencode"].headless(prompt, None).command)


@pytest.fixture
def user(tmp_path):
    """Their service is up, and has a provider of their own that must get nothing."""
    user = user_of(tmp_path / "first")

    def service(*words):
        # Through setsid, since the harness ends all that a command leaves behind.
        done = run_command(["setsid", "-w", "opencode", "service", *words], user.folder, user.env)
        assert done.returncode == 0, done.stderr
        return done.stdout

    with Upstream("chat", lambda seen: "From their own provider.") as own, socket.socket() as free:
        provider = {"npm": "@ai-sdk/openai-compatible", "options": {"baseURL": f"{own.url}/v1"}, "models": {"m": {}}}
        save(user.home, {".config/opencode/opencode.json": {"provider": {"own": provider}, "model": "own/m"}})
        free.bind(("127.0.0.1", 0))
        port = str(free.getsockname()[1])
        free.close()
        service("set", "port", port)
        service("start")
        try:
            yield user
            assert port in service("status")
        finally:
            service("stop")
    assert own.requests == []


def test_it_finishes_a_task_and_two_replays_at_once(user, tmp_path):
    task = EditTask("opencode", user.folder)
    with Upstream("chat", task) as upstream:
        done = ask(user, task.prompt, "--upstream", upstream.url, "--model", "m", "--session", "s")
    assert (done.returncode, upstream.refusals) == (0, []), done.stderr
    task.check()
    report = user.json("show", "s")
    assert (report["summary"]["agent"], report["summary"]["agent_version"]) == ("opencode", "2.2.5")
    assert sorted(each["purpose"] for each in report["calls"]) == ["main"] * 4 + ["title"]
    said = [text["text"] for each in report["calls"] if each["purpose"] == "main" for text in each["said"]]
    assert [text.strip('"') for text in said if task.prompt in text] == [task.prompt]

    def replay(name):
        again = EditTask("opencode", tmp_path / name)
        command = AGENTS["opencode"].headless(again.prompt, None).command
        elsewhere = copy(user)
        elsewhere.folder = again.folder
        done = elsewhere("run", "--replay", "s", "--strict", "--", *command)
        assert done.returncode == 0, done.stderr
        again.check()

    with ThreadPoolExecutor() as pool:
        list(pool.map(replay, ["one", "other"]))


def test_a_subagent_and_a_failed_command_are_known_and_replay_in_another_home(tmp_path):
    def script(seen):
        if side := side_reply(seen):
            return side
        if seen.calls:
            return "Done."
        if "subagent" in seen.tools:
            return Say(calls=[call(seen, "subagent", agent="general", description="Try", prompt="Try it.")])
        return Say(calls=[shell(seen, "exit 3")])

    first, later = user_of(tmp_path / "first"), user_of(tmp_path / "later")
    with Upstream("chat", script) as upstream:
        assert ask(first, "- Delegate.", "--upstream", upstream.url, "--session", "s").returncode == 0
    report = first.json("show", "s")
    assert sorted(each["purpose"] for each in report["calls"]) == ["main", "main", "subagent", "subagent", "title"]
    assert '"exit_code": 3' in json.dumps(report)
    first.ok("export", "s", "-o", tmp_path / "s.jsonl")
    done = ask(later, "- Delegate.", "--replay", tmp_path / "s.jsonl", "--strict")
    assert done.returncode == 0, done.stderr
