"""What every kind of sandbox has in common: what a command sees, and the gate that leads to the proxy."""

import io
import os
import re
import subprocess
import sys
import tempfile
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from proxy.agents.launching import Launch
from proxy.base.errors import ShimtapError
from proxy.base.secrets.names import ends_in_secret
from proxy.base.terminal import last_line
from proxy.runner.sandbox import tunnel

SYSTEM_FOLDERS = tuple(map(Path, ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store")))
SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
# Not all of /etc, where root could read keys and passwords.
_IN_ETC = (
    *("alternatives", "ld.so.*", "passwd", "group", "nsswitch.conf", "localtime", "os-release", "mime.types"),
    *("ssl/certs", "ssl/openssl.cnf", "pki/ca-trust", "pki/tls/certs", "ca-certificates", "crypto-policies"),
    *("python3*", "java*", "perl", "fonts", "terminfo", "protocols", "services"),
)
_HARMLESS_VARIABLE = re.compile(
    r"LANG|LANGUAGE|LC_\w+|TZ|TERM|COLORTERM|IS_SANDBOX|DO_NOT_TRACK"
    r"|(\w+_)?(NO|DISABLE|SUPPRESS)_\w+|\w+_(DISABLED|ENABLED|OFFLINE|ANALYTICS|CHECK_UPDATE)"
)
_STARTING_S = 120
_ENDING_S = 10


class SandboxFailed(ShimtapError):
    """A fault of the setup, which says nothing about the agent."""


@dataclass(frozen=True, slots=True)
class Walls:
    """What the user asked of a sandbox."""

    kind: str
    allows_network: bool = False
    readable: tuple[Path, ...] = ()  # on top of the system's programs and the agent's install
    hidden: tuple[Path, ...] = ()  # stay out of sight even if they lie within something that is shown


class Mount(NamedTuple):
    path: Path
    access: Literal["read", "write", "none", "link"]


@dataclass(frozen=True, slots=True)
class View:
    """What one command sees of this machine, apart from the system's programs. Each is at its own path."""

    folder: Path  # the command starts in it, and may write to it
    writable: tuple[Path, ...] = ()
    readable: tuple[Path, ...] = ()
    hidden: tuple[Path, ...] = ()
    links: tuple[Path, ...] = ()  # to programs, which find their other files by their real paths

    def mounts(self, walls: Walls, system: Iterable[Path]) -> list[Mount]:
        """The mounts, each after those that hold it. A path that is asked for by name is never hidden."""
        shown = {path: Mount(path, "read") for path in (*system, *walls.readable, *self.readable) if path.exists()}
        shown |= {path: Mount(path, "link") for path in self.links}
        shown |= {path: Mount(path, "write") for path in (self.folder, *self.writable)}
        covered = {}
        for secret in (path.resolve() for path in (*walls.hidden, *self.hidden) if path.exists()):
            for path in shown:
                if path.resolve() in secret.parents:
                    place = path / secret.relative_to(path.resolve())
                    covered[place] = Mount(place, "none")
        mounts: list[Mount] = []
        for mount in sorted((covered | shown).values()):
            holder = next((each for each in reversed(mounts) if each.path in mount.path.parents), None)
            as_held = ("read", "write") if mount.access == "link" else (mount.access,)
            if not (holder and holder.access in as_held):
                mounts.append(mount)
        return mounts


class Held:
    """A process that says one line when it is ready, and lives until its input is closed, by us or by our death."""

    def __init__(self, what: str, command: list[str], ready: str) -> None:
        with tempfile.TemporaryFile() as errors:
            self.process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=errors, start_new_session=True
            )
            assert self.process.stdin and self.process.stdout
            self.input, self.output = self.process.stdin, self.process.stdout
            impatience = threading.Timer(_STARTING_S, self.process.kill)
            impatience.start()
            lines = (line.decode(errors="replace").strip() for line in self.output)
            self.said = next((line for line in lines if re.fullmatch(ready, line)), "")
            impatience.cancel()
            if not self.said:
                self.close()
                errors.seek(0)
                why = last_line(errors.read().decode(errors="replace")) or "it said nothing"
                raise SandboxFailed(f"{what} did not start: {why}")

    def discard_output(self) -> None:
        """Read on and keep nothing, since a server that logs to a full pipe would hang."""

        def drain() -> None:
            while self.output.read(io.DEFAULT_BUFFER_SIZE):
                pass

        threading.Thread(target=drain, daemon=True).start()

    def close(self) -> None:
        with suppress(OSError):
            self.input.close()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(_ENDING_S)
        self.process.kill()
        self.process.wait()


class Sandbox(ABC):
    """One run's walls. Closing it ends every process inside."""

    runs_our_programs = sys.platform == "linux"  # elsewhere a container is on another system than ours
    shows_processes = False  # whether they are our descendants, so that their memory can be measured

    def __init__(self, walls: Walls, gate_command: list[str]) -> None:
        """`gate_command` ends in a Python interpreter."""
        self.walls = walls
        self._closing = threading.Lock()
        source = Path(tunnel.__file__).read_text("utf-8")
        self._gate = Held(f"the {walls.kind} sandbox", [*gate_command, "-I", "-S", "-c", source], ready=r"\d+")
        self._tunnel = tunnel.Tunnel(self._gate.output, self._gate.input)
        threading.Thread(target=self._tunnel.receive, daemon=True).start()

    def lead_to(self, port: int) -> int:
        """Open the way to this port of our loopback. Returns the port by which it is reached from inside."""
        self._tunnel.target = port
        return int(self._gate.said)

    def folder_inside(self, folder: Path) -> str:
        return str(folder)

    @abstractmethod
    def enclose(self, launch: Launch, view: View) -> Launch:
        """The launch that runs this one inside the sandbox. Both have their whole environment."""

    @abstractmethod
    def end_commands(self) -> None:
        """End all that runs inside, but leave the sandbox fit for another command."""

    def check_alive(self) -> None:
        if self._gate.process.poll() is not None:
            raise SandboxFailed(f"the {self.walls.kind} sandbox ended before the run did")

    def close(self) -> None:
        """End the sandbox. This is safe in any thread, and more than once."""
        with self._closing:
            self._release()

    def _release(self) -> None:
        self._gate.close()


def system_files() -> list[Path]:
    return [*SYSTEM_FOLDERS, *(path for pattern in _IN_ETC for path in Path("/etc").glob(pattern))]


def own_python() -> Path:
    """The interpreter that runs shimtap, outside any virtual environment."""
    return Path(sys.executable).resolve()


def harmless(environ: Mapping[str, str]) -> dict[str, str]:
    """The user's variables that go into a sandbox: language, terminal, and switches such as DISABLE_TELEMETRY."""
    kept = {name: value for name, value in environ.items() if _HARMLESS_VARIABLE.fullmatch(name)}
    kept = {name: value for name, value in kept.items() if not ends_in_secret(name)}
    return kept | {"PATH": environ.get("PATH", os.defpath)}
