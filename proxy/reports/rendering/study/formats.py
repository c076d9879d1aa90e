"""A study's report as Markdown, CSV and JSON."""

from collections.abc import Sequence
from typing import Any

from proxy import __version__
from proxy.base.wording import sentence
from proxy.reports.analysis.compare import MEASURES, Spread
from proxy.reports.analysis.study.cells import Cell, StudyRun
from proxy.reports.analysis.study.effects import PASSES, Effect
from proxy.reports.analysis.study.report import StudyReport
from proxy.reports.rendering.markup import csv_text, markdown_block, markdown_inline, markdown_table
from proxy.reports.rendering.shapes import Table
from proxy.reports.rendering.study import effects, tables, words
from proxy.reports.rendering.study.layout import with_notes_beside

_LAST_COLUMNS = ("variant", "applied", "flags")  # after the tags, since scripts also find columns by their position


def as_markdown(report: StudyReport) -> str:
    def bullets(lines: list[str]) -> str:
        return "\n".join(f"- {_paragraph(line)}" for line in lines)

    def section(heading: str, table: Table) -> list[str]:
        return [f"## {heading}", markdown_table(table)] if table.rows else []

    command = report.conditions.command
    blocks = [
        f"# {markdown_inline(report.name)}",
        markdown_inline(f"{words.headline(report)}."),
        *(block for effect in report.effects for block in _effect_blocks(report, effect)),
        bullets([f"{sentence(name)}: {value}" for name, value in words.facts(report)]),
        *map(_paragraph, words.finding_lines(report)),
        *(f"> {_paragraph(sentence(warning))}." for warning in report.warnings),
        "## All tasks",
        markdown_table(with_notes_beside(tables.total_table(report))),
        "## Each task",
        markdown_table(with_notes_beside(tables.task_table(report))),
        "## Where the tokens went",
        markdown_table(with_notes_beside(tables.breakdown_table(report))),
        *section("Runs that did not pass", tables.trouble_table(report)),
        *section("Flagged runs", tables.flag_table(report)),
        *section("What was run", tables.digest_table(report)),
        *(["This repeats the study:", markdown_block(command, "sh")] if command else []),
        *map(_paragraph, [words.METHOD, *effects.method(report), *words.cost_notes(report)]),
    ]
    return "\n\n".join(blocks) + "\n"


def as_csv(report: StudyReport) -> str:
    """One row for each scored run, so that a column can be summed or averaged as it is."""
    runs = [_run_fields(run) for run in report.runs if run.is_scored]
    tags = sorted({name for run in runs for name in run["tags"]})
    fields = runs[0].keys() if runs else ["task", "agent", "model"]
    first = [name for name in fields if name not in ("tags", *_LAST_COLUMNS)]
    columns = ["study", *first, "priced_as", *(f"tag_{name}" for name in tags), *_LAST_COLUMNS]
    rows: list[Sequence[object]] = [columns]
    for run in runs:
        run |= {name: " ".join(value) for name, value in run.items() if isinstance(value, list)}
        run |= {f"tag_{name}": value for name, value in run["tags"].items()}
        run |= {"study": report.name, "priced_as": report.priced_as}
        rows.append([run.get(name) for name in columns])
    return csv_text(rows)


def as_document(report: StudyReport) -> dict[str, Any]:
    """What --json prints and /api/ serves."""
    conditions = report.conditions
    return {
        "name": report.name,
        "shimtap_version": __version__,
        "first_run_at": report.first_run_at,
        "last_run_at": report.last_run_at,
        "models": report.models,
        "decoding": report.decoding,
        "conditions": conditions.settings,
        "digests": {"tasks": conditions.tasks, "agents": conditions.agents, "variants": conditions.variants},
        "command": conditions.command or None,
        "priced_as": report.priced_as,
        "cells": [_cell_fields(cell) for cell in report.cells if cell.runs or cell.pending],
        "totals": [_cell_fields(cell) for cell in report.totals],
        "effects": [_effect_fields(effect) for effect in report.effects],
        "contrasts": report.contrasts,
        "findings": [*(effects.finding(report, effect) for effect in report.effects), *words.finding_lines(report)],
        "warnings": report.warnings,
        "runs": [_run_fields(run) for run in report.runs if run.is_scored],
        "spoiled": [_run_fields(run) for run in report.runs if not run.is_scored],
    }


def _paragraph(text: str) -> str:
    """Escaped word by word, since `markdown_inline` cuts a long line short."""
    return " ".join(map(markdown_inline, text.split()))


def _effect_blocks(report: StudyReport, effect: Effect) -> list[str]:
    chart = effects.text_chart(effect)
    return [_paragraph(effects.finding(report, effect)), *([markdown_block("\n".join(chart))] if chart else [])]


def _effect_fields(effect: Effect) -> dict[str, Any]:
    fields = {name: value for name, value in vars(effect).items() if name != "changes"}
    fields[PASSES] = effect.changes[PASSES]
    return fields | {measure.column: effect.changes[measure.key] for measure in MEASURES}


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
        "started_at": measured and measured.started_at,
        "exit_code": measured and measured.exit_code,
        "check_passed": run.check_passed,
        **{measure.column: measured and measured.figure(measure) for measure in MEASURES},
        "cost_caveats": measured.pricing.caveats if measured else [],
        "install_bytes": trial.install_bytes,
        "variant": run.variant,
        "applied": None if run.applied is None else bool(run.applied),
        "flags": trial.flags,
        "tags": measured.tags if measured else {},
    }
