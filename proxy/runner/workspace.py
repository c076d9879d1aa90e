"""The folders of one run, its sandbox, and the processes that are started in them."""

import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import psutil

from proxy.agents.launching import Launch
from proxy.base.errors import ShimtapError
from proxy.base.secrets.command import scrubbed_evidence, scrubbed_text
from proxy.base.secrets.configured import Secret
from proxy.base.terminal import last_line
from proxy.runner.child import locate
from proxy.runner.output import Output
from proxy.runner.process_tree import is_alive
from proxy.runner.sandbox.walls import Sandbox, View, harmless
from proxy.runner.wiring import inherited

_MARK = "SHIMTAP_WORKSPACE"  # every process of a run inherits it, even one that leaves its parent
# shutil.rmtree gives up on folders that are read-only, as Go leaves them, or nested very deeply.
_REMOVE = 'command -p rm -rf "$0" || { command -p chmod -R u+rwX "$0"; command -p rm -rf "$0"; }'
_DYING_S = 5
_LEAST_ROOM_BYTES = 1 << 20


@dataclass(frozen=True, slots=True)
class ScriptResult:
    exit_code: int | None  # None if it ran out of time
    output: str  # without credentials
    was_tampered_with: bool = False  # the agent had left something where the check or its result belongs

    @property
    def last_words(self) -> str:
        if self.exit_code is None:
            return "it did not end in time"
        return last_line(self.output) or f"exit {self.exit_code}"


@dataclass(slots=True)
class Workspace:
    """A run's folders and sandbox. All is under `root`, except a `work` folder that is the user's own."""

    root: Path
    work: Path
    sandbox: Sandbox | None = None
    adopter: int | None = None  # the process that orphans of this run go to
    secrets: list[Secret] = field(default_factory=list)  # those that its commands could print

    @classmethod
    def create(cls, work: Path | None = None) -> Self:
        root = Path(tempfile.mkdtemp(prefix="shimtap-study-")).resolve()
        space = cls(root, work or root / "work")
        for folder in (space.work, space.home, space.temp):
            folder.mkdir(parents=True, exist_ok=True)
        return space

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.remove()

    @property
    def home(self) -> Path:
        return self.root / "home"

    @property
    def temp(self) -> Path:
        return self.root / "tmp"

    @property
    def variables(self) -> dict[str, str]:
        return {_MARK: str(self.root), "PWD": str(self.work), "TMPDIR": str(self.temp)}

    def view(self, readable: Iterable[Path] = ()) -> View:
        """What the agent sees inside the sandbox."""
        return View(self.work, (self.home, self.temp), tuple(readable))

    def outside(self, command: list[str]) -> Launch:
        """A command as the user would run it."""
        return Launch([locate(command[0]), *command[1:]], inherited(os.environ, "127.0.0.1") | self.variables)

    def walled(self, command: list[str], view: View) -> Launch:
        """A command that runs the agent's code, inside the sandbox if there is one. Its home is not the agent's."""
        if self.sandbox is None:
            return self.outside(command)
        home = Path(tempfile.mkdtemp(prefix="home-", dir=self.root))
        environ = harmless(os.environ) | self.variables | {"HOME": str(home), "PWD": str(view.folder)}
        view = View(view.folder, (home, self.temp), view.readable, view.hidden)
        return self.sandbox.enclose(Launch(command, environ), view)

    def run(self, launch: Launch, timeout_s: float, folder: Path | None = None) -> ScriptResult:
        with Output() as output:
            exit_code = _exit_code(launch.command, launch.environ, folder or self.work, output.descriptor, timeout_s)
            return ScriptResult(exit_code, scrubbed_evidence(output.text(), self.secrets))

    def scrubbed(self, message: str) -> str:
        return scrubbed_text(message, self.secrets)

    def check_sound(self) -> None:
        """Raises if the run has met a fault of this machine."""
        if shutil.disk_usage(self.root).free < _LEAST_ROOM_BYTES:
            raise ShimtapError(f"the disk that holds {self.root.parent} is full")
        if self.sandbox:
            self.sandbox.check_alive()

    def close_sandbox(self) -> None:
        if self.sandbox:
            self.sandbox.close()

    def end_processes(self) -> None:
        """End all that the run started, such as a server that the agent left behind."""
        self.close_sandbox()
        deadline = time.monotonic() + _DYING_S
        while (living := self._processes()) and time.monotonic() < deadline:  # one may start another as it dies
            for process in living:
                with suppress(psutil.Error):
                    process.kill()
            time.sleep(0.02)

    def remove(self) -> None:
        self.end_processes()
        subprocess.run(["/bin/sh", "-c", _REMOVE, self.root], capture_output=True)

    def _processes(self) -> set[psutil.Process]:
        found: set[psutil.Process] = set()
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.pid == self.adopter:
                    found.update(process.children(recursive=True))
                elif process.environ().get(_MARK) == str(self.root):
                    found |= {process, *process.children(recursive=True)}
        return {process for process in found if process.pid != os.getpid() and is_alive(process)}


def _exit_code(command: list[str], environ: Mapping[str, str], folder: Path, output: int, limit_s: float) -> int | None:
    try:
        return subprocess.call(
            command, cwd=folder, env=environ, stdin=subprocess.DEVNULL, stdout=output, stderr=output, timeout=limit_s
        )
    except subprocess.TimeoutExpired:
        return None
