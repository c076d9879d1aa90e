from typing import Annotated

import typer

from proxy.cli import options
from proxy.cli.compare import PriceAs
from proxy.cli.output import print_exactly, print_json, print_lines

_LEGS = "client-request, upstream-request, upstream-response or client-response"


def show(
    context: typer.Context,
    reference: options.SessionArgument = "last",
    call: Annotated[str | None, options.option("N|ID|last", "One call, as JSON in OpenAI's chat form.")] = None,
    raw: Annotated[str | None, options.option("LEG", f"That call's exact bytes: {_LEGS}.")] = None,
    attempt: Annotated[int | None, options.option("N", "Which upstream attempt, for --raw. Default: the last.")] = None,
    full: Annotated[bool, options.switch("--full", "Fold nothing: all text, reasoning, context and results.")] = False,
    price_as: PriceAs = None,
    as_json: options.AsJson = False,
    config: options.Config = None,
    db: options.Db = None,
) -> None:
    """Read a session: the conversation, where its tokens went, and what was wasted."""
    from proxy.reports.analysis.call.report import call_report, leg_bytes, pick_call
    from proxy.reports.analysis.session.report import session_report
    from proxy.reports.analysis.timeline import read_timeline
    from proxy.reports.rendering.session import session_lines

    archive = options.open_archive(context)
    session = archive.session(reference)
    calls = archive.calls(session) if raw or call else []
    if raw:
        print_exactly(leg_bytes(archive, pick_call(session, calls, call or "last"), raw, attempt))
    elif call:
        print_json(call_report(archive, pick_call(session, calls, call)))
    else:
        report = session_report(read_timeline(archive, session), options.settings_from(context), price_as)
        if as_json:
            print_json(report)
        else:
            print_lines(session_lines(report, full=full))
