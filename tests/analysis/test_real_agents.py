"""The analysis on what the real agents send."""

import subprocess

import pytest

from tests.agents.log_task import LogTask
from tests.commands import User
from tests.harness import AGENTS, EditTask, Proxy, Say, Upstream, Usage, agent_argv, run_agent, side_reply
from tests.harness.tasks import shell


def project(folder, name):
    """A git repository with instructions of its own for each agent."""
    folder.mkdir(parents=True)
    for file in ("GEMINI.md", "CLAUDE.md", "AGENTS.md"):
        (folder / file).write_text(f"# Rules\n\nThe motto is {name}.\n")
    subprocess.run(["git", "init", "-q", "-b", name], cwd=folder, check=True)
    return folder


@pytest.mark.slow
@pytest.mark.parametrize("agent", AGENTS)
def test_a_second_run_elsewhere_has_the_same_totals_and_no_new_prompt(agent, tmp_path):
    with Upstream("chat") as upstream, Proxy("--upstream", upstream.url) as proxy:
        versions = []
        for name, folder in (("heron", tmp_path / "one"), ("otter", tmp_path / "deeper/project_2")):
            upstream.script = task = EditTask(agent, project(folder, name))
            assert run_agent(agent, f"{proxy.url}/s/{name}", task.prompt, folder).returncode == 0
            versions.append([version["id"] for version in proxy.json("prompts", agent)])
        assert versions[0] == versions[1] != []

        runs, usage = proxy.json("compare", "heron", "otter"), upstream.usage
        totals = {
            kind: sum(run[f"{kind}_tokens"] for run in runs) for kind in ("input", "output", "cached", "reasoning")
        }
        assert totals == {kind: getattr(usage, kind) for kind in totals}
        assert sum(sum(run["breakdown"].values()) for run in runs) == usage.input

        report = proxy.json("show", "otter")
        results = [tool["result"] for call in report["calls"] for tool in call["tools"]]
        assert all(word in result for word, result in zip(["alpha", "bravo", "", "copied-ok"], results, strict=True))
        said = [
            each["text"] for call in report["calls"] if call["thread"] for each in call["said"] if each["by"] == "user"
        ]
        assert [text.strip('"') for text in said] == [task.prompt]
        assert {finding["kind"] for finding in report["findings"]} <= {"unused_tools"}
        assert any("The motto is otter" in block for block in proxy.json("prompts", "show", "otter")["injected"])


@pytest.mark.slow
@pytest.mark.parametrize("agent", AGENTS)
def test_the_breaker_stops_a_runaway(agent, tmp_path):
    def runaway(seen):
        return side_reply(seen) or Say(calls=[shell(seen, f"echo {len(seen.calls)}")])

    # An agent that found this "500" in the error would take it for a reason to retry.
    with Upstream("chat", runaway) as upstream, Proxy("--upstream", upstream.url, "--max-tokens", 500) as proxy:
        result = run_agent(agent, proxy.url, "Count for ever.", tmp_path, timeout=90)
        assert result.returncode > 0
        assert "shimtap stopped this session" in result.stdout + result.stderr
        assert len(upstream.model_calls) == 4
        [session] = proxy.json("sessions")
        assert 1 <= session["outcomes"]["error"] <= (4 if agent == "claude" else 1)  # it drops betas and asks again


@pytest.mark.parametrize("agent", ["gemini", "claude", "codex"])
def test_a_failed_command_is_marked_and_one_that_only_speaks_of_failure_is_not(agent, tmp_path):
    commands = ["exit 3", "echo 'Exit Code: 9'; echo 'Process exited with code 9'"]

    def script(seen):
        return side_reply(seen) or Say("Next.", [shell(seen, command) for command in commands[len(seen.calls) :][:1]])

    user = User(tmp_path, agent)
    with Upstream("chat", script) as upstream:
        assert user.run_agent("Run them.", "--upstream", upstream.url).returncode == 0
    assert [tool["is_error"] for call in user.json("show")["calls"] for tool in call["tools"]] == [True, False]


@pytest.mark.slow
@pytest.mark.parametrize("agent", ["claude", "codex", "opencode"])
def test_a_second_yes_is_shown_after_the_agent_has_compacted_by_itself(agent, tmp_path):
    resume = ["resume", "--last"] if agent == "codex" else ["--continue"]
    sizes = iter([100, 990_000])  # the reply to the first "yes" fills the window

    def model(seen):
        if LogTask.is_asked_to_summarize(seen):
            return Say("<summary>The user wants the branch tidied, and has agreed to a rebase.</summary>")
        return side_reply(seen) or Say("Shall I force-push?", usage=Usage(next(sizes, 100), 5))

    user, typed = User(tmp_path, agent), ["Tidy", "yes", "yes"]
    with Upstream("chat", model) as upstream:
        options = ["--upstream", upstream.url, "--session", "chat", "--context-window", 200_000]
        for number, prompt in enumerate(typed):
            user.ok("run", *options, "--", *agent_argv(agent, prompt, args=resume if number else []))
    calls = user.json("show", "chat")["calls"]
    assert [call["purpose"] for call in calls].count("compaction") == 1
    said = [each for call in calls if call["purpose"] == "main" for each in call["said"]]
    assert [each["text"] for each in said if each["by"] == "user"] == typed


@pytest.mark.slow
def test_a_second_yes_is_shown_after_gemini_cli_has_compacted(tmp_path):
    sizes = iter([100, 990_000])
    question = f"Shall I force-push {', '.join(map(str, range(300)))}?"  # it keeps a summary only if that is shorter

    def model(seen):
        if "<state_snapshot>" in seen.system:
            return Say("<state_snapshot>The user wants the branch tidied.</state_snapshot>")
        return side_reply(seen) or Say(question, usage=Usage(next(sizes, 100), 5))

    user, typed = User(tmp_path, "gemini", {"model": {"compressionThreshold": 0.0005}}), ["Tidy", "yes", "yes"]
    with Upstream("chat", model) as upstream:
        for number, prompt in enumerate(typed):
            command = agent_argv("gemini", prompt, "m", ["--resume", "latest"] if number else [])
            user.ok("run", "--upstream", upstream.url, "--session", "chat", "--", *command)
    said = [each for call in user.json("show", "chat")["calls"] if call["purpose"] == "main" for each in call["said"]]
    assert [each["text"] for each in said if each["by"] == "user"] == typed
    assert [each["by"] for each in said[-2:]] == ["summary", "user"]


def test_claude_codes_commands_compaction_and_resumption(tmp_path):
    user = User(tmp_path, "claude")
    prompts = {"chat": ["Hi", "/context", "yes", "/compact", "yes"], "resumed": ["Go on."]}
    with Upstream("chat", lambda seen: Say("<summary>We said hello.</summary>")) as upstream:
        for session, typed in prompts.items():
            for prompt in typed:
                command = agent_argv("claude", prompt, args=[] if prompt == "Hi" else ["--continue"])
                user.ok("run", "--upstream", upstream.url, "--session", session, "--", *command)
    lines = user.ok("show", "chat").stdout.splitlines()
    assert [line for line in lines if line.startswith("user:")] == ["user: Hi", "user: yes", "user: yes"]
    assert [line.split()[1] for line in lines if line.startswith(("command:", "summary:"))] == [
        "/context",
        "This",
        "/compact",
    ]
    assert sum("token count" in line for line in lines) == 1
    assert [version["purpose"] for version in user.json("prompts")] == ["main", "compaction"]
    assert [(row["first_prompt"], row["continues"]) for row in user.json("sessions")] == [
        ("Go on.", "chat"),
        ("Hi", None),
    ]
