"""The folders of one run, and the processes that are started in them."""

import os
import shutil
import subprocess
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Self

import psutil

from proxy.base.errors import SettingsError
from proxy.base.terminal import one_line
from proxy.runner.child import locate
from proxy.runner.study.task import CHECK, SETUP, Task
from proxy.runner.wiring import inherited

_MARK = "SHIMTAP_WORKSPACE"  # every process of a run inherits it, even one that leaves its parent
_SHORTEST_SCRIPT_LIMIT_S = 120
_READ_BYTES = 200_000  # from each end of an output
_DYING_S = 5


@dataclass(frozen=True, slots=True)
class ScriptResult:
    exit_code: int | None  # None if it ran out of time
    output: str

    @property
    def last_words(self) -> str:
        if self.exit_code is None:
            return "it did not end in time"
        return last_line(self.output) or f"exit {self.exit_code}"


@dataclass(frozen=True, slots=True)
class Workspace:
    """All that one run writes is under `root`, so a sandbox needs to open only that."""

    root: Path

    @classmethod
    def create(cls) -> Self:
        space = cls(Path(tempfile.mkdtemp(prefix="shimtap-study-")).resolve())
        for folder in (space.work, space.home, space.temp):
            folder.mkdir()
        return space

    @property
    def work(self) -> Path:
        return self.root / "work"

    @property
    def home(self) -> Path:
        return self.root / "home"

    @property
    def temp(self) -> Path:
        return self.root / "tmp"

    @property
    def variables(self) -> dict[str, str]:
        return {_MARK: str(self.root), "PWD": str(self.work), "TMPDIR": str(self.temp)}

    def set_up(self, task: Task, timeout_s: float) -> None:
        try:
            task.copy_files(self.work)
        except OSError as error:
            raise SettingsError(f"cannot copy {error.filename}: {error.strerror}") from None
        if task.has(SETUP) and (result := self._run_script(task, SETUP, timeout_s)).exit_code != 0:
            raise SettingsError(f"{task.folder / SETUP} failed: {result.last_words}")

    def check(self, task: Task, timeout_s: float) -> ScriptResult | None:
        self.work.mkdir(parents=True, exist_ok=True)  # the agent may have removed it
        return self._run_script(task, CHECK, timeout_s) if task.has(CHECK) else None

    def end_processes(self) -> None:
        """Kill all that the run started, such as a server that the agent left behind."""
        deadline = time.monotonic() + _DYING_S
        while (living := self._processes()) and time.monotonic() < deadline:  # one may start another as it dies
            for process in living:
                with suppress(psutil.Error):
                    process.kill()
            time.sleep(0.02)

    def remove(self) -> None:
        self.end_processes()
        for folder, inner, _ in os.walk(self.root):  # Go, for one, leaves folders that are read-only
            for path in (Path(folder, name) for name in inner):
                if not path.is_symlink():
                    with suppress(OSError):
                        path.chmod(0o700)
        shutil.rmtree(self.root, ignore_errors=True)

    def _run_script(self, task: Task, name: str, timeout_s: float) -> ScriptResult:
        environ = inherited(os.environ, "127.0.0.1") | self.variables
        with task.script(name) as script, tempfile.TemporaryFile() as output:
            try:
                exit_code: int | None = subprocess.call(
                    [locate("bash"), script, self.work],
                    cwd=self.work,
                    env=environ,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    timeout=max(timeout_s, _SHORTEST_SCRIPT_LIMIT_S),
                )
            except subprocess.TimeoutExpired:
                exit_code = None
            return ScriptResult(exit_code, read_ends(output))

    def _processes(self) -> set[psutil.Process]:
        found = set()
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.pid != os.getpid() and process.environ().get(_MARK) == str(self.root):
                    found |= {process, *process.children(recursive=True)}
        return found


def read_ends(file: IO[bytes]) -> str:
    """An output can be larger than memory, and its middle will not be kept anyway."""
    size = os.fstat(file.fileno()).st_size
    data = os.pread(file.fileno(), _READ_BYTES, 0)
    data += os.pread(file.fileno(), _READ_BYTES, max(size - _READ_BYTES, len(data)))
    return data.decode(errors="replace")


def last_line(output: str) -> str:
    return one_line(output.strip().rpartition("\n")[2], 200)
