"""Qwen Code, pi, Copilot CLI, Aider and mini-swe-agent under `run`, with no flag beyond the upstream and the model."""

import json
import subprocess

import pytest

from proxy.agents import AGENTS
from tests.commands import User
from tests.harness import Say, Upstream, side_reply
from tests.harness.agents import MORE_AGENTS
from tests.harness.tasks import shell

PROMPT = "Write the greeting into hello.txt."
EDIT = "hello.txt\n```\n<<<<<<< SEARCH\n=======\nhello\n>>>>>>> REPLACE\n```\n"
# A file of the user's own, under their home, and a text in it that must reach the model.
OWN_SETTINGS = {
    "qwen": (".qwen/QWEN.md", "Answer in limericks."),
    "pi": (".pi/agent/AGENTS.md", "Answer in limericks."),
    "copilot": (".copilot/copilot-instructions.md", "Answer in limericks."),
    "aider": (".aider.conf.yml", "chat-language: limericks"),
    "mini": (".config/mini-swe-agent/.env", "STYLE=limericks"),
}


def script_for(agent):
    def script(seen):
        if agent == "aider":
            return "Add a greeting" if "commit message" in seen.system else EDIT
        if side := side_reply(seen):
            return side
        steps = ["echo hello > hello.txt; echo $STYLE; exit 3"]
        if agent == "mini":
            steps.append("echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT")
        return Say(calls=[shell(seen, steps[len(seen.calls)])]) if len(seen.calls) < len(steps) else "Written."

    return script


def user_of(agent, base, motto="heron"):
    """With a home of their own, in a repository with a history and instructions of its own."""
    user = User(base, agent)
    name, text = OWN_SETTINGS[agent]
    (user.home / name).parent.mkdir(parents=True, exist_ok=True)
    (user.home / name).write_text(text)
    (user.folder / "AGENTS.md").write_text(f"The motto is {motto}.\n")
    commit = "git config user.name A; git config user.email a@example.com; git add .; git commit -q -m First"
    dated = user.env | {"GIT_COMMITTER_DATE": f"@{len(str(base))}000000 +0000"}
    subprocess.run(f"git init -q -b main; {commit}", shell=True, cwd=user.folder, env=dated, check=True)
    return user


@pytest.mark.parametrize("agent", MORE_AGENTS)
def test_it_finishes_a_task_has_one_prompt_version_and_replays(agent, tmp_path):
    first = user_of(agent, tmp_path / "first")
    with Upstream("chat", script_for(agent)) as upstream:
        live = ["--upstream", upstream.url, "--model", "org/m:7b", "--context-window", 65_536]
        done = first.run_agent(PROMPT, *live, "--session", "first")
        assert (done.returncode, upstream.refusals) == (0, []), done.stdout + done.stderr
        assert (first.folder / "hello.txt").read_text() == "hello\n"
        assert any(b"limericks" in seen.raw for seen in upstream.model_calls)
        versions = first.json("prompts", agent)
        other = user_of(agent, tmp_path / "some_other.place", motto="otter")
        assert other.run_agent(PROMPT, *live, SHIMTAP_DB=str(first.db)).returncode == 0
    assert [each["id"] for each in first.json("prompts", agent)] == [each["id"] for each in versions] != []

    calls = first.json("show", "first")["calls"]
    assert json.loads(first.ok("show", "first", "--call", 1).stdout)["agent"] == agent
    assert {call["purpose"] for call in calls} == ({"main", "commit_message"} if agent == "aider" else {"main"})
    said = [each["text"] for call in calls if call["thread"] for each in call["said"] if each["by"] == "user"]
    assert said == [PROMPT]

    first.ok("export", "first", "-o", tmp_path / "session.jsonl")
    later = user_of(agent, tmp_path / "replayed/here")
    done = later.run_agent(PROMPT, "--replay", tmp_path / "session.jsonl", "--strict")
    assert done.returncode == 0, done.stderr
    assert (later.folder / "hello.txt").read_text() == "hello\n"


def test_a_provider_in_qwen_codes_settings_takes_no_call_round_the_proxy_and_its_subagent_is_known(tmp_path):
    user = User(tmp_path, "qwen", THEIR_KEY="dummy")
    provider = {"id": "m", "baseUrl": "http://127.0.0.1:9/v1", "envKey": "THEIR_KEY"}
    (user.home / ".qwen").mkdir()
    (user.home / ".qwen/settings.json").write_text(json.dumps({"modelProviders": {"openai": [provider]}}))
    delegating = Say(calls=[("agent", {"description": "Look", "prompt": "Look round.", "run_in_background": False})])
    with Upstream("chat", [delegating, "Nothing here.", "Done."]) as upstream:
        assert user.run_agent(PROMPT, "--upstream", upstream.url, "--model", "m").returncode == 0
    assert [call["purpose"] for call in user.json("show", "last")["calls"]] == ["main", "subagent", "main"]


@pytest.mark.parametrize("agent", AGENTS)
def test_headless_takes_a_prompt_that_looks_like_an_option_and_approves_a_command(agent, tmp_path):
    prompt = "- First this.\n- Then that."
    launch, user = AGENTS[agent].headless(prompt, "m"), User(tmp_path, agent)
    whole_file = "hello.txt\n```\nhello\n```\n"
    with Upstream("chat", (lambda seen: whole_file) if agent == "aider" else script_for(agent)) as upstream:
        user.ok("run", "--upstream", upstream.url, "--model", "m", "--", *launch.command, **launch.environ)
    assert any(prompt in text for text in upstream.model_calls[-1].user_texts)
    assert (user.folder / "hello.txt").read_text() == "hello\n"
