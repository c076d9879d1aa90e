"""Lines for the user's shell."""

import re
import shlex
from collections.abc import Mapping

_WITH_A_VARIABLE = re.compile(r"[\w: -]*\$(?:[A-Z_]+|\{[A-Z_]+:-\w+})")


def export(variables: Mapping[str, object]) -> str:
    return "export " + " ".join(f"{name}={quoted(str(value))}" for name, value in variables.items())


def key_for(variable: str, key: str | None) -> str:
    """The proxy's own key if it has one. Otherwise the user's, or a dummy that lets the agent start."""
    return key or f"${{{variable}:-none}}"


def quoted(value: str) -> str:
    """A variable, such as `$KEY` or `${KEY:-none}`, is left for the shell to fill in."""
    return f'"{value}"' if _WITH_A_VARIABLE.fullmatch(value) else shlex.quote(value)
