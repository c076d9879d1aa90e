import re
from enum import StrEnum
from typing import Annotated

import typer

from proxy.base.errors import ShimtapError

_LATEST_SESSIONS = 500
_PLAIN_WORD = re.compile(r"[\w.@+-]+")  # a shell puts what we offer on the command line with no quotes


class Shell(StrEnum):
    BASH = "bash"
    ZSH = "zsh"
    FISH = "fish"


def completion(shell: Annotated[Shell, typer.Argument(metavar="bash|zsh|fish")]) -> None:
    """Print the script that makes a shell complete commands, options and session names."""
    from typer.completion import get_completion_script  # type: ignore[attr-defined]

    print(get_completion_script(prog_name="shimtap", complete_var="_SHIMTAP_COMPLETE", shell=shell))


def session_names(context: typer.Context, incomplete: str) -> list[str]:
    from proxy.cli.options import open_archive

    try:
        names = ["last", *(session.name for session in open_archive(context).sessions(limit=_LATEST_SESSIONS))]
    except ShimtapError:  # a message would land in the line that is being typed
        return []
    return [name for name in names if name.startswith(incomplete) and _PLAIN_WORD.fullmatch(name)]
