import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Annotated

import typer

from proxy.base.errors import ShimtapError
from proxy.base.terminal import one_line, printable
from proxy.base.wording import counted
from proxy.cli import options
from proxy.cli.output import say
from proxy.cli.progress import with_progress

_FORMAT = (
    "jsonl (a recording, to import or replay), atif, html or script (replies to edit and replay). "
    "Default: html for a .html file, script for a .toml file, else jsonl."
)


def export(
    context: typer.Context,
    reference: options.SessionArgument = "last",
    output: Annotated[Path | None, options.option("FILE", "Default: standard output.", "-o", "--output")] = None,
    form: Annotated[str | None, options.option("NAME", _FORMAT, "--format")] = None,
    no_mask: Annotated[bool, options.switch("--no-mask", "Leave secrets found in content as they are.")] = False,
    config: options.Config = None,
    db: options.Db = None,
) -> None:
    """Write a session to one file."""
    from proxy.export.exporter import Exporter
    from proxy.export.files import draft_of
    from proxy.export.formats import format_named, usual_format

    archive = options.open_archive(context)
    session = archive.session(reference)
    chosen = format_named(form or usual_format(output))
    if output and archive.database.path and output.resolve() == archive.database.path.resolve():
        raise ShimtapError(f"{output} is the store itself")
    exporter = Exporter(
        archive, session, options.settings_from(context), lambda calls: with_progress("Exporting", calls)
    )
    with draft_of(output) if output and str(output) != "-" else _draft_of_stdout() as draft:
        done = exporter.exact(chosen, draft) if no_mask else exporter.masked(chosen, draft)
    for damage in done.damage:
        say(one_line(f"Left out: {damage}"))
    masked = "nothing masked" if done.masked is None else f"masked {counted(done.masked, 'secret')}"
    say(one_line(f"Exported {session.name}{f' to {output}' if output else ''}; {masked}"))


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
