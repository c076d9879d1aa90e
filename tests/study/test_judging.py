"""Verdicts and statistics, with no process."""

import random

import pytest

from proxy.base.records import Call, Run
from proxy.reports.analysis.study.inference import LEVEL, chance_of_gap, means, wilson_interval
from proxy.runner.study.verdict import Exchange, scored_verdict, unscored_verdict
from proxy.runner.workspace import ScriptResult
from shims.model import Failure


def exchange(status=200, second=0, purpose="main", source="live", outcome=None, silent_s=0, **failure):
    outcome = outcome or ("ok" if status == 200 else "error")
    route = {"kind": "generate", "method": "POST", "path": "/", "client_dialect": "chat"}
    call = Call(id="", started_at=second * 1000, purpose=purpose, source=source, outcome=outcome, **route)
    return Exchange(call, None if status == 200 else Failure(status, "words", **failure), silent_s * 1000)


@pytest.mark.parametrize(
    ("exchanges", "timed_out", "state"),
    [
        ([], False, None),
        *(([exchange(), exchange(status)], False, "outage") for status in (408, 429, 500, 502, 529)),
        *(([exchange(status)], False, "refused") for status in (401, 402, 403, 404)),
        ([exchange(424, kind="final", code="model_not_found")], False, "refused"),
        ([exchange(502, outcome="cut", kind="cut")], False, "outage"),
        ([exchange(503), exchange(outcome="cancelled")], True, "outage"),
        ([exchange(503), exchange(purpose="title")], False, "outage"),
        ([exchange(503), exchange(503, 20), exchange(second=40)], True, "outage"),
        ([exchange(), exchange(outcome="cancelled", silent_s=50)], True, "outage"),
        ([exchange(outcome="cancelled", silent_s=6)] * 3, True, "outage"),
        # The rest are the agent's own.
        ([exchange(), exchange(outcome="cancelled", silent_s=5)], True, None),
        ([exchange(), exchange(outcome="cancelled", silent_s=50, purpose="title")], True, None),
        ([exchange(503), exchange(second=40)], False, None),
        ([exchange(503), exchange(second=1)], True, None),
        ([exchange(), exchange(503, purpose="title")], False, None),
        ([exchange(), exchange(outcome="cancelled")], True, None),
        ([exchange(400)], False, None),
        *(([exchange(status, code="malformed_tool_call")], False, None) for status in (404, 502)),
        ([exchange(502, outcome="cut", kind="cut", code="stream_hid_an_error")], False, None),
        ([exchange(500, kind="overflow")], False, None),
        ([exchange(403, source="local", code="session_budget")], False, None),
    ],
)
def test_what_leaves_a_run_unscored(exchanges, timed_out, state):
    verdict = unscored_verdict(Run([], "", timed_out_s=60 if timed_out else None), exchanges)
    assert (verdict and verdict.state) == state


def test_a_crash_a_timeout_and_the_breaker_fail_a_run_whose_check_passes():
    def state(exchanges=(), **run):
        return scored_verdict(Run([], "", **run), list(exchanges), ScriptResult(0, ""), "").state

    assert state(exit_code=0) == "passed"
    assert state(exit_code=139) == "crashed"
    assert state(exit_code=124, timed_out_s=5) == "timed_out"
    assert state([exchange(400, source="local", code="session_budget")], exit_code=0) == "over_limit"
    assert scored_verdict(Run([], "", exit_code=0), [], ScriptResult(None, ""), "").state == "failed"


@pytest.mark.parametrize(
    ("passed", "runs", "interval"),
    [(5, 5, (0.5655, 1)), (0, 10, (0, 0.2775)), (1, 2, (0.0945, 0.9055)), (81, 263, (0.2553, 0.3662)), (0, 0, None)],
)
def test_wilson_interval(passed, runs, interval):
    assert wilson_interval(passed, runs) == interval


def test_a_task_weighs_the_same_however_many_of_its_runs_are_made():
    assert means([[[10, 10, 10], [10]], [[100], [100, 100, 100]]]) == [55, 55]


def test_the_chance_of_a_gap_is_that_of_counting_every_deal():
    assert chance_of_gap([[[1], [1000]]]) == 1  # one run each proves nothing
    assert chance_of_gap([[[1, 2, 3], [7, 8, 9]]]) == pytest.approx(2 / 20, abs=0.015)
    assert chance_of_gap([[[1, 2], [8, 9]], [[101, 102], [108, 109]]]) == pytest.approx(2 / 36, abs=0.015)
    assert chance_of_gap([[[0.1, 0.1], [0.1, 0.1]]] * 3) == 1


@pytest.mark.slow
def test_the_extremes_of_agents_that_are_alike_seldom_pass_for_different():
    generator = random.Random(1)

    def study(skew):
        sizes = (1, 30)  # of two tasks
        return [[[size * by * generator.lognormvariate(0, 0.3) for _ in "abc"] for by in skew] for size in sizes]

    assert sum(chance_of_gap(study([1, 1, 1, 1])) <= LEVEL for _ in range(30)) <= 4
    assert sum(chance_of_gap(study([1, 1, 1, 4])) <= LEVEL for _ in range(5)) >= 4
