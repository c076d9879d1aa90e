"""A comparison as rows of text, and as CSV and Markdown."""

import csv
import io

from proxy.analysis.compare import MEASURES, Comparison, Measure, Spread
from proxy.analysis.markup import csv_cell, markdown_inline
from proxy.wording import UNKNOWN, some_of

Table = list[list[str]]  # the first row holds the headings


def run_table(comparison: Comparison) -> Table:
    runs = comparison.runs
    verdicts = {None: UNKNOWN, True: "passed", False: "FAILED"}
    return [
        ["", *(run.session for run in runs)],
        ["agent", *(" ".join(filter(None, [run.agent, run.agent_version])) or UNKNOWN for run in runs)],
        ["model", *(some_of(run.models, 1) or UNKNOWN for run in runs)],
        ["check", *(verdicts[run.check_passed] for run in runs)],
        ["exit code", *(UNKNOWN if run.exit_code is None else str(run.exit_code) for run in runs)],
        *([measure.label, *(measure.text(run.figure(measure.key)) for run in runs)] for measure in MEASURES),
    ]


def group_table(comparison: Comparison) -> Table:
    groups = comparison.groups
    return [
        ["median (range)", *(group.agent or "unknown" for group in groups)],
        ["n", *(str(group.n) for group in groups)],
        ["check passed", *(f"{group.passed} of {group.checked}" if group.checked else UNKNOWN for group in groups)],
        *([m.label, *(_spread(m, group.figures[m.key], group.n) for group in groups)] for m in MEASURES),
    ]


def _spread(measure: Measure, spread: Spread | None, runs: int) -> str:
    if not spread:
        return UNKNOWN
    low, high = measure.text(spread.low), measure.text(spread.high)
    text = measure.text(spread.median) + ("" if low == high else f" ({low} to {high})")
    return text if spread.n == runs else f"{text}, n={spread.n}"


def as_markdown(table: Table) -> str:
    heading, *rows = ("| " + " | ".join(map(markdown_inline, row)) + " |" for row in table)
    return "\n".join([heading, "|---|" + "--:|" * (len(table[0]) - 1), *rows])


def as_csv(comparison: Comparison, *, grouped: bool = False) -> str:
    """One row for each run or agent, with plain numbers. An unknown figure is an empty cell."""
    keys = [measure.key for measure in MEASURES]
    names = [f"estimated_{key}_tokens" if "(est.)" in m.label else key for key, m in zip(keys, MEASURES, strict=True)]
    rows: list[list[object]]
    if grouped:
        parts = ("median", "low", "high")
        rows = [["agent", "n", "checked", "passed", *(f"{name}_{part}" for name in names for part in parts)]]
        for group in comparison.groups:
            figures = (getattr(group.figures[key], part, None) for key in keys for part in parts)
            rows.append([group.agent, group.n, group.checked, group.passed, *figures])
    else:
        facts = ["session", "agent", "agent_version", "check_passed", "exit_code"]
        rows = [[*facts, "models", *names]]
        rows += [[*map(run.figure, facts), " ".join(run.models), *map(run.figure, keys)] for run in comparison.runs]
    out = io.StringIO()
    csv.writer(out, lineterminator="\n").writerows([map(csv_cell, row) for row in rows])
    return out.getvalue()
