"""One study of the four main agents, killed in the middle. The scripted model keeps the books for the test."""

import json
import os
import signal
import statistics
import threading
from dataclasses import dataclass, field

import pytest

from tests.harness import AGENTS, Fail, Say, Upstream, Usage, agent_env, side_reply
from tests.harness.environment import ROOT
from tests.harness.tasks import shell
from tests.study.lab import Researcher, wait_until

TIMEOUT_S = 75  # which every other run must keep to, on a busy machine too
AGENT_BY_TOOL = {"run_shell_command": "gemini", "Bash": "claude", "exec_command": "codex", "bash": "opencode"}
PACKAGES = {
    "gemini": "@google/gemini-cli",
    "claude": "@anthropic-ai/claude-code",
    "codex": "@openai/codex",
    "opencode": "opencode-ai",
}
SIZES = {"gemini": 3000, "claude": 9000, "codex": 2000, "opencode": 1000}
TASKS = {
    name: {"prompt.txt": f"Do chore-{name}.", "check.sh": f"grep -qx {name} out.txt || {{ echo wrong; exit 1; }}"}
    for name in ("alpha", "beta")
}
PLANTED = {  # by task, agent and the number of the try
    ("alpha", "claude", 1): "interrupted",
    ("alpha", "opencode", 2): "failed",
    ("beta", "gemini", 1): "timed_out",
    ("beta", "codex", 1): "outage",
}
WILSON = {(2, 2): [0.3424, 1], (1, 2): [0.0945, 0.9055], (4, 4): [0.5101, 1], (3, 4): [0.3006, 0.9544]}


@dataclass
class Try:
    task: str
    agent: str
    number: int
    result: str
    usages: list = field(default_factory=list)

    @property
    def figures(self):
        total = sum(self.usages, Usage())
        return {
            "input_tokens": total.input,
            "output_tokens": total.output,
            "cached_tokens": total.cached,
            "total_tokens": total.input + total.output,
            "cost": (total.input * 2 + total.output * 10) / 1e6,
            "model_calls": len(self.usages) + (self.agent == "opencode"),  # which also asks for a title
            "tool_calls": 1,
            **dict.fromkeys(("plan_calls", "subagents", "repairs"), 0),
        }


class Model:
    """It tells runs apart by their folders, which every agent names to its model."""

    def __init__(self):
        self.tries = {}
        self.lock = threading.Lock()

    def __call__(self, seen):
        if side := side_reply(seen):
            side.usage = Usage()
            return side
        attempt = self.attempt(seen)
        if attempt.result == "outage":
            return Fail(503, "planted outage")
        size = SIZES[attempt.agent] + 100 * attempt.number + 10 * len(attempt.task)
        usage = Usage(input=size + 500 * len(seen.calls), output=20 + attempt.number, cached=size * len(seen.calls))
        attempt.usages.append(usage)
        if seen.calls:
            return Say("Done.", usage=usage)
        commands = {"passed": f"echo {attempt.task} > out.txt", "failed": "echo nonsense > out.txt"}
        return Say(calls=[shell(seen, commands.get(attempt.result, "tail -f /dev/null"))], usage=usage)

    def attempt(self, seen):
        text = seen.raw.decode()
        folder = text.partition("/shimtap-study-")[2][:8]
        [agent] = [agent for tool, agent in AGENT_BY_TOOL.items() if tool in seen.tools]
        [task] = [task for task in TASKS if f"chore-{task}" in text]
        with self.lock:
            if folder not in self.tries:
                number = 1 + sum((each.task, each.agent) == (task, agent) for each in self.tries.values())
                self.tries[folder] = Try(task, agent, number, PLANTED.get((task, agent, number), "passed"))
            return self.tries[folder]


def spread(values):
    return pytest.approx(
        {"median": statistics.median(values), "min": min(values), "max": max(values), "n": len(values)}
    )


