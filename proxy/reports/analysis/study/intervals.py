"""The mean change from a baseline, paired by task, with its interval.

Each task gives the difference between its two means, and every task weighs the same. So a task's own size or
difficulty cancels, and the interval is about these tasks, not about tasks in general.

- Amounts: where every cell has repeats, their variance gives Welch's interval. Otherwise the differences between the
  tasks stand in for it, which errs on the wide side. One task without repeats has no interval.
- Passes: repeats that all agree have no variance, yet prove little. So the interval holds each change that a score test
  does not reject (Miettinen and Nurminen, 1985), with the tasks as strata.
"""

import math
from bisect import bisect
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate
from statistics import NormalDist, fmean
from typing import NamedTuple

_ANGLES = 2000  # steps in which Student's distribution is summed
_HALVINGS = 20


class Pair(NamedTuple):
    """The figures of one task's runs."""

    baseline: Sequence[float]
    changed: Sequence[float]

    @property
    def difference(self) -> float:
        return fmean(self.changed) - fmean(self.baseline)


class _Passes(NamedTuple):
    rate: float
    runs: int


def mean_change(pairs: Sequence[Pair]) -> float:
    return fmean(pair.difference for pair in pairs)


def amount_interval(pairs: Sequence[Pair], level: float) -> tuple[float, float] | None:
    """`level` is the chance that it may miss."""
    cells = [cell for pair in pairs for cell in pair]
    if all(len(cell) > 1 for cell in cells):
        parts = [(_variance_of_mean(cell) / len(pairs) ** 2, len(cell) - 1) for cell in cells]
    elif len(pairs) > 1:
        parts = [(_variance_of_mean([pair.difference for pair in pairs]), len(pairs) - 1)]
    else:
        return None
    change = mean_change(pairs)
    variance = sum(part for part, _ in parts)
    if not variance:
        return change, change
    freedom = 1 / sum((part / variance) ** 2 / own for part, own in parts)  # Satterthwaite's
    margin = student_quantile(level, round(freedom, 1)) * math.sqrt(variance)
    return change - margin, change + margin


def pass_interval(pairs: Sequence[Pair], level: float) -> tuple[float, float]:
    """A run's figure is 1 if it passed, and else 0."""
    tasks = Counter(tuple(_Passes(fmean(cell), len(cell)) for cell in pair) for pair in pairs)
    seen = mean_change(pairs)
    z = NormalDist().inv_cdf(1 - level / 2)

    def is_plausible(change: float) -> bool:
        variance = sum(count * _variance_if(change, *task) for task, count in tasks.items()) / len(pairs) ** 2
        return (seen - change) ** 2 <= z**2 * variance

    def limit(outside: float) -> float:
        inside = seen
        for _ in range(_HALVINGS):
            middle = (inside + outside) / 2
            if is_plausible(middle):
                inside = middle
            else:
                outside = middle
        return outside

    return limit(-1), limit(1)


@lru_cache(4096)
def student_quantile(level: float, freedom: float) -> float:
    """The t that chance exceeds so often, either way.

    Written as t = √freedom · tan(a), the angle a has the density cos(a)^(freedom - 1), which is easy to sum.
    """
    step = math.pi / 2 / _ANGLES
    below = list(accumulate((math.cos((n + 0.5) * step) ** (freedom - 1) for n in range(_ANGLES)), initial=0.0))
    wanted = (1 - level) * below[-1]
    n = bisect(below, wanted) - 1
    angle = (n + (wanted - below[n]) / (below[n + 1] - below[n])) * step
    return math.sqrt(freedom) * math.tan(angle)


def _variance_of_mean(values: Sequence[float]) -> float:
    if min(values) == max(values):  # exactly, which rounding would spoil
        return 0
    mean = fmean(values)
    return sum((value - mean) ** 2 for value in values) / (len(values) - 1) / len(values)


def _variance_if(change: float, baseline: _Passes, changed: _Passes) -> float:
    """The variance of one task's difference, at the likeliest two pass rates that are `change` apart."""
    low, high = max(0.0, -change), min(1.0, 1 - change)
    for _ in range(_HALVINGS):
        rate = (low + high) / 2
        if _slope(baseline, rate) + _slope(changed, rate + change) > 0:
            low = rate
        else:
            high = rate
    runs = baseline.runs + changed.runs
    variance = rate * (1 - rate) / baseline.runs + (rate + change) * (1 - rate - change) / changed.runs
    return variance * runs / (runs - 1)


def _slope(seen: _Passes, rate: float) -> float:
    """The slope of the log-likelihood at this pass rate."""
    return seen.runs * (seen.rate - rate) / max(rate * (1 - rate), 1e-12)
