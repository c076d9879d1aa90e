from typing import Annotated

import typer

from proxy.base.errors import ShimtapError
from proxy.cli import options
from proxy.cli.options import TableFormat
from proxy.cli.output import print_json, print_tables, warn

_SESSIONS = options.session_argument("SESSION", "Names, unique prefixes or 'last'.")
_BY = "Like --group, but by this tag's value, or by 'agent', 'model' or 'variant'. Repeatable."


def compare(
    context: typer.Context,
    references: Annotated[list[str] | None, _SESSIONS] = None,
    tag: Annotated[list[str] | None, options.option("NAME[=VALUE]", "Take the sessions with every tag given.")] = None,
    agent: Annotated[list[str] | None, options.option("NAME", "Take this agent's sessions. Repeatable.")] = None,
    group: Annotated[bool, options.switch("--group", "Print only each agent's runs, passes and medians.")] = False,
    by: Annotated[list[str] | None, options.option("TAG", _BY)] = None,
    form: options.Format = TableFormat.table,
    price_as: options.PriceAs = None,
    as_json: options.AsJson = False,
    config: options.Config = None,
    db: options.Db = None,
) -> None:
    """Put sessions side by side: calls, tokens, cost, time, and whether the task passed."""
    from proxy.reports.analysis import compare as report
    from proxy.reports.rendering.compare import cost_notes, group_csv, group_table, run_csv, run_table

    if not (references or tag or agent):
        raise ShimtapError("name the sessions to compare, or choose them with --tag or --agent")
    archive = options.open_archive(context)
    sessions = report.chosen_sessions(archive, references or [], agent or [], tag or [])
    comparison = report.compare(archive, sessions, options.settings_from(context), price_as, by or [])

    only_groups = group or bool(by)
    if as_json or form is TableFormat.json:
        print_json(comparison.groups if only_groups else comparison.runs)
    elif form is TableFormat.csv:
        print(group_csv(comparison) if only_groups else run_csv(comparison), end="")
    else:
        tables = [] if only_groups else [run_table(comparison)]
        if only_groups or comparison.has_repeats:
            tables.append(group_table(comparison))
        print_tables(tables, cost_notes(comparison), as_markdown=form is TableFormat.markdown)
    warn(*comparison.warnings)
