"""A suggestion as a variant's file."""

import shlex
import textwrap
from collections.abc import Iterator
from pathlib import Path

import tomli_w

from proxy.agents import AGENTS
from proxy.base.records import Session
from proxy.base.terminal import one_line
from proxy.base.wording import counted, dollars, percent, some_of
from proxy.reports.analysis.whatif.suggestion import RESULT_TOKENS, Saving, Suggestion

_WIDTH = 110
_LONGEST_COMMAND = 1000


def variant_text(suggestion: Suggestion, sessions: list[Session], file: Path, store: str | None) -> str:
    """The text of the suggested variant's file. With `store`, the commands in it carry --db."""
    return "\n".join(_lines(suggestion, sessions, file, store)) + "\n"


def _lines(suggestion: Suggestion, sessions: list[Session], file: Path, store: str | None) -> Iterator[str]:
    yield from _comment(
        f"From the findings of {some_of(suggestion.sessions)}, where all of this would have saved "
        f"{_saved(suggestion.total)}. Each figure assumes the same actions, so only a rerun shows the real one."
    )
    if own := sorted({session.variant.name for session in sessions if session.variant}):
        yield from _comment(f"The savings come on top of the variant {some_of(own)}, so add these lines to that.")
    for warning in suggestion.warnings:
        yield from _comment(f"Warning: {warning}.")
    if suggestion.drop_tools or suggestion.core_tools:
        yield ""
        yield from _tool_lines(suggestion)
    if suggestion.max_result_tokens:
        yield ""
        yield from _comment("Outsized tool results keep only their start and their end.")
        yield f"max_result_tokens = {RESULT_TOKENS}  # saves {_saved(suggestion.max_result_tokens)}"
    yield ""
    yield "# To test it: project it, run it once, and measure it against the unchanged agent."
    yield "# Give the last two the --upstream and --model that you use, if any."
    for command in _commands(sessions[0], file, ["--db", store] if store else []):
        yield f"#   {one_line(f'shimtap {shlex.join(command)}', _LONGEST_COMMAND)}"


def _tool_lines(suggestion: Suggestion) -> Iterator[str]:
    dropped = {f"{_quoted(pattern)},": saving for pattern, saving in suggestion.drop_tools.items()}
    core = {f"# {_quoted(pattern)},": saving for pattern, saving in suggestion.core_tools.items()}
    width = max(map(len, dropped | core))
    yield from _comment("No session called these tools. Take out the lines of those that other tasks need.")
    yield "drop_tools = ["
    yield from (f"    {item:{width}}  # saves {_saved(saving)}" for item, saving in dropped.items())
    if core:
        yield "    # These stay, since the agent needs them to read, edit and run things in most tasks:"
    yield from (f"    {item:{width}}  # would save {_saved(saving)}" for item, saving in core.items())
    yield "]"


def _commands(session: Session, file: Path, store: list[str]) -> Iterator[list[str]]:
    options = ["--variant", str(file), *store]
    agent = session.agent if session.agent in AGENTS else None
    yield ["whatif", session.name, *options]
    yield ["run", *options, "--", *_command_of(session, agent)]
    yield ["study", "run", "--name", file.stem, "--agent", agent or "AGENT", "--repeat", "3", *options]


def _command_of(session: Session, agent: str | None) -> list[str]:
    """The session's own, if a comment's one line can hold it as it is."""
    command = session.run.command if session.run else []
    typed = shlex.join(command)
    return command if command and one_line(typed, _LONGEST_COMMAND // 2) == typed else [agent or "COMMAND"]


def _saved(saving: Saving) -> str:
    tokens = f"{counted(saving.input_tokens, 'input token')} ({percent(saving.share)})"
    return f"{tokens}, {dollars(saving.cost)}" if saving.cost and saving.cost > 0 else tokens


def _comment(text: str) -> list[str]:
    return [f"# {line}" for line in textwrap.wrap(one_line(text, _LONGEST_COMMAND), _WIDTH, break_on_hyphens=False)]


def _quoted(text: str) -> str:
    return tomli_w.dumps({"key": text.encode(errors="replace").decode()}).removeprefix("key = ").rstrip("\n")
