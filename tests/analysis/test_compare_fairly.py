"""Comparisons that a plain reading of the counts would get wrong."""

import pytest

from proxy.reports.rendering.gap import gap_causes
from tests.analysis.toy_agent import laboratory, tool
from tests.harness import Say

TOOLS = [tool("read_file"), tool("unused", "Is described at length. " * 200)]


def work(lab, session, tools):
    agent = lab.agent(session, system="Be careful. " * 100, tools=tools).user("Read it.")
    agent.use("read_file", {"path": "a"}, "A line.\n" * 50)
    agent.answer()


def test_a_replay_with_changed_text_keeps_the_size_of_what_is_unchanged(lab):
    work(lab, "recorded", TOOLS)
    for recording, name, tools in (("recorded", "lean", TOOLS[:1]), ("lean", "again", TOOLS)):
        with laboratory("--replay", recording, db=lab.proxy.db) as replay:
            work(replay, name, tools)
    recorded, lean, again = lab.proxy.json("compare", "recorded", "lean", "again")
    for part in ("system", "user", "results"):
        assert lean["breakdown"][part] == pytest.approx(recorded["breakdown"][part], abs=2)
    assert lean["breakdown"]["tools"] < recorded["breakdown"]["tools"] / 10
    assert again["breakdown"] == recorded["breakdown"]
    assert [run["changed_calls"] for run in (recorded, lean, again)] == [0, 2, 0]
    assert "only the estimated parts show the change: lean\n" in lab.proxy.cli("compare", "recorded", "lean").stderr

    file = lab.proxy.folder / "recorded.jsonl"
    assert lab.proxy.cli("export", "recorded", "-o", file).returncode == 0
    with laboratory("--replay", file) as elsewhere:
        work(elsewhere, "lean", TOOLS[:1])
        [alone] = elsewhere.proxy.json("compare", "lean")
    assert alone["changed_calls"] == 2
    assert alone["breakdown"]["system"] == pytest.approx(recorded["breakdown"]["system"], rel=0.3)


def test_a_run_with_a_variant_is_told_from_one_without(lab, tmp_path):
    (tmp_path / "fewer.toml").write_text('drop_tools = ["unused"]')
    work(lab, "without", TOOLS)
    with laboratory("--variant", tmp_path / "fewer.toml", db=lab.proxy.db) as varied:
        work(varied, "with", TOOLS)
    done = lab.proxy.cli("compare", "without", "with")
    assert "variant - fewer" in " ".join(done.stdout.split()) and "some groups mix variants" in done.stderr
    groups = lab.proxy.json("compare", "without", "with", "--by", "variant")
    assert [group["by"] for group in groups] == [{"variant": None}, {"variant": "fewer"}]


def test_calls_that_the_breaker_refused_are_not_counted():
    with laboratory("--max-calls", 2) as lab:
        agent = lab.agent("stopped").user("Hi")
        assert [agent.send(Say("Yes")).status_code for _ in range(5)] == [200, 200, 400, 400, 400]
        [run] = lab.proxy.json("compare", "stopped")
        assert (run["model_calls"], run["refused_calls"], run["outcomes"], run["requests"]) == (2, 3, {"ok": 2}, 5)
        assert "stopped at a limit" in lab.proxy.cli("compare", "stopped").stderr


def side(output=100, cached=0.0, **parts):
    """At $1 for a thousand input tokens, a tenth of that if cached, and $10 for output."""
    size = sum(parts.values())
    costs = {"input_cost": size * (1 - 0.9 * cached) / 1000, "output_cost": output / 100}
    counts = {"input_tokens": size, "output_tokens": output, "total_tokens": size + output, "counted_calls": 2}
    return parts | costs | counts | {"cache_hit_rate": cached}


@pytest.mark.parametrize(
    ("high", "low", "said", "unsaid"),
    [
        (side(900, 0.39, user=10_000), side(100, 0.5, user=10_000), "Output made 89% of the gap", "cached"),
        (side(user=10_000), side(cached=0.9, user=10_000), "cached, against 90%, which added $8.10", "fewer"),
        (side(cached=0.5, user=30_000), side(user=10_000), "which saved it $13.50", "added"),
        (side(900, user=1000), side(user=5000), "Output cost $8.00 more, offset by $4.00 less for input", "cached"),
        (side(900, user=1000), side(user=5000), "with 4,000 fewer in user text, offset by 800 more in output", "%"),
        (
            side(tools=8594, system=1000, results=745),
            side(tools=1000, system=6000, results=3000),
            "with 7,594 more in tool schemas, offset by 5,000 fewer in system prompt and 2,255 fewer",
            "cached",
        ),
    ],
)
def test_a_gap_is_explained_by_what_made_it(high, low, said, unsaid):
    text = " ".join(gap_causes("a", high, low, in_cost=True))
    assert said in text and unsaid not in text
