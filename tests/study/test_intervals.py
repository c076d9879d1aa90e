"""The intervals of a variant's effect: against known values, and by how often they hold the truth in made-up studies.

`python -m tests.study.test_intervals` prints the table of coverage in docs/reference/study.md.
"""

import math
import random
from statistics import fmean

import pytest

from proxy.reports.analysis.study.intervals import Pair, amount_interval, pass_interval, student_quantile

DESIGNS = [(1, 2), (1, 5), (3, 1), (3, 3), (7, 1), (7, 5), (30, 2)]  # tasks, and runs of each


def amounts(generator, tasks, repeats, saves):
    """Tasks differ widely in size, and runs are skewed. Returns the truth, and a way to make one cell of each side."""
    sizes = [generator.lognormvariate(10, 1) for _ in range(tasks)]
    shares = [generator.uniform(0.5, 0.9) if saves else 1 for _ in range(tasks)]

    def runs(means):
        return [[mean * generator.lognormvariate(-(0.3**2) / 2, 0.3) for _ in range(repeats)] for mean in means]

    return sizes, [size * share for size, share in zip(sizes, shares, strict=True)], runs


def passes(generator, tasks, repeats, breaks):
    """Many tasks nearly always pass or nearly always fail."""
    rates = [generator.betavariate(1, 0.5) for _ in range(tasks)]

    def runs(means):
        return [[float(generator.random() < rate) for _ in range(repeats)] for rate in means]

    return rates, [rate * generator.uniform(0.3, 0.9) if breaks else rate for rate in rates], runs


INTERVALS = {amounts: amount_interval, passes: pass_interval}


def coverage(kind, design, *, has_effect, variants=1, studies):
    """The share of studies in which the intervals of all the variants, which share a baseline, hold the truth."""
    generator = random.Random(1)
    held = 0
    for _ in range(studies):
        before, after, runs = kind(generator, *design, has_effect)
        truth, baseline = fmean(after) - fmean(before), runs(before)
        found = [INTERVALS[kind](list(map(Pair, baseline, runs(after))), 0.05 / variants) for _ in range(variants)]
        held += all(low <= truth <= high for low, high in found)
    return held / studies


@pytest.mark.parametrize(("level", "freedom", "t"), [(0.05, 1, 12.706), (0.01, 4, 4.604), (0.05, 1000, 1.962)])
def test_students_t_is_that_of_the_tables(level, freedom, t):
    assert student_quantile(level, freedom) == pytest.approx(t, abs=0.001)


def test_one_task_gives_the_textbook_intervals():
    margin = 2.776 * math.sqrt(2 * 100 / 3)
    assert amount_interval([Pair([90, 100, 110], [60, 70, 80])], 0.05) == pytest.approx(
        (-30 - margin, -30 + margin), 1e-3
    )
    # Newcombe (1998), table II, method 6.
    assert pass_interval([Pair([1] * 48 + [0] * 32, [1] * 56 + [0] * 14)], 0.05) == pytest.approx(
        (0.0528, 0.3382), abs=1e-4
    )


def test_pairing_sees_a_small_saving_on_tasks_of_any_size():
    pairs = [Pair([size], [size - saved]) for size, saved in [(1000, 100), (50_000, 110), (900_000, 90)]]
    assert amount_interval(pairs, 0.05) == pytest.approx((-124.84, -75.16), abs=0.01)


def test_few_runs_prove_little():
    assert amount_interval([Pair([100], [10])], 0.05) is None
    low, high = pass_interval([Pair([1] * 3, [1] * 3)] * 2, 0.05)
    assert low < -0.3 and high > 0.3
    assert pass_interval([Pair([1] * 2, [0] * 2)], 0.05)[1] > 0
    assert pass_interval([Pair([1] * 2, [0] * 2)] * 2, 0.05)[1] < 0


@pytest.mark.parametrize("design", [(1, 3), (3, 3), (7, 1)])
@pytest.mark.parametrize(("kind", "studies"), [(amounts, 600), (passes, 150)])
def test_an_interval_holds_the_truth_as_often_as_it_says(kind, studies, design):
    assert coverage(kind, design, has_effect=True, studies=studies) >= 0.92


def test_intervals_hold_together_when_there_are_several_variants():
    assert coverage(amounts, (3, 5), has_effect=False, variants=4, studies=600) >= 0.93


if __name__ == "__main__":
    for design in DESIGNS:
        cases = [(kind, *case) for kind in INTERVALS for case in [(False, 1), (True, 1), (False, 3)]]
        shares = [coverage(kind, design, has_effect=has, variants=n, studies=2000) for kind, has, n in cases]
        print("|", " | ".join([*map(str, design), *(f"{share:.1%}" for share in shares)]), "|")
