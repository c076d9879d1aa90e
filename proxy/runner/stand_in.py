"""Programs that come first on a script's PATH under an agent's name, and start it as `run` itself would."""

import os
import pickle
import shlex
import shutil
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from tempfile import mkdtemp

from proxy.agents import AGENTS, declare
from proxy.agents.agent import Agent
from proxy.agents.launching import Endpoint, Launch, Wiring
from proxy.agents.wrappers import PACKAGE_RUNNERS
from proxy.base.errors import ShimtapError
from proxy.base.settings.agents import AgentTable
from proxy.runner.commands import launch_in, position_of
from proxy.runner.own_process import command_for

_HANDOVER = "handover.pickle"


@dataclass(frozen=True, slots=True)
class _Handover:
    """What `run` tells a stand-in."""

    agents: Mapping[str, AgentTable | None]  # each with its table, if it is declared
    endpoint: Endpoint
    ours: Mapping[str, str]  # the variables that the script got from `run`
    theirs: Mapping[str, str]  # what those were before, if they were set


def install(agents: list[Agent], wiring: Wiring, ours: Mapping[str, str]) -> Path:
    """Write a stand-in for each of the agents' names. Returns the folder that holds them."""
    folder = wiring.scratch / "bin"
    folder.mkdir()
    theirs = {name: value for name, value in wiring.environ.items() if name in ours}
    tables = {agent.name: agent.table for agent in agents}
    (folder / _HANDOVER).write_bytes(pickle.dumps(_Handover(tables, wiring.endpoint, ours, theirs)))
    names = [name for agent in agents for name in agent.names if "/" not in name]
    for program in (*names, *PACKAGE_RUNNERS):
        if shutil.which(program, path=wiring.environ.get("PATH")):  # a script may ask which there are
            call = shlex.join([*command_for(__name__), str(folder), program])
            (folder / program).write_text(f'#!/bin/sh\nexec {call} "$@"\n')
            (folder / program).chmod(0o700)
    return folder


def _take_over(folder: Path, command: list[str]) -> None:
    handover: _Handover = pickle.loads((folder / _HANDOVER).read_bytes())
    declare({name: table for name, table in handover.agents.items() if table})
    agents = (AGENTS[name] for name in handover.agents)
    agent = next((each for each in agents if position_of(each, command) is not None), None)
    real_path = os.pathsep.join(entry for entry in os.get_exec_path() if entry != str(folder))
    launch, environ = Launch(command), dict(os.environ)
    if agent:
        # The launcher must see the user's setup, with what the script has changed, and nothing of ours.
        changed = {name: value for name, value in environ.items() if handover.ours.get(name) != value}
        restored = {name: value for name, value in handover.theirs.items() if name in environ}
        environ = restored | changed | {"PATH": real_path}
        launch = launch_in(agent, Wiring(handover.endpoint, command, environ, Path(mkdtemp(dir=folder.parent))))
    program = shutil.which(command[0], path=real_path)
    if program is None:
        raise ShimtapError(f"cannot run '{command[0]}': command not found")
    os.execve(program, launch.command, environ | launch.environ)


def main() -> None:
    try:
        _take_over(Path(sys.argv[1]), sys.argv[2:])
    except ShimtapError as error:
        sys.exit(f"shimtap: {error}")
