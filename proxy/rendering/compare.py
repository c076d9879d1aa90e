"""A comparison as tables, and as CSV."""

from collections.abc import Callable

from proxy import wording
from proxy.analysis.compare import MEASURES, ComparedRun, Comparison, Group, Measure, Unit
from proxy.rendering.markup import csv_text
from proxy.rendering.shapes import Table, TableRow
from proxy.wording import UNKNOWN, some_of

_WORDING: dict[Unit, Callable[[float | None], str]] = {
    "count": wording.number,
    "share": wording.percent,
    "dollars": wording.dollars,
    "milliseconds": wording.duration,
    "bytes": wording.size,
}
_RUN_FACTS = ("session", "agent", "agent_version", "check_passed", "exit_code")
_SPREAD_PARTS = ("median", "low", "high")


def run_table(comparison: Comparison) -> Table:
    runs = comparison.runs
    rows = [
        TableRow(["agent", *(wording.agent_name(run.agent, run.agent_version) or UNKNOWN for run in runs)]),
        TableRow(["model", *(some_of(run.models, 1) or UNKNOWN for run in runs)]),
        _check_row(runs),
        TableRow(["exit code", *(wording.number(run.exit_code) for run in runs)]),
        *(_measure_row(measure, [_figure(measure, run) for run in runs]) for measure in MEASURES),
    ]
    return Table(["", *(run.session for run in runs)], rows)


def group_table(comparison: Comparison) -> Table:
    groups = comparison.groups
    rows = [
        TableRow(["n", *(str(group.n) for group in groups)]),
        TableRow(["check passed", *map(_passes, groups)]),
        *(_measure_row(measure, [_spread(measure, group) for group in groups]) for measure in MEASURES),
    ]
    return Table(["median (range)", *(group.agent or "unknown" for group in groups)], rows)


def run_csv(comparison: Comparison) -> str:
    """One row for each run, with plain numbers."""
    rows: list[list[object]] = [[*_RUN_FACTS, "models", *map(_column, MEASURES)]]
    for run in comparison.runs:
        facts = [getattr(run, name) for name in _RUN_FACTS]
        rows.append([*facts, " ".join(run.models), *(run.figure(measure.key) for measure in MEASURES)])
    return csv_text(rows)


def group_csv(comparison: Comparison) -> str:
    """One row for each group, with plain numbers."""
    columns = [f"{_column(measure)}_{part}" for measure in MEASURES for part in _SPREAD_PARTS]
    rows: list[list[object]] = [["agent", "n", "checked", "passed", *columns]]
    for group in comparison.groups:
        figures = [getattr(group.figures[measure.key], part, None) for measure in MEASURES for part in _SPREAD_PARTS]
        rows.append([group.agent, group.n, group.checked, group.passed, *figures])
    return csv_text(rows)


def _measure_row(measure: Measure, cells: list[str]) -> TableRow:
    label = f"{measure.label} (est.)" if measure.estimated else measure.label
    return TableRow([label, *cells], minor=measure.estimated)


def _column(measure: Measure) -> str:
    return f"estimated_{measure.key}_tokens" if measure.estimated else measure.key


def _check_row(runs: list[ComparedRun]) -> TableRow:
    verdicts = {None: UNKNOWN, True: "passed", False: "FAILED"}
    row = TableRow(["check", *(verdicts[run.check_passed] for run in runs)])
    for column, run in enumerate(runs, 1):
        if run.check_passed is not None:
            row.tones[column] = "good" if run.check_passed else "bad"
    return row


def _passes(group: Group) -> str:
    return f"{group.passed} of {group.checked}" if group.checked else UNKNOWN


def _figure(measure: Measure, run: ComparedRun) -> str:
    return _WORDING[measure.unit](run.figure(measure.key))


def _spread(measure: Measure, group: Group) -> str:
    spread = group.figures[measure.key]
    if not spread:
        return UNKNOWN
    text, low, high = map(_WORDING[measure.unit], (spread.median, spread.low, spread.high))
    if low != high:
        text += f" ({low} to {high})"
    if spread.n != group.n:
        text += f", n={spread.n}"
    return text
