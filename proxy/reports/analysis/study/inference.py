"""How far a few runs can be trusted."""

import math
import random
from collections.abc import Sequence
from itertools import islice
from statistics import NormalDist, fmean

LEVEL = 0.05
_Z = NormalDist().inv_cdf(1 - LEVEL / 2)
_SHUFFLES, _FEWEST_SHUFFLES = 4000, 1100  # the fewest can still show p < 0.001
_MOST_DEALT = 400_000  # runs in all the shuffles, so that a large study gets fewer
_PLAINLY_CHANCE = 0.1  # once this share of them has given as wide a gap, more cannot change the answer

Samples = Sequence[Sequence[Sequence[float]]]  # by task, then by agent: the figure of each run


def wilson_interval(passed: int, runs: int) -> tuple[float, float] | None:
    """The 95% interval of a pass rate. Unlike the usual one, it is not a point when every run passed."""
    if not runs:
        return None
    centre = passed + _Z**2 / 2
    margin = _Z * math.sqrt(passed * (runs - passed) / runs + _Z**2 / 4)
    return round(abs(centre - margin) / (runs + _Z**2), 4), round((centre + margin) / (runs + _Z**2), 4)


def means(samples: Samples) -> list[float]:
    """Each agent's mean. Every task weighs the same, however many of its runs have been made."""
    return [fmean(map(fmean, by_task)) for by_task in zip(*samples, strict=True)]


def chance_of_gap(samples: Samples) -> float:
    """How often the highest and the lowest mean would be this far apart if the agents were all alike.

    A permutation test: within each task, the runs are shuffled among the agents. It assumes no distribution, and taking
    the extremes of each shuffle allows for our having picked the extremes.
    """
    seen = _gap(means(samples)) * (1 - 1e-9)  # a tie must count, whatever the order of the additions
    generator = random.Random(0)  # a report reads the same each time
    tasks = [([figure for runs in task for figure in runs], list(map(len, task))) for task in samples]
    most = max(min(_SHUFFLES, _MOST_DEALT // sum(len(pile) for pile, _ in tasks)), _FEWEST_SHUFFLES)
    as_wide = 0
    for shuffles in range(1, most + 1):
        dealt = [_dealt_means(pile, hands, generator) for pile, hands in tasks]
        as_wide += _gap([sum(by_task) / len(tasks) for by_task in zip(*dealt, strict=True)]) >= seen
        if as_wide >= _PLAINLY_CHANCE * most:
            return as_wide / shuffles
    return (as_wide + 1) / (most + 1)


def _gap(each: list[float]) -> float:
    return max(each) - min(each)


def _dealt_means(pile: list[float], hands: list[int], generator: random.Random) -> list[float]:
    draw = generator.random
    shuffled = iter(sorted(pile, key=lambda _: draw()))  # faster than `shuffle`
    return [sum(islice(shuffled, runs)) / runs for runs in hands]
