"""How a replay went, and whether that fails the run."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import get_args

from proxy.base.settings import Settings
from proxy.base.settings.replay import DriftKind
from proxy.replay.drift import Difference


@dataclass(frozen=True, slots=True)
class ReplayReport:
    """What was played, what was not, and what differed from the recording."""

    is_of_script: bool
    recorded: int
    played: int
    live: int
    unused: list[int]
    misses: list[str]
    drift: list[Difference]


def criteria_of(settings: Settings) -> set[str]:
    """What fails a run, besides a miss."""
    criteria = set(settings.fail_on)
    if settings.strict:
        criteria |= {*get_args(DriftKind), "unused"}
    return criteria


def failed_on(criteria: Collection[str], report: ReplayReport | None, check_passed: bool | None) -> list[str]:
    """Which of these criteria are met, after "miss" if there was one."""
    met: list[str] = []
    if report and report.misses:
        met.append("miss")
    if report:
        met += [kind for kind in get_args(DriftKind) if drift_of(kind, report)]
    if report and report.unused:
        met.append("unused")
    if check_passed is False:
        met.append("check")
    return [name for name in met if name == "miss" or name in criteria]


def drift_of(kind: str, report: ReplayReport) -> list[Difference]:
    return [difference for difference in report.drift if difference.place.kind == kind]
