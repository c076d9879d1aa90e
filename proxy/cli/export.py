import sys
from pathlib import Path
from typing import Annotated

import typer

from proxy.cli import options
from proxy.cli.output import say
from proxy.errors import ShimtapError
from proxy.terminal import one_line, printable
from proxy.wording import counted

_FORMAT = "jsonl (a recording, to import or replay), atif or html. Default: html for a .html file, else jsonl."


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
    from proxy.export.formats import exported, write_whole
    from proxy.recording.masking import Masking

    archive = options.open_archive(context)
    session, masking = archive.session(reference), None if no_mask else Masking()
    form = form or ("html" if output and output.suffix.lower() in (".html", ".htm") else "jsonl")
    pieces = exported(archive, session, form, masking, options.settings_from(context))
    if output and archive.database.path and output.resolve() == archive.database.path.resolve():
        raise ShimtapError(f"{output} is the store itself")
    if output and str(output) != "-":
        write_whole(output, pieces)
    elif sys.stdout.isatty():
        sys.stdout.writelines(printable(piece.decode()) for piece in pieces)
    else:
        sys.stdout.buffer.writelines(pieces)
    masked = f"masked {counted(masking.count, 'secret')}" if masking else "nothing masked"
    say(one_line(f"Exported {session.name}{f' to {output}' if output else ''}; {masked}"))
