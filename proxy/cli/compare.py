from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from proxy.base.errors import ShimtapError
from proxy.base.terminal import one_line
from proxy.cli import options
from proxy.cli.output import print_json, print_lines, print_report_table, say

if TYPE_CHECKING:
    from proxy.reports.analysis.compare import Comparison

PriceAs = Annotated[str | None, options.option("MODEL", "Price every call as if this model had served it.")]

_SESSIONS = typer.Argument(metavar="SESSION", help="Names, unique prefixes or 'last'.", show_default=False)
_BY = "Like --group, but by this tag's value, or by 'agent' or 'model'. Repeatable."


class ComparisonFormat(StrEnum):
    table = "table"
    csv = "csv"
    markdown = "markdown"
    json = "json"


def compare(
    context: typer.Context,
    references: Annotated[list[str] | None, _SESSIONS] = None,
    tag: Annotated[list[str] | None, options.option("NAME[=VALUE]", "Take the sessions with every tag given.")] = None,
    agent: Annotated[list[str] | None, options.option("NAME", "Take this agent's sessions. Repeatable.")] = None,
    group: Annotated[bool, options.switch("--group", "Print only each agent's runs, passes and medians.")] = False,
    by: Annotated[list[str] | None, options.option("TAG", _BY)] = None,
    form: Annotated[
        ComparisonFormat, options.option("table|csv|markdown", "Default: table.", "--format")
    ] = ComparisonFormat.table,
    price_as: PriceAs = None,
    as_json: options.AsJson = False,
    config: options.Config = None,
    db: options.Db = None,
) -> None:
    """Put sessions side by side: calls, tokens, cost, time, and whether the task passed."""
    from proxy.reports.analysis import compare as report
    from proxy.reports.rendering.compare import group_csv, run_csv

    if not (references or tag or agent):
        raise ShimtapError("name the sessions to compare, or choose them with --tag or --agent")
    archive = options.open_archive(context)
    sessions = report.chosen_sessions(archive, references or [], agent or [], tag or [])
    comparison = report.compare(archive, sessions, options.settings_from(context), price_as, by or [])

    only_groups = group or bool(by)
    if as_json or form is ComparisonFormat.json:
        print_json(comparison.groups if only_groups else comparison.runs)
    elif form is ComparisonFormat.csv:
        print(group_csv(comparison) if only_groups else run_csv(comparison), end="")
    else:
        _print_tables(comparison, form, only_groups)
    for warning in comparison.warnings:
        say(f"warning: {one_line(warning, 1000)}")


def _print_tables(comparison: "Comparison", form: ComparisonFormat, only_groups: bool) -> None:
    from proxy.reports.rendering.compare import cost_notes, group_table, run_table
    from proxy.reports.rendering.markup import markdown_inline, markdown_table

    tables = [] if only_groups else [run_table(comparison)]
    if only_groups or comparison.has_repeats:
        tables.append(group_table(comparison))
    if form is ComparisonFormat.markdown:
        print("\n\n".join([*map(markdown_table, tables), *map(markdown_inline, cost_notes(comparison))]))
        return
    for position, table in enumerate(tables):
        if position:
            print()
        print_report_table(table)
    print_lines(("dim", note) for note in cost_notes(comparison))
