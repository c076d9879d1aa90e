"""A study's tables. Those of figures have a column for every agent, model and variant."""

from collections.abc import Callable

from proxy.base import wording
from proxy.base.wording import UNKNOWN
from proxy.reports.analysis.compare import Measure, Unit
from proxy.reports.analysis.session.breakdown import LABELS
from proxy.reports.analysis.session.cost import Cost
from proxy.reports.analysis.study.cells import MEASURE, Cell, StudyRun
from proxy.reports.analysis.study.report import StudyReport, StudySummary
from proxy.reports.analysis.timeline.contents import Category
from proxy.reports.rendering import costs
from proxy.reports.rendering.compare import UNIT_WORDING
from proxy.reports.rendering.phrases import VERDICTS
from proxy.reports.rendering.shapes import Figure, Table, TableRow
from proxy.reports.rendering.study.words import contender_name, flags, run_name

_OF_A_TASK = ("total_tokens", "model_calls", "cost", "wall_ms", "peak_memory_bytes")
_OF_ALL_TASKS = (
    *("total_tokens", "input_tokens", "cached_tokens", "output_tokens", "model_calls", "tool_calls"),
    *("cost", "wall_ms", "peak_memory_bytes", "plan_calls", "subagents", "repairs"),
)
_WORDING: dict[Unit, Callable[[float | None], str]] = {
    **UNIT_WORDING,
    "count": lambda value: f"{value:g}" if value is not None and value < 100 else wording.number(value),
}


def total_table(report: StudyReport) -> Table:
    def row(label: str, text: Callable[[Cell], str]) -> TableRow:
        return TableRow.of_figures(label, [Figure(text(cell)) for cell in report.totals])

    rows = [
        _pass_row("passed", report.totals),
        row("tokens for each pass", lambda cell: wording.number(cell.tokens_per_pass)),
        row(_priced(report, "cost for each pass"), lambda cell: marked_cost(cell, cell.cost_per_pass)),
        *(_measure_row(report, MEASURE[key], report.totals) for key in _OF_ALL_TASKS),
        row("install size", lambda cell: wording.size(cell.install_bytes)),
    ]
    return _by_agent(report, "all tasks", rows)


def task_table(report: StudyReport) -> Table:
    rows = []
    for task in report.tasks:
        cells = [cell for cell in report.cells if cell.task == task]
        known = [key for key in _OF_A_TASK if any(cell.figures[key] for cell in cells)]
        rows.append(_pass_row(task, cells))
        rows += [_measure_row(report, MEASURE[key], cells, minor=True) for key in known]
    return _by_agent(report, "task", rows)


def breakdown_table(report: StudyReport) -> Table:
    def part(cell: Cell, name: Category) -> Figure:
        if not (cell.breakdown and cell.mean_input_tokens):
            return Figure()
        tokens = cell.breakdown[name]
        return Figure(f"{wording.number(tokens)} ({wording.percent(tokens / cell.mean_input_tokens)})")

    rows = [TableRow.of_figures(label, [part(cell, name) for cell in report.totals]) for name, label in LABELS.items()]
    return _by_agent(report, "input tokens of a mean run", rows)


def trouble_table(report: StudyReport) -> Table:
    """The runs that did not pass."""
    rows = [_run_row(report, run, run.trial.reason) for run in report.runs if not run.passed]
    return Table(["run", "session", "result", "why"], rows, figures=range(0))


def flag_table(report: StudyReport) -> Table:
    rows = [_run_row(report, run, ", ".join(flags(run))) for run in report.runs if run.trial.flags]
    return Table(["flagged run", "session", "result", "flags"], rows, figures=range(0))


def digest_table(report: StudyReport) -> Table:
    """An agent that shimtap knows has no command of its own, and is known by its version."""
    conditions = report.conditions
    kinds = {"task": conditions.tasks, "agent": conditions.agents, "variant": conditions.variants}
    rows = [TableRow([kind, *each]) for kind, digests in kinds.items() for each in digests.items() if each[1]]
    return Table(["kind", "name", "digest"], rows, figures=range(0))


def study_list(studies: list[StudySummary]) -> Table:
    def row(study: StudySummary) -> TableRow:
        who = [wording.some_of(names) or UNKNOWN for names in (study.agents, study.models, study.variants)]
        counts = [f"{study.tasks:,}", f"{study.runs:,} of {study.wanted:,}", f"{study.passed:,}"]
        return TableRow([study.name, wording.local_time(study.started_at), *who, *counts])

    headings = ["study", "begun", "agents", "models", "variants", "tasks", "runs made", "passed"]
    return Table(headings, [row(study) for study in studies], figures=range(5, 8))


def passes(cell: Cell) -> str:
    return f"{cell.passed} of {cell.runs}" if cell.runs else UNKNOWN


def interval(cell: Cell) -> str:
    return f"{cell.interval[0]:.0%} to {cell.interval[1]:.0%}" if cell.interval else ""


def marked_cost(cell: Cell, dollars: float | None) -> str:
    return UNKNOWN if dollars is None else costs.marked(Cost(dollars, cell.cost_caveats))


def run_figures(run: StudyRun) -> str:
    measured = run.measured
    if measured is None:
        return "no session"
    tokens = [f"{wording.number(measured.total_tokens)} tokens"] if measured.total_tokens else []
    return ", ".join([wording.counted(measured.model_calls, "call"), *tokens, wording.duration(measured.wall_ms)])


def _run_row(report: StudyReport, run: StudyRun, remark: str) -> TableRow:
    return TableRow([run_name(report, run), run.trial.session or UNKNOWN, VERDICTS[run.trial.state], remark])


def _by_agent(report: StudyReport, corner: str, rows: list[TableRow]) -> Table:
    return Table.of_figures([corner, *(contender_name(report, cell) for cell in report.totals)], rows)


def _pass_row(label: str, cells: list[Cell]) -> TableRow:
    def figure(cell: Cell) -> Figure:
        if not cell.runs:
            return Figure()
        return Figure(passes(cell), interval(cell), "good" if cell.passed == cell.runs else "bad")

    return TableRow.of_figures(label, [figure(cell) for cell in cells])


def _measure_row(report: StudyReport, measure: Measure, cells: list[Cell], *, minor: bool = False) -> TableRow:
    label = _priced(report, measure.label) if measure.unit == "dollars" else measure.label
    return TableRow.of_figures(label, [_spread(measure, cell) for cell in cells], minor)


def _priced(report: StudyReport, label: str) -> str:
    return f"{label} as {report.priced_as}" if report.priced_as else label


def _spread(measure: Measure, cell: Cell) -> Figure:
    spread = cell.figures[measure.key]
    if spread is None:
        return Figure()
    text, low, high = map(_WORDING[measure.unit], (spread.median, spread.low, spread.high))
    if measure.unit == "dollars":
        text = marked_cost(cell, spread.median)
    notes = [f"{low} to {high}"] if low != high else []
    if spread.n != cell.runs:
        notes.append(f"n={spread.n}")
    return Figure(text, ", ".join(notes))
