"""The runs of a study, and the figures of any group of them."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from statistics import fmean
from typing import Literal, NamedTuple, TypeVar

from proxy.agents import AGENTS
from proxy.base.records import Evidence
from proxy.base.variant import BASELINE
from proxy.reports.analysis.compare import MEASURES, ComparedRun, Measure, Spread, group_of
from proxy.reports.analysis.session.cost import Caveat
from proxy.reports.analysis.study.inference import wilson_interval
from proxy.reports.analysis.timeline.contents import CATEGORIES, Category
from proxy.store.studies import SCORED, UNSCORED, Flag, State, Trial

MEASURE = {measure.key: measure for measure in MEASURES}

_Key = TypeVar("_Key")
_Run = TypeVar("_Run")


class Contender(NamedTuple):
    """What one column of the report is about."""

    model: str  # empty for the agent's own choice
    agent: str
    variant: str  # empty for the unchanged agent

    @classmethod
    def of(cls, trial: Trial) -> "Contender":
        return cls(trial.model, trial.agent, trial.variant)

    @property
    def baseline(self) -> "Contender":
        return self._replace(variant="")


@dataclass
class StudyRun:
    trial: Trial
    measured: ComparedRun | None  # None if it has no session yet, or that has been pruned
    evidence: Evidence | None = None
    check_passed: bool | None = None  # the check's own word, which the verdict may overrule
    applied: list[str] | None = None  # the kinds of evidence that its variant reached the model, if that was sought
    edits: list[str] = field(default_factory=list)  # the labels of those of its variant that matched

    @property
    def variant(self) -> str:
        return self.trial.variant or BASELINE

    @property
    def is_scored(self) -> bool:
        return self.trial.state in SCORED

    @property
    def passed(self) -> bool:
        return self.trial.state == "passed"

    @property
    def version(self) -> str | None:
        """What an agent that we do not know tells of itself may be only its HTTP library's."""
        measured = self.measured
        if measured and measured.agent in AGENTS and measured.agent_version:
            return measured.agent_version
        return self.trial.version

    def figure(self, measure: Measure) -> float | None:
        """A run that made no model call has none: its zeros would flatter."""
        return self.measured.figure(measure) if self.measured and self.measured.model_calls else None


@dataclass
class Cell:
    """One agent, model and variant: on one task, or on all of them."""

    task: str | None
    agent: str
    model: str | None
    variant: str
    runs: int  # those that were scored
    passed: int
    interval: tuple[float, float] | None
    failures: dict[State, int]
    flags: dict[Flag, int]  # the scored runs that have each
    spoiled: int  # unscored runs; the JSON has this name
    pending: int
    figures: dict[str, Spread | None]
    tokens_per_pass: float | None
    cost_per_pass: float | None
    cost_caveats: list[Caveat]
    breakdown: dict[Category, int] | None  # the input tokens of a mean run, estimated
    versions: list[str]
    install_bytes: int | None

    @property
    def mean_input_tokens(self) -> int:
        return sum((self.breakdown or {}).values())


def grouped(runs: Iterable[_Run], key: Callable[[_Run], _Key]) -> defaultdict[_Key, list[_Run]]:
    groups = defaultdict(list)
    for run in runs:
        groups[key(run)].append(run)
    return groups


def cell_of(task: str | None, who: Contender, runs: list[StudyRun]) -> Cell:
    scored = [run for run in runs if run.is_scored]
    measured = [run.measured for run in scored if run.measured]
    passed = sum(run.passed for run in scored)
    group = group_of({}, measured)
    versions = {run.version for run in scored}
    return Cell(
        task=task,
        agent=who.agent,
        model=who.model or None,
        variant=who.variant or BASELINE,
        runs=len(scored),
        passed=passed,
        interval=wilson_interval(passed, len(scored)),
        failures=dict(Counter(run.trial.state for run in scored if not run.passed)),
        flags=dict(Counter(flag for run in scored for flag in run.trial.flags)),
        spoiled=sum(run.trial.state in UNSCORED for run in runs),
        pending=sum(run.trial.state in ("waiting", "running") for run in runs),
        figures=group.figures,
        tokens_per_pass=_per_pass(scored, MEASURE["total_tokens"]),
        cost_per_pass=_per_pass(scored, MEASURE["cost"]),
        cost_caveats=group.cost_caveats,
        breakdown=_mean_breakdown(measured),
        versions=sorted(filter(None, versions)),
        install_bytes=max(filter(None, (run.trial.install_bytes for run in scored)), default=None),
    )


def spending_measure(runs: list[StudyRun]) -> Literal["cost", "total_tokens"]:
    """Cost where every run's is known, and else tokens."""
    costs = [run.figure(MEASURE["cost"]) for run in runs if run.figure(MEASURE["total_tokens"])]
    return "cost" if costs and all(costs) else "total_tokens"


def _per_pass(scored: list[StudyRun], measure: Measure) -> float | None:
    """What all the runs spent, the failed ones too, for each that passed. None if any run's is unknown."""
    passed = sum(run.passed for run in scored)
    spent = [run.figure(measure) for run in scored if not _failed_for_free(run)]
    if not passed or None in spent:
        return None
    return round(sum(filter(None, spent)) / passed, 8)


def _failed_for_free(run: StudyRun) -> bool:
    """Whether a failed run spent nothing: it died before its first call, or every call was refused."""
    measured = run.measured
    if run.passed or measured is None:
        return False
    return measured.total_tokens is None and not measured.incomplete_calls


def _mean_breakdown(measured: list[ComparedRun]) -> dict[Category, int] | None:
    known = [run.breakdown for run in measured if run.parts]
    return {name: round(fmean(each[name] for each in known)) for name in CATEGORIES} if known else None
