from enum import StrEnum
from typing import Annotated

import typer

from proxy.cli import options
from proxy.cli.output import print_json, print_report_table, say
from proxy.errors import ShimtapError
from proxy.terminal import one_line

PriceAs = Annotated[str | None, options.option("MODEL", "Price every call as if this model had served it.")]


class Format(StrEnum):
    table = "table"
    csv = "csv"
    markdown = "markdown"
    json = "json"


def compare(
    context: typer.Context,
    references: Annotated[list[str] | None, typer.Argument(metavar="[SESSION]...", show_default=False)] = None,
    tag: Annotated[list[str] | None, options.option("KEY[=VALUE]", "Add the sessions with every tag given.")] = None,
    agent: Annotated[list[str] | None, options.option("NAME", "Add this agent's sessions. Repeatable.")] = None,
    group: Annotated[bool, options.switch("--group", "Only each agent's n, median and range.")] = False,
    form: Annotated[Format, options.option("table|csv|markdown", "The form of the output.", "--format")] = Format.table,
    price_as: PriceAs = None,
    as_json: options.AsJson = False,
    config: options.Config = None,
    db: options.Db = None,
) -> None:
    """Put sessions side by side: calls, tokens, cost, time, and whether the task passed."""
    from proxy.analysis import compare as report
    from proxy.rendering.compare import group_csv, group_table, run_csv, run_table
    from proxy.rendering.markup import markdown_table
    from proxy.store.selection import chosen_sessions

    if not (references or tag or agent):
        raise ShimtapError("name the sessions to compare, or choose them with --tag or --agent")
    archive = options.open_archive(context)
    sessions = chosen_sessions(archive, references or [], agent or [], tag or [])
    comparison = report.compare(archive, sessions, options.settings_from(context), price_as)

    tables = [] if group else [run_table(comparison)]
    tables += [group_table(comparison)] if group or comparison.has_repeats else []
    if as_json or form is Format.json:
        print_json(comparison.groups if group else comparison.runs)
    elif form is Format.csv:
        print(group_csv(comparison) if group else run_csv(comparison), end="")
    elif form is Format.markdown:
        print("\n\n".join(map(markdown_table, tables)))
    else:
        for position, table in enumerate(tables):
            if position:
                print()
            print_report_table(table)
    for warning in comparison.warnings:
        say(f"warning: {one_line(warning, 1000)}")
