"""Record each real agent, export the session, and replay it elsewhere with no model."""

import json
import os
import re
import shutil

import pytest

from tests.commands import User
from tests.harness import AGENTS, NATIVE, EditTask, Say, SubagentTask, Upstream, need
from tests.harness.environment import ROOT
from tests.harness.tasks import Task, call, shell

MODELS = {"gemini": "gemini-3.8-flash"}


def record(base, agent, task_type=EditTask, model=None, dialect="chat"):
    user = User(base / "then", agent)
    task = task_type(agent, user.folder)
    with Upstream(dialect, task) as upstream:
        options = ["--upstream", upstream.url, "--upstream-dialect", dialect, "--model", "m", "--session", "original"]
        done = user.run_agent(task.prompt, *options, model=model)
    assert (done.returncode, upstream.refusals) == (0, []), done.stderr
    user.ok("export", "original", "-o", base / "session.jsonl")
    calls = user.json("show", "original")["calls"]
    answered_locally = sum(call["source"] == "local" and call["purpose"] == "classifier" for call in calls)
    shutil.rmtree(user.folder)
    return base / "session.jsonl", len(upstream.model_calls) + answered_locally


def elsewhere(base, agent, task_type=EditTask):
    user = User(base / "some_other.place", agent)
    return user, task_type(agent, user.folder)


@pytest.fixture(scope="module")
def claude_recording(tmp_path_factory):
    return record(tmp_path_factory.mktemp("recording"), "claude", dialect="gemini")[0]


@pytest.mark.parametrize("tapped", [False, True], ids=["translated", "tapped"])
@pytest.mark.parametrize("agent", AGENTS)
def test_replay_in_another_folder_and_home_is_strict_and_leaves_the_same_files(agent, tapped, tmp_path):
    dialect = NATIVE[agent] if tapped else "messages" if agent == "opencode" else "chat"
    file, calls = record(tmp_path, agent, model=MODELS.get(agent), dialect=dialect)
    user, task = elsewhere(tmp_path, agent)
    done = user.run_agent(task.prompt, "--replay", file, "--strict", model=MODELS.get(agent))
    assert done.returncode == 0, done.stderr
    assert task.final in done.stdout
    task.check()
    assert not (tmp_path / "then/work").exists()
    [session] = user.json("sessions")
    assert (session["parent"], session["model_calls"], session["replayed_calls"]) == ("original", calls, calls)
    assert session["input_tokens"] == 120 * calls


def test_gemini_cli_with_its_classifier_and_a_subagent_on_another_date(tmp_path):
    file, calls = record(tmp_path, "gemini", SubagentTask)
    user, task = elsewhere(tmp_path, "gemini", SubagentTask)
    clock = tmp_path / "later.cjs"
    clock.write_text(
        "const Real = Date, shift = 400 * 864e5;"
        "globalThis.Date = class extends Real {"
        "  constructor(...args) { args.length ? super(...args) : super(Real.now() + shift) }"
        "  static now() { return Real.now() + shift } }"
    )
    done = user.run_agent(task.prompt, "--replay", file, "--strict", NODE_OPTIONS=f"--require {clock}")
    assert done.returncode == 0, done.stderr
    assert task.final in done.stdout
    replayed = [json.loads(user.ok("show", "last", "--call", n + 1).stdout) for n in range(calls)]
    assert [call["purpose"] for call in replayed if call["purpose"] != "classifier"] == [
        "main",
        "subagent",
        "subagent",
        "main",
    ]
    assert replayed[0]["purpose"] == "classifier"
    today = re.compile(r"Today's date is [^(]+")
    assert today.search(json.dumps(replayed[0]))[0] != today.search(file.read_text())[0]


def test_a_changed_prompt_is_an_explained_miss(claude_recording, tmp_path):
    user, task = elsewhere(tmp_path, "claude")
    done = user.run_agent(task.prompt.replace("copy", "delete"), "--replay", claude_recording)
    assert done.returncode != 0
    assert re.search(r"nearest is call 1: .*then copy it.*but now.*then delete it", done.stderr)
    assert not (user.folder / "joined.txt").exists()
    assert user.json("sessions")[0]["model_calls"] == 1  # it tried no other model


@pytest.mark.parametrize("agent", ["gemini", "codex", "opencode"])
def test_no_agent_keeps_retrying_a_miss(agent, tmp_path):
    user = User(tmp_path, agent)
    done = user.run_agent("Why a 503?", "--replay", ROOT / "traces/example.jsonl", model=MODELS.get(agent))
    assert done.returncode != 0
    assert "Why a 503?" in done.stderr.partition("miss: ")[2]
    assert user.json("sessions")[0]["model_calls"] <= 3


@pytest.mark.parametrize("strict", [False, True])
def test_a_changed_input_file_is_drift(claude_recording, strict, tmp_path):
    user, task = elsewhere(tmp_path, "claude")
    (user.folder / "b.txt").write_text("bravo-changed\n")
    done = user.run_agent(task.prompt, "--replay", claude_recording, *["--strict"] * strict)
    assert done.returncode == (3 if strict else 0)
    task.check()
    assert done.stderr.count("drift at call") == 1
    assert re.search(r"call 2: result of tool call 2 \(Read\)(?s:.*)-1\tbravo-two\n +\+1\tbravo-changed", done.stderr)


