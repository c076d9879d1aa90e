"""The two agents of a model that are furthest apart, and whether chance could have put them there."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal

from proxy.reports.analysis.compare import EXPLAINING
from proxy.reports.analysis.study.cells import MEASURE, StudyRun, spending_measure
from proxy.reports.analysis.study.inference import LEVEL, Samples, chance_of_gap, means

Subject = Literal["cost", "total_tokens", "pass_rate"]
_Figure = Callable[[StudyRun], float | None]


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
    unknown: list[str]  # agents with no figure, or with runs that were pruned. Any of them may be the true extreme.


def contrasts(model: str, runs: list[StudyRun]) -> list[Contrast]:
    """The gaps in spending and in passes between the unchanged agents."""
    scored = [run for run in runs if run.is_scored and not run.trial.variant]
    spending = spending_measure(scored)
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
        known = [each for each in EXPLAINING if all(run.figure(each) is not None for run in own)]
        explaining = {each.key: means(samples(partial(StudyRun.figure, measure=each), [agent]))[0] for each in known}
        tied = [other for other in agents if other != agent and math.isclose(mean_of[other], mean_of[agent])]
        return Side(agent, mean_of[agent], tied, explaining)

    mean_of = dict(zip(agents, means(samples(figure, agents)), strict=True))
    low = min(agents, key=mean_of.__getitem__)
    high = max(agents, key=mean_of.__getitem__)
    p_value = round(chance_of_gap(samples(figure, agents)), 4)
    lacking = [run for run in runs if figure(run) is None]
    unknown = sorted({run.trial.agent for run in lacking if run.measured is None or run.trial.agent not in agents})
    return Contrast(subject, model or None, side(high), side(low), len(shared), p_value, p_value > LEVEL, unknown)
