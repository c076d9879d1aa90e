"""Walls round an agent, with the proxy as the only way out.

A sandbox begins with a gate: a small process that owns a network with nothing but loopback. It listens there, and
carries each connection out to the proxy over its own standard input and output (`tunnel`). Every command, the agent's
and then the check's, joins that network and sees only its own `View` of the files. So a check can reach a server that
the agent left running, while the agent cannot read the check. When the gate's input closes, everything ends.
"""

import shutil
import subprocess
import sys
from dataclasses import replace

from proxy.agents.agent import Agent
from proxy.base.errors import SettingsError
from proxy.base.terminal import last_line
from proxy.runner.sandbox.bubblewrap import Bubblewrap
from proxy.runner.sandbox.containers import Containers
from proxy.runner.sandbox.images import TaskImage
from proxy.runner.sandbox.walls import Sandbox, Walls

_TRIALS = {"bwrap": ["--unshare-all", "--ro-bind", "/", "/", "true"], "podman": ["info"], "docker": ["info"]}
_TRIAL_S = 60


def chosen(walls: Walls, *, needs_image: bool = False) -> Walls:
    """The walls with a kind of sandbox that is seen to work here. `auto` never becomes none."""
    if sys.platform == "win32":
        raise SettingsError("--sandbox needs Linux or macOS; on Windows, run shimtap in WSL")
    if missing := [path for path in walls.readable if not path.exists()]:
        raise SettingsError(f"--allow-read: there is no {missing[0]}")
    kinds = [walls.kind]
    if walls.kind == "auto":
        kinds = ["podman", "docker"] if needs_image or sys.platform != "linux" else list(_TRIALS)
    faults = []
    for kind in kinds:
        if not (fault := _fault_of(kind)):
            return replace(walls, kind=kind)
        faults.append(f"{kind} {fault}")
    other_way = "" if needs_image else "; --sandbox none does without"
    raise SettingsError(f"--sandbox {walls.kind}: {'; '.join(faults)}{other_way}")


def open_sandbox(walls: Walls, image: TaskImage | None = None, agent: Agent | None = None) -> Sandbox:
    if walls.kind == "bwrap":
        return Bubblewrap(walls)
    return Containers(walls, image, None if Sandbox.runs_our_programs else package_to_install(agent))


def package_to_install(agent: Agent | None) -> str | None:
    """The npm package for a sandbox on a Mac. A declared agent has none, and must do with what the image has."""
    if agent is None or agent.table:
        return None
    if not agent.is_on_npm:
        raise SettingsError(f"--sandbox: on a Mac the agent is installed from npm, which does not have {agent.title}")
    return agent.package


def _fault_of(kind: str) -> str | None:
    program = shutil.which(kind)
    if program is None:
        return "is not installed"
    if kind == "bwrap" and not shutil.which("nsenter"):
        return "needs nsenter, from util-linux"
    try:
        tried = subprocess.run([program, *_TRIALS[kind]], input=b"", capture_output=True, timeout=_TRIAL_S)
    except subprocess.TimeoutExpired:
        return "does not answer"
    return f"does not work ({last_line(tried.stderr.decode(errors='replace'))})" if tried.returncode else None
