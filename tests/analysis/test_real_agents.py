"""The analysis on what the real agents send."""

import subprocess

import pytest

from tests.commands import User
from tests.harness import AGENTS, EditTask, Proxy, Say, Upstream, agent_argv, run_agent, side_reply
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


def test_claude_codes_commands_compaction_and_resumption(tmp_path):
    user = User(tmp_path, "claude")
    prompts = {"chat": ["Hi", "/context", "What is next?", "/compact", "And now?"], "resumed": ["Go on."]}
    with Upstream("chat", lambda seen: Say("<summary>We said hello.</summary>")) as upstream:
        for session, typed in prompts.items():
            for prompt in typed:
                command = agent_argv("claude", prompt, args=[] if prompt == "Hi" else ["--continue"])
                user.ok("run", "--upstream", upstream.url, "--session", session, "--", *command)
    lines = user.ok("show", "chat").stdout.splitlines()
    assert [line for line in lines if line.startswith("user:")] == ["user: Hi", "user: What is next?", "user: And now?"]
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
