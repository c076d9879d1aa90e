"""How far a few runs can be trusted."""

import math
import random
from collections.abc import Sequence
from statistics import NormalDist, fmean

LEVEL = 0.05
_Z = NormalDist().inv_cdf(1 - LEVEL / 2)
_SHUFFLES = 4000
_PLAINLY_CHANCE = 400  # once so many shuffles have given as wide a gap, more cannot change the answer

Samples = Sequence[Sequence[Sequence[float]]]  # by task, then by agent: the figure of each run


def wilson_interval(passed: int, runs: int) -> tuple[float, float] | None:
    """The 95% interval of a pass rate. Unlike the usual one, it is not a point when every run passed."""
    if not runs:
        return None
    centre = passed + _Z**2 / 2
    margin = _Z * math.sqrt(passed * (runs - passed) / runs + _Z**2 / 4)
    return round(abs(centre - margin) / (runs + _Z**2), 4), round((centre + margin) / (runs + _Z**2), 4)


def means(samples: Samples) -> list[float]:
    """Of each agent. Every task weighs the same, however many of its runs have been made."""
    return [fmean(map(fmean, by_task)) for by_task in zip(*samples, strict=True)]


def chance_of_gap(samples: Samples) -> float:
    """How often the highest and the lowest mean would be this far apart if the agents were all alike.

    A permutation test: within each task, the runs are shuffled among the agents. It assumes no distribution, and taking
    the extremes of each shuffle allows for our having picked the extremes.
    """
    seen = _gap(samples) * (1 - 1e-9)  # a tie must count, whatever the order of the additions
    generator = random.Random(0)  # a report reads the same each time
    as_wide = 0
    for shuffles in range(1, _SHUFFLES + 1):
        as_wide += _gap([_shuffled(task, generator) for task in samples]) >= seen
        if as_wide == _PLAINLY_CHANCE:
            return as_wide / shuffles
    return (as_wide + 1) / (_SHUFFLES + 1)


def _gap(samples: Samples) -> float:
    each = means(samples)
    return max(each) - min(each)


def _shuffled(task: Sequence[Sequence[float]], generator: random.Random) -> list[list[float]]:
    pile = [figure for runs in task for figure in runs]
    generator.shuffle(pile)
    return [[pile.pop() for _ in runs] for runs in task]
