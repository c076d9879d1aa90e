"""The command line: one file a command, with argument handling and printing only.

Each command imports what it needs when it runs, so that `--help` answers at once.
"""

import os
import sys
from typing import Annotated

import typer

from proxy import __version__
from proxy.cli import serve, sessions, show
from proxy.errors import ShimtapError
from proxy.terminal import one_line

app = typer.Typer(
    help="A proxy between coding agents and models: it translates, pins decoding, records and replays.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(serve.serve)
app.command()(sessions.sessions)
app.command()(show.show)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"shimtap {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    pass


def main() -> None:
    try:
        app(prog_name="shimtap")
    except ShimtapError as error:
        sys.exit(f"shimtap: {one_line(str(error), 1000)}")
    except BrokenPipeError:  # as in `shimtap show last | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
