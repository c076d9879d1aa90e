"""Find the agent in a command line: at its start, or after a program such as npx that passes its arguments on."""

import re
from dataclasses import replace
from pathlib import PurePath

from proxy.agents import AGENTS, declared
from proxy.agents.agent import Agent
from proxy.agents.launching import GoesRound, Launch, Wiring, option_value, option_values
from proxy.base.errors import SettingsError

PACKAGE_RUNNERS = ("npx", "bunx", "pnpx", "uvx")
_PASSING_ON = (*PACKAGE_RUNNERS, "env")
_TAKING_A_VALUE = ("-p", "--package", "--from", "--with", "--python", "-u", "--unset", "-C", "--chdir", "--prefix")
_VERSION = re.compile(r"(?<=.)(?:@|==).*")
_EXECUTABLE = re.compile(r"\.(?:exe|cmd|bat|js)$")  # with any other ending it is a script of the user's
_ASSIGNMENT = re.compile(r"(\w+)=(?!=)(.*)", re.DOTALL)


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


def position_of(agent: Agent, command: list[str]) -> int | None:
    """Which word starts the agent, so that the words after it are the agent's own."""
    position = 0
    while position < len(command):
        word = command[position]
        file = PurePath(word).name.lower()
        program = _EXECUTABLE.sub("", file)
        if {file, program, _VERSION.sub("", word)}.intersection(agent.names):
            return position
        passes_on = program in _PASSING_ON or (agent.table and declared.STARTER.match(program))
        if word in _TAKING_A_VALUE:
            position += 2
        elif passes_on or word.startswith("-") or _ASSIGNMENT.match(word):
            position += 1
        else:
            break
    return None


def launch_in(agent: Agent, wiring: Wiring) -> Launch:
    """The agent's launch, behind the words that come before it."""
    position = position_of(agent, wiring.command) or 0
    starter, command = wiring.command[:position], wiring.command[position:]
    if "env" not in (PurePath(word).name for word in starter):
        launch = agent.launch(replace(wiring, command=command, starter=tuple(starter)))
        return replace(launch, command=[*starter, *launch.command])

    # What `env` sets or unsets is part of the user's setup, and would undo ours.
    if {"-i", "-", "--ignore-environment"}.intersection(starter):
        raise GoesRound("env -i")
    kept, unset = option_values(starter, "--unset", "-u")
    environ = {name: value for name, value in wiring.environ.items() if name not in unset}
    environ |= {found[1]: found[2] for word in kept if (found := _ASSIGNMENT.match(word))}
    folder = (wiring.folder / (option_value(starter, "--chdir", "-C")[1] or "")).resolve()
    launch = agent.launch(replace(wiring, command=command, environ=environ, folder=folder, starter=tuple(starter)))
    unsetting = [word for name in unset if name not in launch.environ for word in ("-u", name)]
    kept = [word for word in kept[1:] if not (_ASSIGNMENT.match(word) and word.partition("=")[0] in launch.environ)]
    return replace(launch, command=[starter[0], *unsetting, *kept, *launch.command])
