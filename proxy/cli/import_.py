from pathlib import Path
from typing import Annotated

import typer

from proxy.base.terminal import one_line
from proxy.cli import options
from proxy.cli.output import print_json
from proxy.cli.progress import with_progress


def import_(
    context: typer.Context,
    file: Annotated[Path, typer.Argument(help="A recording that `export` wrote.", readable=False)],
    as_json: options.AsJson = False,
    config: options.Config = None,
    db: options.Db = None,
) -> None:
    """Add an exported session to the store."""
    from proxy.store.importing import import_session
    from proxy.store.recording.file import read_ropes

    calls = None
    if file.is_file() or not file.exists():  # a pipe can be read only once
        calls = sum(1 for _ in read_ropes(file)[1])  # finds any damage before the store is made or changed
    session, records = read_ropes(file)
    archive = options.open_archive(context, create=True)
    done = import_session(archive, session, with_progress("Importing", records, calls))
    if as_json:
        print_json(done)
    else:
        print(one_line(f"Imported {done.session}: {done.added} calls added, {done.already_there} already there"))
