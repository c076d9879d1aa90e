from pathlib import Path
from typing import Annotated

import typer

from proxy.base.errors import SettingsError
from proxy.cli import options
from proxy.cli.output import print_exactly, print_json, print_lines

_SESSIONS = "A name, a unique prefix of one, or 'last' (the default). With --suggest, one or more."
_LEGS = "client-request, upstream-request, upstream-response or client-response"


def show(
    context: typer.Context,
    references: Annotated[list[str] | None, options.session_argument("[SESSION]...", _SESSIONS)] = None,
    call: Annotated[str | None, options.option("N|ID|last", "One call, as JSON in OpenAI's chat form.")] = None,
    raw: Annotated[str | None, options.option("LEG", f"That call's exact bytes: {_LEGS}.")] = None,
    attempt: Annotated[int | None, options.option("N", "Which upstream attempt, for --raw. Default: the last.")] = None,
    full: Annotated[bool, options.switch("--full", "Fold nothing: all text, reasoning, context and results.")] = False,
    suggest: Annotated[Path | None, options.option("FILE", "Write a variant that cures the findings.")] = None,
    price_as: options.PriceAs = None,
    as_json: options.AsJson = False,
    config: options.Config = None,
    db: options.Db = None,
) -> None:
    """Read a session: the conversation, where its tokens went, and what was wasted."""
    from proxy.reports.analysis.call.report import call_report, leg_bytes, pick_call
    from proxy.reports.analysis.session.report import session_report
    from proxy.reports.analysis.timeline import read_timeline
    from proxy.reports.rendering.session import session_lines

    references = references or ["last"]
    if suggest and (call or raw):
        raise SettingsError("--suggest: reads whole sessions, so it does not go with --call or --raw")
    if suggest:
        from proxy.cli.suggest import write_suggestion

        write_suggestion(context, references, suggest, price_as, as_json=as_json)
        return
    if references[1:]:
        raise SettingsError(
            "show reads one session, or several with --suggest; `shimtap compare` sets them side by side"
        )

    archive = options.open_archive(context)
    session = archive.session(references[0])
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
