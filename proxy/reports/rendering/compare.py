"""A comparison as tables, and as CSV."""

from collections.abc import Callable, Mapping
from itertools import starmap

from proxy.base import wording
from proxy.base.wording import UNKNOWN, some_of
from proxy.reports.analysis.compare import MEASURES, ComparedRun, Comparison, Group, Measure, Unit
from proxy.reports.analysis.session.cost import Cost
from proxy.reports.rendering import costs
from proxy.reports.rendering.markup import csv_text
from proxy.reports.rendering.phrases import VERDICTS
from proxy.reports.rendering.shapes import Figure, Table, TableRow

UNIT_WORDING: dict[Unit, Callable[[float | None], str]] = {
    "count": wording.number,
    "share": wording.percent,
    "dollars": wording.dollars,
    "milliseconds": wording.duration,
    "bytes": wording.size,
}
_SPREAD_PARTS = ("median", "low", "high")

_Cells = dict[str, object]  # a row of a CSV file, by heading


def run_table(comparison: Comparison) -> Table:
    runs = comparison.runs
    rows = [
        TableRow(["agent", *(wording.agent_name(run.agent, run.agent_version) or UNKNOWN for run in runs)]),
        TableRow(["model", *(some_of(run.models, 1) or UNKNOWN for run in runs)]),
        *_unless_blank(TableRow(["variant", *(run.variant or UNKNOWN for run in runs)])),
        _check_row(runs),
        *_unless_blank(TableRow(["verdict", *(VERDICTS.get(run.verdict or "", UNKNOWN) for run in runs)])),
        TableRow(["exit code", *map(_exit_code, runs)]),
    ]
    rows += [_measure_row(comparison, measure, [_figure(measure, run) for run in runs]) for measure in MEASURES]
    return Table.of_figures(["", *(run.session for run in runs)], rows)


def group_table(comparison: Comparison) -> Table:
    groups = comparison.groups
    rows = [TableRow(["n", *(str(group.n) for group in groups)]), TableRow(["check passed", *map(_passes, groups)])]
    rows += [_measure_row(comparison, measure, [_spread(measure, group) for group in groups]) for measure in MEASURES]
    return Table.of_figures(["median (range)", *map(_group_name, groups)], rows)


def cost_notes(comparison: Comparison) -> list[str]:
    """What the marks beside the costs mean."""
    return costs.legend([run.pricing for run in comparison.runs])


def run_csv(comparison: Comparison) -> str:
    """One row for each run, with plain numbers."""
    tags = sorted({name for run in comparison.runs for name in run.tags})
    return _csv([_run_cells(run, comparison.priced_as, tags) for run in comparison.runs])


def group_csv(comparison: Comparison) -> str:
    """One row for each group, with plain numbers."""
    tags = [name for name in comparison.by if name != "agent"]
    return _csv([_group_cells(group, comparison.priced_as) | _tag_cells(tags, group.by) for group in comparison.groups])


def _csv(rows: list[_Cells]) -> str:
    return csv_text([rows[0].keys(), *(row.values() for row in rows)]) if rows else ""


def _run_cells(run: ComparedRun, priced_as: str | None, tags: list[str]) -> _Cells:
    """A new column goes last, since scripts also find columns by their position."""
    return {
        "session": run.session,
        "agent": run.agent,
        "agent_version": run.agent_version,
        "check_passed": run.passed,
        "exit_code": run.exit_code,
        "models": " ".join(run.models),
        **{measure.column: run.figure(measure) for measure in MEASURES},
        "priced_as": priced_as,
        "cost_caveats": " ".join(run.pricing.caveats),
        "timed_out": run.timed_out,
        "login": run.login,
        **_tag_cells(tags, run.tags),
        "verdict": run.verdict,
        "variant": run.variant,
    }


def _group_cells(group: Group, priced_as: str | None) -> _Cells:
    spreads = {measure.column: group.figures[measure.key] for measure in MEASURES}
    return {
        "agent": group.by.get("agent", group.agent),
        "n": group.n,
        "checked": group.checked,
        "passed": group.passed,
        **{f"{name}_{part}": getattr(spread, part, None) for name, spread in spreads.items() for part in _SPREAD_PARTS},
        "priced_as": priced_as,
        "cost_caveats": " ".join(group.cost_caveats),
    }


def _tag_cells(names: list[str], values: Mapping[str, str | None]) -> _Cells:
    return {f"tag_{name}": values.get(name) for name in names}


def _measure_row(comparison: Comparison, measure: Measure, cells: list[str]) -> TableRow:
    label = measure.label
    if measure.estimated:
        label += " (est.)"
    if measure.unit == "dollars" and comparison.priced_as:
        label += f" as {comparison.priced_as}"
    return TableRow([label, *cells], minor=measure.estimated)


def _group_name(group: Group) -> str:
    def part(name: str, value: str | None) -> str:
        if name == "agent":
            return value or "unknown"
        return f"no {name}" if value is None else f"{name}={value}"

    return ", ".join(starmap(part, group.by.items()))


def _check_row(runs: list[ComparedRun]) -> TableRow:
    verdicts = {None: Figure(), True: Figure("passed", tone="good"), False: Figure("FAILED", tone="bad")}
    return TableRow.of_figures("check", [verdicts[run.passed] for run in runs])


def _unless_blank(row: TableRow) -> list[TableRow]:
    return [] if row.is_blank else [row]


def _exit_code(run: ComparedRun) -> str:
    return "timed out" if run.timed_out else wording.number(run.exit_code)


def _passes(group: Group) -> str:
    return f"{group.passed} of {group.checked}" if group.checked else UNKNOWN


def _figure(measure: Measure, run: ComparedRun) -> str:
    if measure.unit == "dollars":
        return costs.marked(run.pricing)
    return UNIT_WORDING[measure.unit](run.figure(measure))


def _spread(measure: Measure, group: Group) -> str:
    spread = group.figures[measure.key]
    if not spread:
        return UNKNOWN
    text, low, high = map(UNIT_WORDING[measure.unit], (spread.median, spread.low, spread.high))
    if measure.unit == "dollars":
        text = costs.marked(Cost(spread.median, group.cost_caveats))
    if low != high:
        text += f" ({low} to {high})"
    if spread.n != group.n:
        text += f", n={spread.n}"
    return text
