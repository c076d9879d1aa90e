from typing import TYPE_CHECKING, Annotated

import typer

from proxy.base.errors import NoStore
from proxy.cli import options
from proxy.cli.filters import with_filters
from proxy.cli.options import TableFormat
from proxy.cli.output import print_json, print_tables, say_line

if TYPE_CHECKING:
    from proxy.store.selection import Selection

_BY = "day (default), week, month, agent, model, folder, session, purpose, variant, or a tag's name. Repeatable."


@with_filters
def usage(
    context: typer.Context,
    by: Annotated[list[str] | None, options.option("WHAT", _BY)] = None,
    *,
    selection: "Selection",
    form: options.Format = TableFormat.table,
    price_as: options.PriceAs = None,
    as_json: options.AsJson = False,
    config: options.Config = None,
    db: options.Db = None,
) -> None:
    """Sum tokens and cost over sessions. With no filter and no --by: the last seven days."""
    from proxy.reports.analysis.usage.report import UsageReport, recent_unless_asked
    from proxy.reports.rendering.usage import period_text, table_notes, usage_csv, usage_notes, usage_table

    selection = recent_unless_asked(selection, by or [])
    by = by or ["day"]
    try:
        report = UsageReport(options.open_archive(context), selection, options.settings_from(context), price_as)
        rows, notes = report.rows(by), list(usage_notes(report))
        if not rows:
            notes.insert(0, f"No model call {period_text(selection)} matches.")
    except NoStore as error:
        rows, notes = [], [f"shimtap: {error}"]

    if as_json or form is TableFormat.json:
        print_json([row.document for row in rows])
    elif form is TableFormat.csv:
        print(usage_csv(rows, by), end="")
    elif rows:
        notes = [*table_notes(report, rows), *notes]
        print_tables([usage_table(rows, report.total)], notes, as_markdown=form is TableFormat.markdown)
        return
    for note in notes:
        say_line(note)
