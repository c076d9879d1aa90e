from typing import Annotated

import typer

from proxy.base.errors import NoStore
from proxy.cli import options
from proxy.cli.output import print_json, print_report_table, say


def sessions(
    context: typer.Context,
    limit: Annotated[int | None, typer.Option(metavar="N", min=0, help="Only the N latest.")] = None,
    as_json: options.AsJson = False,
    config: options.Config = None,
    db: options.Db = None,
) -> None:
    """List the recorded sessions, the latest first."""
    from proxy.reports.analysis.session.summary import summaries
    from proxy.reports.rendering.sessions import session_table

    try:
        archive = options.open_archive(context)
        found = summaries(archive, archive.sessions(limit=limit))
    except NoStore as error:
        say(f"shimtap: {error}")
        found = []
    if as_json:
        print_json(found)
    elif not found:
        say("No sessions. Record one with: shimtap run --upstream offline -- gemini --skip-trust -p hi")
    else:
        print_report_table(session_table(found))
