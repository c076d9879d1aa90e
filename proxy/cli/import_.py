from collections import deque
from pathlib import Path
from typing import Annotated

import typer

from proxy.cli import options
from proxy.cli.output import print_json
from proxy.terminal import one_line


def import_(
    context: typer.Context,
    file: Annotated[Path, typer.Argument(help="A recording that `export` wrote.", readable=False)],
    as_json: options.AsJson = False,
    config: options.Config = None,
    db: options.Db = None,
) -> None:
    """Add an exported session to the store."""
    from proxy.recording.file import read_recording
    from proxy.store.importing import import_session

    if file.is_file() or not file.exists():  # a pipe can be read only once
        deque(read_recording(file)[1], maxlen=0)  # find any damage before the store is made or locked
    done = import_session(options.open_archive(context, create=True), *read_recording(file))
    if as_json:
        print_json(done)
    else:
        print(one_line(f"Imported {done.session}: {done.added} calls added, {done.already_there} already there"))
