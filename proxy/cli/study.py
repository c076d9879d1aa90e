from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from proxy.cli import options, study_run
from proxy.cli.output import print_json, print_lines, print_report_table

if TYPE_CHECKING:
    from proxy.reports.analysis.study.report import StudyReport

app = typer.Typer(help="Run every task with every agent and model, and report on it.", rich_markup_mode=None)
app.command()(study_run.run)
app.command()(study_run.check)


class ReportFormat(StrEnum):
    table = "table"
    markdown = "markdown"
    csv = "csv"
    html = "html"
    json = "json"


_FORMAT_BY_SUFFIX = {
    ".md": ReportFormat.markdown,
    ".csv": ReportFormat.csv,
    ".html": ReportFormat.html,
    ".json": ReportFormat.json,
}


@app.command()
def report(
    context: typer.Context,
    name: Annotated[str, typer.Argument(metavar="NAME")],
    form: Annotated[
        ReportFormat | None,
        options.option("table|markdown|csv|html", "Default: by the file's name, or table.", "--format"),
    ] = None,
    output: Annotated[Path | None, options.option("FILE", "Write it to this file.", "--output", "-o")] = None,
    price_as: options.PriceAs = None,
    as_json: options.AsJson = False,
    config: options.Config = None,
    db: options.Db = None,
) -> None:
    """Task against agent and model: passes, tokens, cost and time."""
    import io
    from contextlib import redirect_stdout

    from proxy.export.files import draft_of
    from proxy.reports.analysis.study.report import study_report

    found = study_report(options.open_archive(context), name, options.settings_from(context), price_as)
    by_suffix = _FORMAT_BY_SUFFIX.get(output.suffix.lower()) if output else None
    form = ReportFormat.json if as_json else form or by_suffix or ReportFormat.table
    if output is None:
        _print_report(found, form)
        return
    with redirect_stdout(io.StringIO()) as text:
        _print_report(found, form)
    with draft_of(output) as file:
        file.write(text.getvalue().encode())


@app.command("list")
def list_(
    context: typer.Context, as_json: options.AsJson = False, config: options.Config = None, db: options.Db = None
) -> None:
    """The studies in the store, and how far each has come."""
    from proxy.reports.analysis.study.report import study_summaries
    from proxy.reports.rendering.study.tables import study_list

    studies = study_summaries(options.open_archive(context))
    if as_json:
        print_json(studies)
    else:
        print_report_table(study_list(studies))


@app.command()
def delete(
    context: typer.Context,
    name: Annotated[str, typer.Argument(metavar="NAME")],
    keep_sessions: Annotated[bool, options.switch("--keep-sessions", "Leave the sessions of its runs.")] = False,
    yes: Annotated[bool, options.option("", "Do not ask first, as it does on a terminal.", "--yes", "-y")] = False,
    config: options.Config = None,
    db: options.Db = None,
) -> None:
    """Delete a study, with the sessions of its runs."""
    import sys

    from proxy.base.wording import counted
    from proxy.store.study_deletion import delete_study, sessions_of_idle_study

    archive = options.open_archive(context)
    sessions = sessions_of_idle_study(archive, name)
    if keep_sessions:
        sessions = []
    what = f"the study '{name}' and {counted(len(sessions), 'session')}"
    if sys.stdin.isatty() and not yes and not typer.confirm(f"Delete {what}?", err=True):
        raise typer.Exit(1)
    delete_study(archive, name, sessions)
    print(f"Deleted {what}.")


def _print_report(found: "StudyReport", form: ReportFormat) -> None:
    from proxy.reports.rendering.study import formats

    match form:
        case ReportFormat.json:
            print_json(formats.as_document(found))
        case ReportFormat.csv:
            print(formats.as_csv(found), end="")
        case ReportFormat.markdown:
            print(formats.as_markdown(found), end="")
        case ReportFormat.html:
            from proxy.web.studies import standalone_report

            print(standalone_report(found))
        case ReportFormat.table:
            _print_tables(found)


def _print_tables(found: "StudyReport") -> None:
    import textwrap

    from proxy.base.wording import sentence
    from proxy.reports.rendering.study import effects, tables, words
    from proxy.reports.rendering.study.layout import with_notes_below

    def paragraph(text: str, style: str = "") -> None:
        print_lines([("", ""), *((style, line) for line in textwrap.wrap(text, 110, break_on_hyphens=False))])

    print_lines([("bold", f"{found.name}: {words.headline(found)}")])
    for effect in found.effects:
        paragraph(effects.finding(found, effect), "bold")
        print_lines(("", f"  {line}") for line in effects.text_chart(effect))
    if found.effects:
        print()
    print_lines(("", f"  {name}: {value}") for name, value in words.facts(found))
    if found.conditions.command:
        print_lines([("", f"  to repeat it: {found.conditions.command}")])
    wide = [tables.task_table(found), tables.total_table(found), tables.breakdown_table(found)]
    narrow = [tables.digest_table(found), tables.trouble_table(found), tables.flag_table(found)]
    for table in (*(part for whole in wide for part in with_notes_below(whole)), *narrow):
        if table.rows:
            print()
            print_report_table(table)
    for finding in words.finding_lines(found):
        paragraph(finding)
    for warning in found.warnings:
        paragraph(f"{sentence(warning)}.", "yellow")
    paragraph(" ".join([words.METHOD, *effects.method(found), *words.cost_notes(found)]), "dim")
