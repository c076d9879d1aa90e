"""What the pieces of an agent's conversation are: who wrote a text, what a call is about, how a command ended."""

from typing import Literal

from proxy.agents import conventions, habits

Author = Literal["user", "command", "summary"]


def author(agent: str | None, text: str) -> Author:
    """Who wrote one text part of a user message, once its injected context is taken out."""
    known = habits(agent)
    if known.command_output and known.command_output.match(text):
        return "command"
    if known.summary and known.summary.match(text):
        return "summary"
    return "user"


def telling_arguments(agent: str | None) -> tuple[str, ...]:
    """The names of the arguments that best say what a tool call does, the best first."""
    return habits(agent).telling_arguments or conventions.TELLING_ARGUMENTS


def failed_with(agent: str | None, result: str) -> int | None:
    """The exit code, if a tool result says that a command failed."""
    pattern = habits(agent).exit_code
    if pattern is None:
        return None
    codes = (int(match[1]) for match in pattern.finditer(result))
    return next(filter(None, codes), None)
