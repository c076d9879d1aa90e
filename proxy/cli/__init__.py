"""The command line: one file a command, with argument handling and printing only.

Each command imports what it needs when it runs, so that `--help` answers at once.
"""

import gc
import os
import sys
from typing import Annotated

import typer

from proxy import __version__
from proxy.base.errors import ShimtapError
from proxy.base.terminal import WHOLE_LINE, one_line
from proxy.cli import (
    compare,
    completion,
    doctor,
    export,
    import_,
    labels,
    prompts,
    prune,
    run,
    serve,
    sessions,
    show,
    size,
    study,
    usage,
    view,
    whatif,
)

_OBJECTS_BETWEEN_COLLECTIONS = 400_000  # more than the imports make, so that the collector never goes through them

app = typer.Typer(
    help="A proxy between coding agents and models: it translates, pins decoding, records and replays.",
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(serve.serve)
app.command(context_settings=run.CONTEXT)(run.run)
app.command()(sessions.sessions)
app.command()(show.show)
app.command()(usage.usage)
app.command()(view.view)
app.add_typer(prompts.app, name="prompts")
app.command()(compare.compare)
app.command()(whatif.whatif)
app.add_typer(study.app, name="study")
app.command()(export.export)
app.command("import")(import_.import_)
app.command()(labels.rename)
app.command()(labels.tag)
app.command()(size.size)
app.command()(prune.prune)
app.command()(doctor.doctor)
app.command()(completion.completion)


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
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    exit_code = 0
    try:
        exit_code = app(prog_name="shimtap", args=sys.argv[1:] or ["--help"], standalone_mode=False)
        print(end="", flush=True)  # here, where a broken pipe is caught, and not as the interpreter exits
        sys.exit(exit_code)
    except typer.TyperException as error:
        mistake = one_line(error.format_message())
        if not mistake.endswith((".", "?", ")")):
            mistake += "."
        print(f"shimtap: {mistake} See --help.", file=sys.stderr)
        sys.exit(2)
    except ShimtapError as error:
        print(f"shimtap: {one_line(str(error), WHOLE_LINE)}", file=sys.stderr)
        sys.exit(error.exit_code)
    except BrokenPipeError:  # as in `shimtap show last | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(exit_code)
    finally:
        gc.freeze()  # or the interpreter would spend a tenth of a second freeing every module as it exits
