"""The two agents of a model that are furthest apart, and whether chance could have put them there."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal

from proxy.reports.analysis.study.cells import MEASURE, StudyRun
from proxy.reports.analysis.study.inference import LEVEL, Samples, chance_of_gap, means
from proxy.reports.analysis.timeline.contents import CATEGORIES

Subject = Literal["cost", "total_tokens", "pass_rate"]
_Figure = Callable[[StudyRun], float | None]
_EXPLAINING = ("total_tokens", "input_tokens", "output_tokens", "model_calls", "cache_hit_rate", *CATEGORIES)


@dataclass
class Side:
    agent: str
    mean: float
    tied_with: list[str]
    means: dict[str, float]  # of the measures that explain spending, over the same runs


@dataclass
class Contrast:
    subject: Subject
    model: str | None
    high: Side
    low: Side
    tasks: int  # those on which every agent has the figure; the rest are left out
    p_value: float
    within_noise: bool


def contrasts(model: str, runs: list[StudyRun]) -> list[Contrast]:
    """In spending, by cost where every run's is known and else by tokens; and in passes."""
    scored = [run for run in runs if run.is_scored]
    costs = [_measure("cost", run) for run in scored if _measure("total_tokens", run)]
    spending: Subject = "cost" if costs and all(costs) else "total_tokens"
    found = [
        _contrast(spending, model, scored, partial(_measure, spending)),
        _contrast("pass_rate", model, scored, lambda run: float(run.passed)),
    ]
    return [contrast for contrast in found if contrast]


def _measure(key: str, run: StudyRun) -> float | None:
    return run.figure(MEASURE[key])


def _contrast(subject: Subject, model: str, runs: list[StudyRun], figure: _Figure) -> Contrast | None:
    by_task: dict[str, dict[str, list[StudyRun]]] = {}
    for run in runs:
        if figure(run) is not None:
            by_task.setdefault(run.trial.task, {}).setdefault(run.trial.agent, []).append(run)
    agents = sorted({agent for task in by_task.values() for agent in task})
    shared = [task for task in by_task.values() if len(task) == len(agents)]
    if len(agents) < 2 or not shared:
        return None

    def samples(of: _Figure, among: list[str]) -> Samples:
        return [[[of(run) or 0 for run in task[agent]] for agent in among] for task in shared]

    def side(agent: str) -> Side:
        own = [run for task in shared for run in task[agent]]
        known = [key for key in _EXPLAINING if all(_measure(key, run) is not None for run in own)]
        explaining = {key: means(samples(partial(_measure, key), [agent]))[0] for key in known}
        tied = [other for other in agents if other != agent and math.isclose(mean_of[other], mean_of[agent])]
        return Side(agent, mean_of[agent], tied, explaining)

    mean_of = dict(zip(agents, means(samples(figure, agents)), strict=True))
    low = min(agents, key=mean_of.__getitem__)
    high = max(agents, key=mean_of.__getitem__)
    p_value = round(chance_of_gap(samples(figure, agents)), 4)
    return Contrast(subject, model or None, side(high), side(low), len(shared), p_value, p_value > LEVEL)
