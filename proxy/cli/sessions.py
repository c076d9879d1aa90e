from typing import Annotated

import typer

from proxy.cli import options
from proxy.cli.output import print_json, print_table, say
from proxy.errors import NoStore
from proxy.wording import duration


def sessions(
    context: typer.Context,
    limit: Annotated[int | None, typer.Option(metavar="N", min=0, help="Only the N latest.")] = None,
    as_json: options.AsJson = False,
    config: options.Config = None,
    db: options.Db = None,
) -> None:
    """List the recorded sessions, the latest first."""
    from proxy.analysis.summary import summaries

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
        print_table(
            ("session", "started", "agent", "model", "calls", "failed", "tools", "in", "cached", "out", "time"),
            (
                (
                    *(s.session, f"{s.started_at.astimezone():%Y-%m-%d %H:%M}", s.agent, next(iter(s.models), None)),
                    *(s.model_calls, s.failed_calls),
                    *(s.tool_calls, s.input_tokens, s.cached_tokens, s.output_tokens, duration(s.total_ms)),
                )
                for s in found
            ),
            left=4,
        )
