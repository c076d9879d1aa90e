"""A study of variants with a real agent. The scripted model keeps the books, and counts tokens by what it is sent."""

import statistics
from collections import defaultdict

import pytest

from tests.commands import one_line_error
from tests.harness import Say, Upstream, Usage, agent_env, side_reply
from tests.harness.tasks import shell
from tests.study.lab import DONE, Researcher, toy, write_task

VARIANTS = {
    "lean.toml": 'drop_tools = ["Agent", "Write", "Edit"]',
    "broken.toml": 'drop_tools = ["Bash"]',
    "idle.toml": 'replace = [{ old = "Words that no prompt has.", new = "" }]',
}


class Model:
    def __init__(self):
        self.input = defaultdict(int)  # by the run's folder
        self.variant = {}

    def __call__(self, seen):
        if side := side_reply(seen):
            side.usage = Usage()
            return side
        usage = Usage(input=len(seen.raw) // 4, output=10)
        folder = seen.raw.decode().partition("/shimtap-study-")[2][:8]
        self.input[folder] += usage.input
        lacking = {"Bash": "broken", "Agent": "lean"}
        self.variant[folder] = next((name for tool, name in lacking.items() if tool not in seen.tools), "baseline")
        if seen.calls or "Bash" not in seen.tools:
            return Say("That is all.", usage=usage)
        return Say(calls=[shell(seen, "touch done.txt")], usage=usage)


@pytest.mark.timeout(600)
def test_one_variant_saves_one_breaks_the_task_and_one_matches_nothing(tmp_path):
    tasks = {name: DONE | {"prompt.txt": f"Make done.txt. {'Please. ' * 200 * len(name)}"} for name in ("a", "bb")}
    user, model = Researcher(tmp_path, tasks), Model()
    user.env |= agent_env("claude", user.home)
    write_task(user.folder, VARIANTS)
    options = [word for file in VARIANTS for word in ("--variant", file)]
    with Upstream("messages", model) as upstream:
        more = ["--upstream", upstream.url, "--upstream-dialect", "messages", "--repeat", 3, "--jobs", 2]
        log = user.start(upstream, "--agent", "claude", *options, *more).communicate(timeout=550)[1]
    assert "24 of 24 runs done, 18 passed" in log, log

    report, billed = user.report(), defaultdict(list)
    for folder, tokens in model.input.items():
        billed[model.variant[folder]].append(tokens)
    billed["idle"] = billed["baseline"]  # the model cannot tell these apart
    assert {cell["variant"] for cell in report["cells"]} == set(billed)
    effects = {effect["variant"]: effect for effect in report["effects"]}
    assert {name: (each["applied"], each["runs"]) for name, each in effects.items()} == {
        "lean": (6, 6),
        "broken": (6, 6),
        "idle": (0, 6),
    }
    for name in ("lean", "broken"):
        change, tokens = (
            statistics.mean(billed[name]) - statistics.mean(billed["baseline"]),
            effects[name]["input_tokens"],
        )
        assert tokens["change"] == pytest.approx(change, abs=1) and tokens["low"] <= change <= tokens["high"] < 0
    assert [effects[name]["passes"]["change"] for name in ("lean", "broken", "idle")] == [0, -1, None]
    assert effects["broken"]["passes"]["high"] < 0 and effects["idle"]["input_tokens"]["change"] is None

    text = " ".join(user.ok("study", "report", "s").stdout.split())
    dollars = {name: statistics.mean(billed[name]) * 2 + 20 * 10 for name in ("lean", "baseline")}
    assert f"lean: {1 - dollars['lean'] / dollars['baseline']:.0%} cheaper" in text
    assert "passes fell from 100% to 0%" in text and "idle: never applied, so no effect is given" in text


@pytest.mark.slow
def test_files_env_and_args_reach_each_agent_and_no_baseline(tmp_path):
    user = Researcher(tmp_path, {"done": DONE | {"files/AGENTS.md": "long"}})
    variant = 'files = "short"\nenv = { MODE = "all" }\n[agents.b]\nenv = { MODE = "own" }\nargs = ["--last"]'
    write_task(user.folder, {"short.toml": variant, "short/AGENTS.md": "short"})
    agents = [f"{label}=sh -c 'echo $(cat AGENTS.md) $MODE $1' {{prompt}}" for label in "ab"]
    options = [*(word for agent in agents for word in ("--agent", agent)), "--variant", "short.toml"]
    with Upstream("chat") as upstream:
        assert "4 runs to make" in user.study(upstream, *options).stderr
        write_task(user.folder, {"short/AGENTS.md": "shorter"})
        assert "the variant 'short' has changed" in one_line_error(user.study(upstream, *options, "--repeat", 2))
        assert "agents.b: is none of" in one_line_error(user.study(upstream, *toy("a"), "--variant", "short.toml"))
    said = {
        (run["agent"], run["variant"]): user.json("show", run["session"])["evidence"] for run in user.report()["runs"]
    }
    assert {key: (each["output"].strip(), each.get("diff", "")) for key, each in said.items()} == {
        ("a", "baseline"): ("long", ""),
        ("b", "baseline"): ("long", ""),
        ("a", "short"): ("short all", ""),
        ("b", "short"): ("short own --last", ""),
    }
