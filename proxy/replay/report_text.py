"""A replay's report in words: what failed comes first, and each other kind of drift takes a line."""

import textwrap
from typing import get_args

from proxy.base.settings import Settings
from proxy.base.settings.replay import DriftKind
from proxy.base.terminal import WHOLE_LINE, one_line, printable
from proxy.base.wording import counted
from proxy.replay.drift import Difference
from proxy.replay.report import ReplayReport, criteria_of, drift_of

_DIFFS_SHOWN = 4  # of each kind
_PLACES_NAMED = 3
_UNUSED_NAMED = 20
_REASONS = {
    "miss": "a request had no reply",
    "results": "a tool result changed",
    "context": "the context changed",
    "prompt": "the prompt changed",
    "tools": "the tools changed",
    "unused": "replies were left unused",
    "check": "the check failed",
}


def report_lines(
    settings: Settings, report: ReplayReport | None, failed: list[str], *, has_flags: bool = False
) -> list[str]:
    """`failed` is what `failed_on` gave. A setting is named by its flag, or else as pytest's marker takes it."""
    strict, diffs = ("--strict", "--diffs") if has_flags else ("strict=True", "diffs=True in the marker")
    lines = [_verdict(settings, report, failed, strict)] if failed else []
    if report is None:
        return lines
    lines += [f"miss: {one_line(miss, WHOLE_LINE)}" for miss in report.misses]

    detailed = set(failed)
    if settings.diffs:
        detailed |= {*get_args(DriftKind)}
    elif not criteria_of(settings):  # nobody has said what matters, and a changed result is what usually does
        detailed.add("results")
    sections = {kind: _drift_lines(kind, report, settings, in_detail=kind in detailed) for kind in get_args(DriftKind)}
    sections["unused"] = _unused_lines(report)
    for name in sorted(sections, key=lambda name: name not in failed):
        lines += sections[name]
    return [*lines, _totals(report, settings, diffs)]


def _verdict(settings: Settings, report: ReplayReport | None, failed: list[str], strict: str) -> str:
    what = "replay" if report else "run"
    would_fail_anyway = any(name in ("miss", *settings.fail_on) for name in failed)
    because = "" if would_fail_anyway else f" because of {strict}"
    return f"the {what} failed{because}: {', '.join(_REASONS[name] for name in failed)}"


def _drift_lines(kind: str, report: ReplayReport, settings: Settings, *, in_detail: bool) -> list[str]:
    differences = drift_of(kind, report)
    shown = []
    if in_detail:
        shown = differences if settings.diffs else differences[:_DIFFS_SHOWN]
    lines = []
    for difference in shown:
        diff = "\n".join(difference.diff) if settings.diffs else difference.short_diff
        lines.append(f"drift at call {difference.call}: {one_line(difference.place.label)}")
        lines.append(textwrap.indent(printable(diff), "  "))
    if rest := differences[len(shown) :]:
        more = "more " if shown else ""
        lines.append(f"{more}drift in {kind}, from call {rest[0].call}: {_places(rest)}")
    return lines


def _places(differences: list[Difference]) -> str:
    labels = list(dict.fromkeys(difference.place.label for difference in differences))
    return one_line(_first_of(labels, _PLACES_NAMED), 300)


def _unused_lines(report: ReplayReport) -> list[str]:
    if not report.unused:
        return []
    return [f"unused {_replies(report)}: {_first_of(list(map(str, report.unused)), _UNUSED_NAMED)}"]


def _totals(report: ReplayReport, settings: Settings, diffs: str) -> str:
    facts = [f"{report.played} of {report.recorded} {_replies(report)}"]
    if report.live:
        facts.append(f"{report.live} live")
    if report.drift:
        hint = "" if settings.diffs else f" ({diffs} shows all of it)"
        facts.append(f"drift in {counted(len(report.drift), 'place')}{hint}")
    elif not report.is_of_script:
        facts.append("no drift")
    return f"replay: {', '.join(facts)}"


def _replies(report: ReplayReport) -> str:
    return "turns of the script" if report.is_of_script else "recorded calls"


def _first_of(items: list[str], most: int) -> str:
    named = ", ".join(items[:most])
    return f"{named} and {len(items) - most} more" if len(items) > most else named
