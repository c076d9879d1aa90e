"""What each variant did to an agent, against that agent's baseline on the same model."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from statistics import fmean

from proxy.base.variant_outline import Outline
from proxy.reports.analysis.compare import MEASURES
from proxy.reports.analysis.study.applied import looked_for
from proxy.reports.analysis.study.cells import Contender, StudyRun, spending_measure
from proxy.reports.analysis.study.inference import LEVEL
from proxy.reports.analysis.study.intervals import Pair, amount_interval, mean_change, pass_interval

PASSES = "passes"

_Interval = Callable[[list[Pair], float], tuple[float, float] | None]


@dataclass
class Change:
    """A variant's change of one measure, in the measure's own unit. Passes are a share of the runs."""

    change: float | None = None
    low: float | None = None
    high: float | None = None
    baseline: float | None = None  # the mean that changed
    tasks: int = 0  # those on which both sides have the figure

    @property
    def is_beyond_noise(self) -> bool:
        return self.low is not None and self.high is not None and not self.low <= 0 <= self.high


@dataclass
class Effect:
    agent: str
    model: str | None
    variant: str
    runs: int  # those that were scored
    applied: int  # those of them in which the change is seen to have reached the model
    pruned: int  # runs of either side that can no longer be looked into
    looked_for: list[str]
    evidence: dict[str, int]  # the runs that hold each kind
    unmatched: list[str]  # the labels of the edits that no run has
    confidence: float  # of each interval, so that those of all the study's effects hold together
    spending: str  # the measure that says best what a run spent
    changes: dict[str, Change]  # in passes and in each measure; all unknown if it never applied


def effects(runs: dict[Contender, list[StudyRun]], outlines: dict[str, Outline]) -> list[Effect]:
    """Each variant's effect. All scored runs count, since those in which it applied are no fair sample."""
    changed = {contender: own for contender, own in runs.items() if contender.variant}
    tested = sum(any(run.applied for run in own) for own in changed.values())
    level = LEVEL / max(tested, 1)  # Bonferroni's correction
    return [
        _effect(contender, own, runs.get(contender.baseline, []), outlines.get(contender.variant, Outline()), level)
        for contender, own in changed.items()
    ]


def _effect(who: Contender, runs: list[StudyRun], baseline: list[StudyRun], outline: Outline, level: float) -> Effect:
    applied = sum(bool(run.applied) for run in runs)

    def change(figure: Callable[[StudyRun], float | None], interval: _Interval) -> Change:
        before, after = _by_task(baseline, figure), _by_task(runs, figure)
        pairs = [Pair(before[task], after[task]) for task in after if task in before]
        if not (applied and pairs):
            return Change()
        low, high = interval(pairs, level) or (None, None)
        mean = fmean(fmean(pair.baseline) for pair in pairs)
        return Change(_rounded(mean_change(pairs)), _rounded(low), _rounded(high), _rounded(mean), len(pairs))

    amounts = {each.key: change(partial(StudyRun.figure, measure=each), amount_interval) for each in MEASURES}
    return Effect(
        agent=who.agent,
        model=who.model or None,
        variant=who.variant,
        runs=len(runs),
        applied=applied,
        pruned=sum(run.measured is None for run in (*runs, *baseline)),
        looked_for=looked_for(outline),
        evidence=dict(Counter(kind for run in runs for kind in run.applied or ())),
        unmatched=[label for label in outline.edits if not any(label in run.edits for run in runs)],
        confidence=round(1 - level, 6),
        spending=spending_measure([*runs, *baseline]),
        changes={PASSES: change(lambda run: float(run.passed), pass_interval), **amounts},
    )


def _by_task(runs: list[StudyRun], figure: Callable[[StudyRun], float | None]) -> dict[str, list[float]]:
    found = defaultdict(list)
    for run in runs:
        if (value := figure(run)) is not None:
            found[run.trial.task].append(value)
    return found


def _rounded(value: float | None) -> float | None:
    """Round, so that the error of floating point is never taken for a change."""
    if value is None:
        return None
    return round(value, 10) or 0.0  # not -0.0
