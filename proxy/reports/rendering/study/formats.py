"""A study's report as Markdown, CSV and JSON."""

from collections.abc import Sequence
from typing import Any

from proxy import __version__
from proxy.base.wording import sentence
from proxy.reports.analysis.compare import MEASURES, Spread
from proxy.reports.analysis.study.cells import Cell, StudyRun
from proxy.reports.analysis.study.report import StudyReport
from proxy.reports.rendering.markup import csv_text, markdown_inline, markdown_table
from proxy.reports.rendering.study import tables, words
from proxy.reports.rendering.study.layout import with_notes_beside

_RUN_FACTS = ("started_at", "exit_code", "check_passed")


def as_markdown(report: StudyReport) -> str:
    def bullets(lines: list[str]) -> str:
        return "\n".join(f"- {_paragraph(line)}" for line in lines)

    trouble = tables.trouble_table(report)
    blocks = [
        f"# {markdown_inline(report.name)}",
        markdown_inline(f"{words.headline(report)}."),
        bullets([f"{sentence(name)}: {value}" for name, value in words.facts(report)]),
        *map(_paragraph, words.finding_lines(report)),
        *(f"> {_paragraph(sentence(warning))}." for warning in report.warnings),
        "## All tasks",
        markdown_table(with_notes_beside(tables.total_table(report))),
        "## Each task",
        markdown_table(with_notes_beside(tables.task_table(report))),
        "## Where the tokens went",
        markdown_table(with_notes_beside(tables.breakdown_table(report))),
        *(["## Runs that did not pass", markdown_table(trouble)] if trouble.rows else []),
        *map(_paragraph, [words.METHOD, *words.cost_notes(report)]),
    ]
    return "\n\n".join(blocks) + "\n"


def as_csv(report: StudyReport) -> str:
    """One row for each scored run, so that a column can be summed or averaged as it is."""
    runs = [_run_fields(run) for run in report.runs if run.is_scored]
    tags = sorted({name for run in runs for name in run["tags"]})
    columns = [name for name in runs[0] if name != "tags"] if runs else ["task", "agent", "model"]
    rows: list[Sequence[object]] = [["study", *columns, "priced_as", *(f"tag_{name}" for name in tags)]]
    for run in runs:
        run["cost_caveats"] = " ".join(run["cost_caveats"])
        rows.append([report.name, *(run[name] for name in columns), report.priced_as, *map(run["tags"].get, tags)])
    return csv_text(rows)


def as_document(report: StudyReport) -> dict[str, Any]:
    """What --json prints and /api/ serves."""
    return {
        "name": report.name,
        "shimtap_version": __version__,
        "first_run_at": report.first_run_at,
        "last_run_at": report.last_run_at,
        "models": report.models,
        "decoding": report.decoding,
        "conditions": report.conditions,
        "priced_as": report.priced_as,
        "cells": [_cell_fields(cell) for cell in report.cells if cell.runs or cell.pending],
        "totals": [_cell_fields(cell) for cell in report.totals],
        "contrasts": report.contrasts,
        "findings": words.finding_lines(report),
        "warnings": report.warnings,
        "runs": [_run_fields(run) for run in report.runs if run.is_scored],
        "spoiled": [_run_fields(run) for run in report.runs if not run.is_scored],
    }


def _paragraph(text: str) -> str:
    """Escaped word by word, since `markdown_inline` cuts a long line short."""
    return " ".join(map(markdown_inline, text.split()))


def _cell_fields(cell: Cell) -> dict[str, Any]:
    fields = {name: value for name, value in vars(cell).items() if name != "figures"}
    return fields | {measure.column: _spread_fields(cell.figures[measure.key]) for measure in MEASURES}


def _spread_fields(spread: Spread | None) -> dict[str, float | None]:
    if spread is None:
        return {"median": None, "min": None, "max": None, "n": 0}
    return {"median": spread.median, "min": spread.low, "max": spread.high, "n": spread.n}


def _run_fields(run: StudyRun) -> dict[str, Any]:
    trial, measured = run.trial, run.measured
    return {
        "task": trial.task,
        "agent": trial.agent,
        "model": trial.model or None,
        "repeat": trial.repeat,
        "attempt": trial.attempt,
        "result": trial.state,
        "passed": run.passed if run.is_scored else None,
        "reason": trial.reason,
        "session": trial.session,
        "agent_version": run.version,
        **{name: getattr(measured, name, None) for name in _RUN_FACTS},
        **{measure.column: measured and measured.figure(measure) for measure in MEASURES},
        "cost_caveats": measured.pricing.caveats if measured else [],
        "install_bytes": trial.install_bytes,
        "tags": measured.tags if measured else {},
    }
