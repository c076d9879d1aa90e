"""Kinds of value that both the config and a variant take, each with its check."""

import re
import shlex
from typing import Annotated, Any

from pydantic import AfterValidator


def listed(value: Any) -> Any:
    """One name stands for a list of one."""
    return [value] if isinstance(value, str) else value


def words(value: object) -> object:
    """A list of words, or one line that is split as a shell would."""
    if not isinstance(value, str):
        return value
    try:
        return shlex.split(value)
    except ValueError as error:
        raise ValueError(f"cannot read the command: {str(error).lower()}") from None


def _matching(pattern: str, rule: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(rule)
        return text

    return AfterValidator(check)


AgentName = Annotated[
    str, _matching(r"[a-z0-9][a-z0-9._-]{0,39}", "must be up to 40 small letters, digits, dots, dashes and underscores")
]
Variable = Annotated[str, _matching(r"[A-Za-z_][A-Za-z0-9_]*", "is not the name of a variable")]
