"""Agents that `run` does not start itself: from a script, through npx, or by the lines that `serve` prints."""

import re
import shlex
import shutil
import textwrap
from pathlib import Path

import pytest

from tests.commands import User
from tests.harness import Proxy, Upstream, agent_argv, need, run_command
from tests.harness.environment import ROOT

TOKEN = "an-access-token-123"


@pytest.mark.parametrize("agent", ["claude", "codex", "opencode"])
def test_from_make(agent, tmp_path):
    need(shutil.which("make"), "make")
    user = User(tmp_path, agent)
    (user.folder / "Makefile").write_text(f"{agent}:\n\t{shlex.join(agent_argv(agent, 'Hi.'))}\n")
    (user.folder / "proxy.py").write_text("raise SystemExit('the project has a module of our name')")
    (user.home / ".claude").mkdir()
    (user.home / ".claude/settings.json").write_text('{"env": {"ANTHROPIC_BASE_URL": "http://127.0.0.1:9"}}')
    done = user.ok("run", "--upstream", "offline", "--agent", agent, "--", "make", agent, PYTHONSAFEPATH="1")
    assert "[shimtap offline]" in done.stdout


@pytest.mark.parametrize("command", [["./ask"], ["timeout", "100", "bash", "ask"]], ids=["itself", "through bash"])
def test_from_a_shell_script_with_no_flag(command, tmp_path):
    user = User(tmp_path, "codex")
    (user.folder / "ask").write_text(f"#!/bin/sh\n{shlex.join(agent_argv('codex', 'Hi.'))}\n")
    (user.folder / "ask").chmod(0o755)
    assert "[shimtap offline]" in user.ok("run", "--upstream", "offline", "--", *command).stdout


@pytest.mark.parametrize("through_a_script", [False, True])
def test_through_npx(through_a_script, tmp_path):
    user = User(tmp_path, "codex")
    need(shutil.which("npx", path=user.env["PATH"]), "npx")
    (user.folder / "node_modules").symlink_to(ROOT / "tests/npm/node_modules")
    command = ["npx", "--offline", "--no-install", *agent_argv("codex", "Hi.")]
    if through_a_script:
        done = user.ok("run", "--upstream", "offline", "--agent", "codex", "--", "sh", "-c", shlex.join(command))
    else:
        done = user.ok("run", "--upstream", "offline", "--", *command)
    assert "[shimtap offline]" in done.stdout


@pytest.fixture(scope="module")
def served():
    with Upstream("chat", lambda seen: "Served.") as upstream:
        options = ["--upstream", upstream.url, "--model", "org/m:7b", "--context-window", 65_536]
        with Proxy(*options, env={"SHIMTAP_ACCESS_TOKEN": TOKEN}) as proxy:
            yield proxy


@pytest.mark.parametrize(
    ("agent", "title"),
    [
        ("gemini", "Gemini CLI"),
        ("claude", "Claude Code"),
        ("codex", "Codex"),
        ("opencode", "OpenCode"),
        ("qwen", "Qwen Code"),
        ("pi", "pi"),
        ("copilot", "Copilot CLI"),
        ("aider", "Aider"),
    ],
)
def test_the_lines_that_serve_prints_work_with_a_token(served, agent, title, tmp_path):
    user = User(tmp_path, agent, SHIMTAP_ACCESS_TOKEN=TOKEN, LITELLM_LOCAL_MODEL_COST_MAP="True")
    lines = textwrap.dedent(re.search(rf"(?m)^{title}\n((?:  .*\n)+)", served.log)[1])
    assert TOKEN not in lines
    for name, settings in re.findall(r"# and in ~/(\S+): (.*)", lines):
        Path(user.home, name).parent.mkdir(parents=True, exist_ok=True)
        Path(user.home, name).write_text(settings)
    script = re.sub(r"\n#.*", "", lines).strip()
    if script.splitlines()[-1].startswith("export"):
        script += f"\n{agent}"
    arguments = [word for word in agent_argv(agent, "Hi.")[1:] if word != "-c" and "=" not in word]
    done = run_command(["sh", "-c", f"{script} {shlex.join(arguments)}"], user.folder, user.env)
    assert "Served." in done.stdout, done.stderr
