"""Find the agent in a command line: at its start, or after a program such as npx that passes its arguments on."""

import re
from dataclasses import replace
from pathlib import PurePath

from proxy.agents import AGENTS
from proxy.agents.agent import Agent
from proxy.agents.launching import Launch, Wiring
from proxy.base.errors import SettingsError

PACKAGE_RUNNERS = ("npx", "bunx", "pnpx", "uvx")
_PASSING_ON = (*PACKAGE_RUNNERS, "env")
_TAKING_A_VALUE = ("-p", "--package", "--from", "--with", "--python", "-u", "--unset", "-C", "--chdir", "--prefix")
_VERSION = re.compile(r"(?<=.)(?:@|==).*")
_EXECUTABLE = re.compile(r"\.(?:exe|cmd|bat|js)$")  # with any other ending it is a script of the user's
_ASSIGNMENT = re.compile(r"\w+=(?!=)")


def agent_of(command: list[str], named: str | None = None) -> Agent | None:
    """The agent that the user named, or else the one that the command is seen to start."""
    if named is None:
        return next((agent for agent in AGENTS.values() if position_of(agent, command) is not None), None)
    for agent in AGENTS.values():
        if named.lower() in (agent.name, agent.package):
            return agent
    raise SettingsError(f"--agent: '{named}' is none of {', '.join(AGENTS)}")


def position_of(agent: Agent, command: list[str]) -> int | None:
    """Which word starts the agent, so that the words after it are the agent's own."""
    position = 0
    while position < len(command):
        word = command[position]
        program = _EXECUTABLE.sub("", PurePath(word).name.lower())
        if program == agent.name or _VERSION.sub("", word) in (agent.name, agent.package):
            return position
        if word in _TAKING_A_VALUE:
            position += 2
        elif program in _PASSING_ON or word.startswith("-") or _ASSIGNMENT.match(word):
            position += 1
        else:
            break
    return None


def launch_in(agent: Agent, wiring: Wiring) -> Launch:
    """The agent's launch, behind the words that come before it."""
    position = position_of(agent, wiring.command) or 0
    launch = agent.launch(replace(wiring, command=wiring.command[position:]))
    return replace(launch, command=[*wiring.command[:position], *launch.command])