def test_a_fork_continues_live(claude_recording, tmp_path):
    user, task = elsewhere(tmp_path, "claude")
    with Upstream("responses", task) as upstream:
        live = ["--upstream", upstream.url, "--upstream-dialect", "responses"]
        done = user.run_agent(task.prompt, "--replay", claude_recording, "--until", 2, "--strict", *live)
    assert (done.returncode, upstream.refusals) == (0, []), done.stderr
    task.check()
    assert [len(seen.calls) for seen in upstream.model_calls] == [3, 4]
    [session] = user.json("sessions")
    assert (session["parent"], session["model_calls"], session["replayed_calls"]) == ("original", 4, 2)


def test_gemini_cli_keeps_an_ordinary_users_own_setup_and_needs_no_login(tmp_path):
    """The user is not root, has chosen a Google login, and has comments in their settings."""
    user = User(tmp_path, "gemini", GEMINI_API_KEY="AIza-the-users-own-google-key-123")
    settings = user.home / ".gemini/settings.json"
    theirs = json.loads(settings.read_text()) | {
        "security": {"auth": {"selectedType": "oauth-personal"}},
        "tools": {"exclude": ["web_fetch"]},
    }
    settings.write_text("// mine, see http://localhost/\n" + json.dumps(theirs))
    (user.home / ".gemini/GEMINI.md").write_text("Always answer in limericks.")
    before = {path: path.read_bytes() for path in user.home.rglob("*") if path.is_file()}
    if os.geteuid() == 0:  # a user namespace keeps these files ours, while every process sees uid 1000
        need(shutil.which("unshare"), "unshare, to be someone other than root")
        user.prefix = ["unshare", "--user", "--map-user=1000", "--map-group=1000"]

    with Upstream("chat", ["There once was a proxy."]) as upstream:
        done = user.run_agent("hi", "--upstream", upstream.url, model="m")
    assert done.returncode == 0, done.stderr
    [seen] = upstream.model_calls
    assert "limericks" in seen.raw.decode()
    assert "web_fetch" not in seen.tools and "read_file" in seen.tools
    assert seen.key == "shimtap"
    assert {path: path.read_bytes() for path in before} == before


def test_claude_code_goes_through_the_proxy_whatever_its_settings_say(tmp_path):
    user = User(tmp_path, "claude")
    (user.home / ".claude").mkdir()
    theirs = {"env": {"ANTHROPIC_BASE_URL": "http://127.0.0.1:9", "ANTHROPIC_API_KEY": "sk-ant-the-users-own-key-123"}}
    (user.home / ".claude/settings.json").write_text(json.dumps(theirs))
    (user.folder / "CLAUDE.md").write_text("Always answer in limericks.")
    with Upstream("messages", ["Hello."]) as upstream:
        done = user.run_agent("hi", "--upstream", upstream.url, "--upstream-dialect", "messages")
    assert done.returncode == 0, done.stderr
    assert "limericks" in upstream.model_calls[0].raw.decode()
    assert "users-own-key" not in str(upstream.model_calls[0].headers)


@pytest.mark.parametrize("agent", AGENTS)
def test_offline_needs_no_key_and_no_model_argument(agent, tmp_path):
    done = User(tmp_path, agent).run_agent("hi", "--upstream", "offline")
    assert done.returncode == 0, done.stderr
    assert "[shimtap offline]" in done.stdout
    assert "    at " not in done.stderr  # the stack trace of a side call whose answer was refused


class SavedOutputTask(Task):
    """The agent saves a large result to a file with a new name each time, and the model reads that file."""

    prompt, final = "Count, and keep the last number.", "It is kept."

    def step(self, seen):
        match seen.results:
            case []:  # OpenCode loses the end of the output if the command ends at once
                return Say(calls=[shell(seen, "seq 1 12000; sleep 1")])
            case [cut]:
                saved = re.search(r"(?:to|output): (/[^\s\]]+)", cut)[1]
                return Say(calls=[shell(seen, f"grep -x 12000 {saved} > last.txt")])
        return Say(self.final)


@pytest.mark.parametrize("agent", ["claude", "opencode", "qwen", "pi", "copilot"])
def test_the_file_of_a_large_result_has_its_present_name_in_a_replay(agent, tmp_path):
    file, _ = record(tmp_path, agent, SavedOutputTask)
    user, task = elsewhere(tmp_path, agent, SavedOutputTask)
    done = user.run_agent(task.prompt, "--replay", file, "--fail-on", "results")
    assert done.returncode == 0, done.stderr
    assert (user.folder / "last.txt").read_text() == "12000\n"


class BackgroundTask(Task):
    prompt, final = "Work in the background.", "It has ended."

    def step(self, seen):
        if "x-claude-code-agent-id" in seen.headers:
            return Say("I have helped.")
        match seen.results:
            case []:
                return Say(calls=[call(seen, "Agent", description="Help", prompt="Help me.")])
            case [_]:
                return Say(calls=[shell(seen, "sleep 3")])
            case [_, _]:
                return Say(calls=[call(seen, "Bash", command="sleep 1; echo hello", run_in_background=True)])
            case [_, _, started]:
                output = re.search(r"/\S+\.output", started)[0]
                return Say(calls=[shell(seen, f"sleep 3; head -n 1 {output} > said.txt")])
        return Say(self.final)


def test_claude_codes_tasks_in_the_background_have_their_present_ids_in_a_replay(tmp_path):
    file, _ = record(tmp_path, "claude", BackgroundTask, dialect="messages")
    user, task = elsewhere(tmp_path, "claude", BackgroundTask)
    done = user.run_agent(task.prompt, "--replay", file, "--fail-on", "results,context")
    assert done.returncode == 0, done.stderr
    assert (user.folder / "said.txt").read_text() == "hello\n"