def check_cell(cell, tries, sessions):
    def own(task, agent):
        return agent == cell["agent"] and cell["task"] in (None, task)

    tries = [each for each in tries if own(each.task, each.agent)]
    passed = sum(each.result == "passed" for each in tries)
    assert (cell["model"], cell["runs"], cell["passed"]) == ("m1", len(tries), passed)
    assert cell["interval"] == WILSON[passed, len(tries)]
    for measure in tries[0].figures:
        assert cell[measure] == spread([each.figures[measure] for each in tries]), (cell["agent"], measure)
    for name, measure in (("tokens_per_pass", "total_tokens"), ("cost_per_pass", "cost")):
        assert cell[name] == pytest.approx(sum(each.figures[measure] for each in tries) / passed, abs=1e-8)
    mean_input = statistics.mean(each.figures["input_tokens"] for each in tries)
    assert sum(cell["breakdown"].values()) == pytest.approx(mean_input, abs=3)

    # Only the runner can know these.
    sessions = [each for each in sessions if own(each["tags"]["task"], each["agent"])]
    for measure in ("wall_ms", "peak_memory_bytes"):
        assert cell[measure] == spread([each[measure] for each in sessions])
    installed = json.loads((ROOT / "tests/npm/node_modules" / PACKAGES[cell["agent"]] / "package.json").read_text())
    assert cell["versions"] == [installed["version"]]
    assert cell["install_bytes"] > 10e6 and cell["peak_memory_bytes"]["min"] > 10e6


@pytest.mark.timeout(900)
def test_every_figure_of_a_study_with_a_failure_a_timeout_an_outage_and_a_kill(tmp_path):
    user, model = Researcher(tmp_path, TASKS), Model()
    for agent in AGENTS:
        user.env |= agent_env(agent, user.home)
    options = [*(word for agent in AGENTS for word in ("--agent", agent)), "--repeat", 2, "--timeout", TIMEOUT_S]
    with Upstream("chat", model) as upstream:
        killed = user.start(upstream, *options)
        wait_until(lambda: len(model.tries) == 2, 300)
        os.killpg(killed.pid, signal.SIGKILL)
        killed.communicate()
        resumed = user.start(upstream, *options, "--jobs", 3)
        log = resumed.communicate(timeout=800)[1]
    assert resumed.returncode == 0, log
    assert "15 runs to make, of 16" in log and "16 of 16 runs done, 14 passed" in log, log
    assert not upstream.refusals and {seen.model for seen in upstream.model_calls} == {"m1"}

    report = user.report()
    tries = [each for each in model.tries.values() if each.result not in ("outage", "interrupted")]
    sessions = [each for each in user.json("compare", "--tag", "study=s") if "unscored" not in each["tags"]]
    assert (len(tries), len(report["cells"]), len(report["totals"])) == (16, 8, 4)
    for cell in [*report["cells"], *report["totals"]]:
        check_cell(cell, tries, sessions)

    troubled = [run for run in [*report["runs"], *report["spoiled"]] if run["result"] != "passed"]
    results = {(run["task"], run["agent"]): run["result"] for run in troubled}
    assert results == {(task, agent): result for (task, agent, _), result in PLANTED.items()}
    assert [run["wall_ms"] >= TIMEOUT_S * 1000 for run in troubled if run["result"] == "timed_out"] == [True]
    assert (report["models"], report["decoding"]) == (["m1"], ["seed=7 temperature=0 top_p=1"])

    spending, passes = report["contrasts"]
    for side, agent in (("high", "claude"), ("low", "opencode")):
        mean = statistics.mean(each.figures["cost"] for each in tries if each.agent == agent)
        assert (spending[side]["agent"], spending[side]["mean"]) == (agent, pytest.approx(mean))
    assert (spending["within_noise"], passes["within_noise"]) == (False, True)
    assert "claude spent the most and opencode the least" in report["findings"][0]
    assert "more in tool schemas" in report["findings"][0]
