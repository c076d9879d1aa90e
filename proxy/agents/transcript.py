"""What the pieces of an agent's conversation are: who wrote a text, what a call is about, how a command ended."""

from collections.abc import Mapping

from proxy.agents import conventions, quirks_of
from proxy.agents.blocks import split
from proxy.agents.sections import passages_in
from shims.fitting.media import ENCRYPTED_SUMMARY, gap_text


def split_context(agent: str | None, text: str) -> tuple[str, list[str]]:
    """A user message's text as what the user wrote, to the letter, and the context that the agent put around it."""
    own, injected = split(quirks_of(agent).injected, text, keep_quoted=True)
    return _without_blank_ends(own), injected


def split_commands(agent: str | None, text: str) -> tuple[str, list[str]]:
    """A user message's text as what was said to the model, and the commands such as /context with their output."""
    said, commands = split(quirks_of(agent).commands, text, keep_quoted=True)
    return _without_blank_ends(said), commands


def _without_blank_ends(text: str) -> str:
    """The first line keeps its indent, as pasted code must."""
    blank = len(text) - len(text.lstrip())
    return text[text.rfind("\n", 0, blank) + 1 :].rstrip()


def from_servers(agent: str | None, text: str) -> list[str]:
    """The parts of an agent's text that MCP servers cause: their instructions, and their deferred tools' names."""
    found = passages_in(quirks_of(agent).sections, text)
    return [passage.text_in(text) for passage in found if passage.kind == "server"]


def is_summary(agent: str | None, text: str) -> bool:
    """Whether a user message's text, without its injected context, stands for a history that was compacted."""
    opening = quirks_of(agent).summary
    return text == gap_text(ENCRYPTED_SUMMARY) or bool(opening and opening.match(text.lstrip()))


def telling_arguments(agent: str | None) -> tuple[str, ...]:
    """The names of the arguments that best say what a tool call does, the best first."""
    return quirks_of(agent).telling_arguments or conventions.TELLING_ARGUMENTS


def failed_with(agent: str | None, result: str) -> int | None:
    """The exit code, if a tool result says that a command failed."""
    pattern = quirks_of(agent).exit_code
    if pattern is None:
        return None
    codes = (int(match[1]) for match in pattern.finditer(result))
    return next(filter(None, codes), None)


def allowance_used(agent: str | None, response_headers: Mapping[str, str]) -> dict[str, float]:
    """For each period of a subscription's allowance, such as "5h", the share that the vendor says is used."""
    read = quirks_of(agent).allowance
    return dict(read(response_headers)) if read else {}
