"""Groups of runs, where a run that died or timed out must not make its agent look better."""

import csv
import io

import pytest

from proxy.base.records import Run
from tests.analysis.stored import copy_session, with_facts
from tests.harness import Usage

NO_USAGE = dict.fromkeys(("input_tokens", "cached_tokens", "cache_write_tokens", "output_tokens", "reasoning_tokens"))


def run(exit_code=0, passed=True, **facts):
    return Run(["/usr/bin/codex"], "/work", exit_code=exit_code, check="test", check_passed=passed, **facts)


@pytest.fixture(scope="module", autouse=True)
def runs(lab):
    lab.agent("seed", user_agent="codex_exec/1.0").user("Hi").answer(usage=Usage(1000, 10))
    for name, task, tokens in (("a", "fix", 1000), ("b", "fix", 3000), ("c", "=greet", 200)):
        copy_session(lab, "seed", name, with_facts(input_tokens=tokens), tags={"task": task, "all": ""}, run=run())
    tags = {"task": "fix", "all": ""}
    copy_session(lab, "seed", "died", list.clear, tags=tags, agent=None, agent_version=None, run=run(1, False))
    stalled = with_facts(outcome="cancelled", **NO_USAGE)
    copy_session(lab, "seed", "slow", stalled, tags=tags, run=run(124, None, timed_out_s=5))


def rows(done):
    return {" ".join(line.split()) for line in done.stdout.splitlines()}


@pytest.mark.parametrize("choice", [["--tag", "task=fix"], ["--tag", "task=fix", "--agent", "codex"]])
def test_a_run_that_died_or_timed_out_counts_against_its_agent_and_lowers_no_median(lab, choice):
    [group] = lab.proxy.json("compare", *choice, "--group")
    assert [group[key] for key in ("agent", "n", "checked", "passed")] == ["codex", 4, 4, 2]
    figures = group["figures"]
    assert figures["input_tokens"] == figures["parts"] == {"n": 2, "median": 2000, "low": 1000, "high": 3000}
    assert figures["system"]["n"] == 2
    assert figures["model_calls"] == {"n": 3, "median": 1, "low": 1, "high": 1}
    assert figures["cost"] is None


def test_no_price_is_never_shown_as_no_cost(lab):
    done = lab.proxy.cli("compare", "--tag", "task=fix")
    assert "$" not in done.stdout
    assert "exit code 0 0 1 timed out" in rows(done)
    for warning in ("timed out: slow", "in no median: died", "no price is known for toy-model"):
        assert warning in done.stderr


def test_the_model_that_a_cost_is_priced_as_is_named(lab):
    done = lab.proxy.cli("compare", "a", "died", "--price-as", "gpt-4o")
    assert "cost as gpt-4o $0.0026 -" in rows(done)


def test_by_a_tag(lab):
    done = lab.proxy.cli("compare", "seed", "a", "b", "c", "--by", "task")
    assert {"median (range) no task task=fix task==greet", "n 1 2 1"} < rows(done)
    groups = lab.get("/api/compare", tag="all", by=["task", "agent"]).json()["groups"]
    assert {(*group["by"].values(), group["n"]) for group in groups} == {("fix", "codex", 4), ("=greet", "codex", 1)}


def test_a_tag_that_no_run_has_is_a_mistake(lab):
    done = lab.proxy.cli("compare", "a", "--by", "tsak")
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert "has a tag 'tsak'; they can be grouped by agent, all, model, task" in done.stderr


def test_tags_are_columns_of_the_csv(lab):
    def table(*arguments):
        return list(csv.DictReader(io.StringIO(lab.proxy.cli("compare", *arguments, "--format", "csv").stdout)))

    assert [row["tag_task"] for row in table("a", "c", "seed")] == ["fix", "'=greet", ""]
    assert [(row["tag_task"], row["agent"], row["n"]) for row in table("a", "b", "--by", "task")] == [
        ("fix", "codex", "2")
    ]


def test_seeds_that_differ_in_their_last_digit_differ(lab):
    for seed in (123456788, 123456789):
        copy_session(
            lab, "a", f"seed-{seed}", lambda records, seed=seed: records[0].detail.sent.update(seed=seed), tags={}
        )
    [warning, *_] = lab.get("/api/compare", session=["seed-123456788", "seed-123456789"]).json()["warnings"]
    assert "seed=123456788 " in warning and "seed=123456789 " in warning
