"""Programs that come first on a script's PATH under the agent's name, and start it as `run` itself would."""

import os
import pickle
import shlex
import shutil
import sys
from pathlib import Path
from tempfile import mkdtemp

from proxy.agents import AGENTS
from proxy.agents.agent import Agent
from proxy.agents.launching import Launch, Wiring
from proxy.base.errors import ShimtapError
from proxy.runner.commands import PACKAGE_RUNNERS, launch_in, position_of
from proxy.runner.own_process import command_for

_ENDPOINT = "endpoint.pickle"


def install(agent: Agent, wiring: Wiring) -> Path:
    """Returns the folder that holds them."""
    folder = wiring.scratch / "bin"
    folder.mkdir()
    (folder / _ENDPOINT).write_bytes(pickle.dumps(wiring.endpoint))
    for program in (agent.name, *PACKAGE_RUNNERS):
        if shutil.which(program, path=wiring.environ.get("PATH")):  # a script may ask which of them there are
            call = shlex.join([*command_for(__name__), str(folder), agent.name, program])
            (folder / program).write_text(f'#!/bin/sh\nexec {call} "$@"\n')
            (folder / program).chmod(0o700)
    return folder


def _take_over(folder: Path, agent: Agent, command: list[str]) -> None:
    real_path = os.pathsep.join(entry for entry in os.get_exec_path() if entry != str(folder))
    launch = Launch(command)
    if position_of(agent, command) is not None:
        os.environ["PATH"] = real_path
        endpoint = pickle.loads((folder / _ENDPOINT).read_bytes())
        launch = launch_in(agent, Wiring(endpoint, command, os.environ, Path(mkdtemp(dir=folder.parent))))
    program = shutil.which(command[0], path=real_path)
    if program is None:
        raise ShimtapError(f"cannot run '{command[0]}': command not found")
    os.execve(program, launch.command, os.environ | launch.environ)


def main() -> None:
    try:
        _take_over(Path(sys.argv[1]), AGENTS[sys.argv[2]], sys.argv[3:])
    except ShimtapError as error:
        sys.exit(f"shimtap: {error}")
