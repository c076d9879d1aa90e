import shlex
from typing import TYPE_CHECKING, Annotated

import typer

from proxy.base.errors import NoStore
from proxy.base.wording import counted, some_of
from proxy.cli import options
from proxy.cli.filters import with_filters
from proxy.cli.output import (
    print_json,
    print_notes,
    print_report_table,
    say,
    say_line,
    warn,
)

if TYPE_CHECKING:
    from proxy.reports.analysis.search import Found
    from proxy.store.archive import Archive
    from proxy.store.selection import Selection

_SEARCH = "Only sessions that hold all these words, in what was said or in the name. Quote a phrase."


@with_filters
def sessions(
    context: typer.Context,
    limit: Annotated[int | None, typer.Option(metavar="N", min=0, help="Only the N latest.")] = None,
    words: Annotated[str, options.option("WORDS", _SEARCH, "--search")] = "",
    *,
    selection: "Selection",
    all_runs: Annotated[bool, options.switch("--all", "List every run of a study, as --json always does.")] = False,
    as_json: options.AsJson = False,
    config: options.Config = None,
    db: options.Db = None,
) -> None:
    """List the recorded sessions, the latest first."""
    from proxy.reports.analysis.session.summary import summaries
    from proxy.reports.rendering.costs import legend
    from proxy.reports.rendering.sessions import session_table
    from proxy.store.selection import Selection

    words = words.strip()
    is_filtered = bool(words) or selection != Selection()
    try:
        archive = options.open_archive(context)
    except NoStore as error:
        say(f"shimtap: {error}")
        _print_nothing(db, as_json=as_json, is_filtered=False)
        return

    left_out = {} if as_json or all_runs or words else selection.thin_out_studies(archive)
    if words:
        found = _search(archive, selection, words, limit)
        chosen, hits = [each.session for each in found], {each.session.id: each.hits for each in found}
    else:
        chosen, hits = selection.sessions(archive, limit), {}
    rows = summaries(archive, chosen, options.settings_from(context))
    if not rows:
        _print_nothing(db, as_json=as_json, is_filtered=is_filtered)
    elif as_json:
        print_json(rows)
    else:
        print_report_table(session_table(rows, hits))
        print_notes(legend([row.pricing for row in rows]))
    for study, runs in left_out.items():
        tag = shlex.quote(f"study={study}")
        say_line(f"Study {study} has {counted(runs, 'earlier run')}; list them with --tag {tag}, or --all.")


def _search(archive: "Archive", selection: "Selection", words: str, limit: int | None) -> list["Found"]:
    from proxy.reports.analysis.search import search

    results = search(archive, selection, words, limit, offset=0, patience_s=None)
    if results.damaged:
        warn(f"damaged in the store, and searched only in part: {some_of(results.damaged)}")
    return results.found[:limit]


def _print_nothing(db: str | None, *, as_json: bool, is_filtered: bool) -> None:
    if as_json:
        print_json([])
    elif is_filtered:
        say("No session matches.")
    else:
        store = f" --db {shlex.quote(db)}" if db and "://" not in db else ""  # a URL may hold a password
        say(f"No sessions. Record one with: shimtap run{store} --upstream offline -- gemini --skip-trust -p hi")
