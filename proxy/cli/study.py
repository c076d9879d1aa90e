import math
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from proxy.base.errors import SettingsError
from proxy.cli import options
from proxy.cli.compare import PriceAs
from proxy.cli.output import print_json, print_lines, print_report_table
from proxy.cli.run import tags_of

if TYPE_CHECKING:
    from proxy.reports.analysis.study.report import StudyReport

app = typer.Typer(help="Run every task with every agent and model, and report on it.", rich_markup_mode=None)

_TASKS = typer.Argument(
    metavar="[TASKS]...", help="Tasks, or folders of tasks. Default: the built-in ones.", show_default=False
)
_AGENT = "gemini, claude, codex, opencode, ..., or LABEL='COMMAND {prompt}'. Repeatable."
_WRAP = "Start each agent inside this sandbox. {root} is the folder that it must be able to write to."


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
def run(
    context: typer.Context,
    name: Annotated[str, options.option("NAME", "The study's name. One that exists is gone on with.", "--name")],
    agent: Annotated[list[str], options.option("NAME", _AGENT)],
    tasks: Annotated[list[Path] | None, _TASKS] = None,
    models: Annotated[list[str] | None, options.option("NAME", "A model to try. Repeatable.", "--model")] = None,
    repeat: Annotated[int, options.option("N", "Runs of each task by each agent and model. Default: 1.")] = 1,
    jobs: Annotated[int, options.option("N", "Runs at a time. Default: 1.")] = 1,
    timeout: Annotated[float, options.option("SECONDS", "For each run. Default: 600.")] = 600,
    wrap: Annotated[str | None, options.option("COMMAND", _WRAP)] = None,
    tag: Annotated[list[str] | None, options.option("NAME=VALUE", "Label every session. Repeatable.")] = None,
    yes: Annotated[bool, options.option("", "Do not ask before starting.", "--yes", "-y")] = False,
    upstream: options.Upstream = None,
    upstream_dialect: options.UpstreamDialect = None,
    profile: options.Profile = None,
    forward_login: options.ForwardLogin = None,
    decoding: options.Decoding = None,
    context_window: options.ContextWindow = None,
    on_overflow: options.OnOverflow = None,
    repair: options.Repair = None,
    tool_calls: options.ToolCalls = None,
    max_calls: options.MaxCalls = None,
    max_tokens: options.MaxTokens = None,
    max_cost: options.MaxCost = None,
    max_total_cost: Annotated[float | None, options.option("USD", "Stop the study once it has cost this much.")] = None,
    config: options.Config = None,
    db: options.Db = None,
) -> None:
    """Make the runs of a study that have not been made yet."""
    from proxy.cli.study_progress import conduct
    from proxy.runner.study.plan import Plan, agent_specs, command_of, study_name
    from proxy.runner.study.task import load_tasks

    settings = options.settings_from(context)
    for flag, value in {"--repeat": repeat, "--jobs": jobs, "--timeout": timeout}.items():
        if not 0 < value < math.inf:
            raise SettingsError(f"{flag}: must be a number above 0")
    if max_total_cost is not None and not 0 <= max_total_cost < math.inf:
        raise SettingsError("--max-total-cost: must be 0 or more")
    plan = Plan(
        name=study_name(name),
        tasks={task.name: task for task in load_tasks(tasks or [])},
        agents=agent_specs(agent),
        models=list(dict.fromkeys(model.strip() for model in models or [settings.model or ""])),
        repeat=repeat,
        timeout_s=timeout,
        wrap=[] if wrap is None else command_of("--wrap", wrap),
        tags=tags_of(tag or []),
        settings=settings,
    )
    raise typer.Exit(conduct(plan, jobs, max_total_cost, asks=not yes, names_store=db is not None))


@app.command()
def report(
    context: typer.Context,
    name: Annotated[str, typer.Argument(metavar="NAME")],
    form: Annotated[
        ReportFormat | None,
        options.option("table|markdown|csv|html", "Default: by the file's name, or table.", "--format"),
    ] = None,
    output: Annotated[Path | None, options.option("FILE", "Write it to this file.", "--output", "-o")] = None,
    price_as: PriceAs = None,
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
    from proxy.reports.rendering.study import tables, words
    from proxy.reports.rendering.study.layout import with_notes_below

    def paragraph(text: str, style: str = "") -> None:
        print_lines([("", ""), *((style, line) for line in textwrap.wrap(text, 110, break_on_hyphens=False))])

    print_lines([("bold", f"{found.name}: {words.headline(found)}")])
    print_lines(("", f"  {name}: {value}") for name, value in words.facts(found))
    wide = [tables.task_table(found), tables.total_table(found), tables.breakdown_table(found)]
    for table in (*(part for whole in wide for part in with_notes_below(whole)), tables.trouble_table(found)):
        if table.rows:
            print()
            print_report_table(table)
    for finding in words.finding_lines(found):
        paragraph(finding)
    for warning in found.warnings:
        paragraph(f"{sentence(warning)}.", "yellow")
    paragraph(" ".join([words.METHOD, *words.cost_notes(found)]), "dim")
