import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TYPE_CHECKING, Annotated

import typer

from proxy.base.errors import NotFound, ShimtapError
from proxy.base.terminal import one_line, printable
from proxy.base.wording import counted
from proxy.cli import options
from proxy.cli.filters import with_filters
from proxy.cli.output import say
from proxy.cli.progress import with_progress

if TYPE_CHECKING:
    from proxy.base.records import Session
    from proxy.export.formats import ExportFormat
    from proxy.store.archive import Archive
    from proxy.store.selection import Selection

_SESSIONS = "Names, unique prefixes or 'last'. Default: all that the filters let through, or with none the last."
_OUTPUT = "A file, or a folder that gets a file for each session. Default: standard output."
_FORMAT = (
    "jsonl (a recording, to import or replay), messages (a data set in OpenAI's chat form), atif, html or script "
    "(replies to edit and replay). Default: html for a .html file, script for a .toml file, else jsonl."
)
_FILE_SUFFIXES = (".jsonl", ".json", ".html", ".htm", ".toml")


@with_filters
def export(
    context: typer.Context,
    references: Annotated[list[str] | None, options.session_argument("[SESSION]...", _SESSIONS)] = None,
    target: Annotated[str | None, options.option("FILE|DIR", _OUTPUT, "-o", "--output")] = None,
    form: Annotated[str | None, options.option("NAME", _FORMAT, "--format")] = None,
    no_mask: Annotated[bool, options.switch("--no-mask", "Leave secrets found in content as they are.")] = False,
    every: Annotated[bool, options.switch("--all", "Every session in the store.")] = False,
    passed: Annotated[bool, options.switch("--passed", "Only runs that passed their check.")] = False,
    *,
    selection: "Selection",
    config: options.Config = None,
    db: options.Db = None,
) -> None:
    """Write sessions to files: recordings, a data set, trajectories, pages or scripts."""
    from proxy.export.batch import Batch
    from proxy.export.files import draft_of
    from proxy.export.formats import format_named, usual_format
    from proxy.export.messages import varied_first
    from proxy.store.selection import Selection

    archive = options.open_archive(context)
    is_filtered = every or passed or selection != Selection()
    if not (references or is_filtered):
        references = ["last"]
    sessions = _chosen(archive, references or [], selection, passed)
    output = Path(target) if target and target != "-" else None
    name = form or usual_format(output)
    chosen = format_named(name)
    if output and archive.database.path and output.resolve() == archive.database.path.resolve():
        raise ShimtapError(f"{output} is the store itself")
    if chosen.holds_many:
        sessions = varied_first(sessions)

    settings = options.settings_from(context)
    batch = Batch(archive, sessions, chosen, settings, not no_mask, lambda items: with_progress("Exporting", items))
    may_be_many = is_filtered or len(sessions) > 1
    if output and (str(target).endswith("/") or _is_folder(output, chosen, may_be_many=may_be_many)):
        done = batch.to_folder(output)
    elif len(sessions) > 1 and not chosen.holds_many:
        raise ShimtapError(
            f"a file in the format {name} holds one session, and {len(sessions):,} were chosen. "
            "Give -o FOLDER for a file each, or --format messages for one data set"
        )
    else:
        with draft_of(output) if output else _draft_of_stdout() as draft:
            done = batch.to_file(draft)

    for what in done.left_out:
        say(one_line(f"Left out: {what}"))
    written = batch.written[0].name if len(sessions) == 1 else counted(len(batch.written), "session")
    masked = "nothing masked" if done.masked is None else f"masked {counted(done.masked, 'secret')}"
    say(one_line(f"Exported {written}{f' to {output}' if output else ''}; {masked}"))


def _chosen(archive: "Archive", references: list[str], selection: "Selection", passed: bool) -> "list[Session]":
    """The named sessions in that order, or else all with the oldest first. The filters narrow either."""
    from proxy.export.verdict import has_passed
    from proxy.store.selection import Selection

    found = list({session.id: session for session in map(archive.session, references)}.values())
    if not references:
        found = sorted(selection.sessions(archive), key=lambda session: (session.started_at, session.id))
    elif selection != Selection():
        allowed = {session.id for session in selection.sessions(archive)}
        found = [session for session in found if session.id in allowed]
    if not found:
        raise NotFound("no session fits these filters, so nothing was exported")
    if not passed:
        return found
    if good := [session for session in found if has_passed(archive, session)]:
        return good
    raise NotFound("none of these sessions has passed a check, of a study or of `run --check`, so nothing was exported")


def _is_folder(output: Path, form: "ExportFormat", *, may_be_many: bool) -> bool:
    """Filters give a folder even if they find one session today, so that a script can rely on it."""
    if output.exists():
        return output.is_dir()
    return may_be_many and not form.holds_many and output.suffix.lower() not in _FILE_SUFFIXES


@contextmanager
def _draft_of_stdout() -> Iterator[IO[bytes]]:
    import tempfile

    with tempfile.TemporaryFile() as draft:
        yield draft
        draft.seek(0)
        if sys.stdout.isatty():
            sys.stdout.writelines(printable(line.decode()) for line in draft)
        else:
            sys.stdout.buffer.writelines(draft)
