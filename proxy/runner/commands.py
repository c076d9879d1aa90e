"""Find the agent in a command line: at its start, or after a program such as npx that passes its arguments on."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from pathlib import Path, PurePath

from proxy.agents import AGENTS
from proxy.agents.agent import Agent
from proxy.agents.launching import GoesRound, Launch, Wiring, option_value, option_values
from proxy.agents.wrappers import ASSIGNMENT, program_name, program_positions
from proxy.base.errors import SettingsError

_VERSION = re.compile(r"(?<=.)(?:@|==).*")
_SCRIPT_WORD = re.compile(r"[\w@./-]+")
_FOR_A_SHELL = re.compile(r"#!.*sh\b")
_LONGEST_SCRIPT = 100_000


def agent_of(command: list[str], named: str | None = None) -> Agent | None:
    """The agent that the user named, or else the one that the command is seen to start."""
    if named is None:
        return next((agent for agent in AGENTS.values() if position_of(agent, command) is not None), None)
    for agent in AGENTS.values():
        if named.lower() == agent.name:
            return agent
    for agent in AGENTS.values():
        if named.lower() in agent.names:
            return agent
    raise SettingsError(f"--agent: '{named}' is none of {', '.join(AGENTS)}; declare it as [agents.NAME] in the config")


def agents_mentioned(command: list[str]) -> list[Agent]:
    """The agents that the command may start indirectly, as through `sh -c`, `xargs` or a shell script."""
    words = set(_SCRIPT_WORD.findall(" ".join([*command, *_shell_scripts_in(command)])))
    return [agent for agent in AGENTS.values() if any(_is_name_of(agent, word) for word in words)]


def files_named(command: Iterable[str]) -> list[Path]:
    """The files that a command names by absolute paths, such as the script that an interpreter is to run."""
    return [Path(word) for word in command if os.path.isabs(word) and os.path.isfile(word)]


def is_script(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        return b"\0" not in file.read(64)
    return True


def _shell_scripts_in(command: list[str]) -> Iterator[str]:
    for file in files_named(map(os.path.abspath, command)):
        with suppress(OSError), file.open(encoding="utf-8", errors="replace") as opened:
            text = opened.read(_LONGEST_SCRIPT)
            if file.suffix == ".sh" or _FOR_A_SHELL.match(text):
                yield text


def position_of(agent: Agent, command: list[str]) -> int | None:
    """Which word starts the agent, so that the words after it are the agent's own."""
    positions = program_positions(command, through_interpreters=agent.table is not None)
    return next((position for position in positions if _is_name_of(agent, command[position])), None)


def _is_name_of(agent: Agent, word: str) -> bool:
    return not {PurePath(word).name.lower(), program_name(word), _VERSION.sub("", word)}.isdisjoint(agent.names)


def launch_in(agent: Agent, wiring: Wiring) -> Launch:
    """The agent's launch, behind the words that come before it."""
    return launch_at(position_of(agent, wiring.command) or 0, agent.launch, wiring)


def launch_at(position: int, launcher: Callable[[Wiring], Launch], wiring: Wiring) -> Launch:
    """What the wrappers before that word set, unset or move to is part of the user's setup, and must not undo ours."""
    starter, command = wiring.command[:position], wiring.command[position:]
    starts = [each for each in program_positions(wiring.command, through_interpreters=True) if each < position]
    wrappers = [starter[start:end] for start, end in pairwise([*starts, position])]
    for words in wrappers:
        wiring = _inside(words, wiring)
    launch = launcher(replace(wiring, command=command, starter=tuple(starter)))
    kept = [word for words in wrappers for word in _sparing(launch, words)]
    return replace(launch, command=[*kept, *launch.command])


def _inside(wrapper: list[str], wiring: Wiring) -> Wiring:
    """The wiring with the variables and the folder that this wrapper gives its command."""
    if program_name(wrapper[0]) != "env":
        moved = option_value(wrapper, "--directory")[1]
        return replace(wiring, folder=(wiring.folder / moved).resolve()) if moved else wiring
    if {"-i", "-", "--ignore-environment"}.intersection(wrapper):
        raise GoesRound("env -i")
    if option_values(wrapper, "--split-string", "-S")[1]:
        raise GoesRound("env -S")
    kept, unset = option_values(wrapper, "--unset", "-u")
    environ = {name: value for name, value in wiring.environ.items() if name not in unset}
    environ |= {found[1]: found[2] for word in kept if (found := ASSIGNMENT.match(word))}
    folder = (wiring.folder / (option_value(wrapper, "--chdir", "-C")[1] or "")).resolve()
    return replace(wiring, environ=environ, folder=folder)


def _sparing(launch: Launch, wrapper: list[str]) -> list[str]:
    """The wrapper's words, without those that would change a variable of ours."""
    if program_name(wrapper[0]) != "env":
        return wrapper
    (program, *words), unset = option_values(wrapper, "--unset", "-u")
    unsetting = [word for name in unset if name not in launch.environ for word in ("-u", name)]
    kept = [word for word in words if not (ASSIGNMENT.match(word) and word.partition("=")[0] in launch.environ)]
    return [program, *unsetting, *kept]
