"""What a program needs of this machine to run: its install, and that of its interpreter. No more of it is shown."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from proxy.runner.sandbox.walls import SYSTEM_PATH, Mount

_SHELLS = ("sh", "bash", "dash", "env")  # every system and image has its own
_LINKED = re.compile(r"(\S+) => (/.*) \(0x")
_OF_GLIBC = re.compile(r"(?:lib(?:c|m|dl|rt|pthread|util|resolv)\.so|.*ld-linux)")


def spelled_out(command: list[str], environ: Mapping[str, str]) -> tuple[list[str], set[Path]]:
    """The command with whole paths and its script's interpreter, so that it needs no PATH; and what it must read."""
    found = shutil.which(command[0], path=environ.get("PATH"))
    if found is None or Path(found).name in _SHELLS:
        return command, set()
    program = Path(os.path.abspath(found))
    if not _environment_of(program):  # which Python finds by the path that it was started with
        program = program.resolve()
    started, needed = spelled_out(interpreter, environ) if (interpreter := _interpreter_of(program)) else ([], set())
    return [*started, str(program), *command[1:]], needed | _install_of(program)


def found_on_path(names: Iterable[str], environ: Mapping[str, str]) -> Iterator[Path]:
    """Programs that something inside will start by name, and their interpreters."""
    for found in filter(None, (shutil.which(name, path=environ.get("PATH")) for name in names)):
        if Path(found).name not in _SHELLS:
            yield Path(os.path.abspath(found))
            yield from found_on_path(_interpreter_of(Path(found))[:1], environ)


def shared_libraries(program: Path) -> list[Path]:
    """The libraries that a program is linked with, except glibc's, which work only with their own loader."""
    if not shutil.which("ldd"):
        return []
    listing = subprocess.run(["ldd", program], capture_output=True, text=True).stdout
    return [Path(path) for name, path in _LINKED.findall(listing) if not _OF_GLIBC.match(name)]


def path_inside(environ: Mapping[str, str], mounts: list[Mount]) -> str:
    """PATH without the folders in which nothing is shown."""
    shown = [mount.path for mount in mounts if mount.access != "none"]
    entries = [Path(entry) for entry in os.get_exec_path(environ) if os.path.isabs(entry)]
    kept = [entry for entry in entries if any(entry.is_relative_to(path) or entry == path.parent for path in shown)]
    return os.pathsep.join(dict.fromkeys([*map(str, kept), *SYSTEM_PATH.split(":")]))


def _install_of(program: Path) -> set[Path]:
    if environment := _environment_of(program):
        return {environment, *_base_of(environment)}
    if modules := [folder for folder in program.parents if folder.name == "node_modules"]:
        return {modules[-1]}  # npm puts a package's dependencies beside it
    libraries = program.parent.parent / "lib"
    return {program, libraries} if program.parent.name == "bin" and libraries.is_dir() else {program}


def _environment_of(program: Path) -> Path | None:
    folder = program.parent.parent
    return folder if (folder / "pyvenv.cfg").is_file() else None


def _base_of(environment: Path) -> set[Path]:
    """The Python that a virtual environment was made from, by the path that its links use and by its real one."""
    settings = (line.partition("=") for line in (environment / "pyvenv.cfg").read_text("utf-8").splitlines())
    homes = {Path(value.strip()) for name, _, value in settings if name.strip() == "home"}
    homes.add((environment / "bin/python").resolve().parent)
    return {path for home in homes for path in (*home.glob("python*"), home.parent / "lib")}


def _interpreter_of(program: Path) -> list[str]:
    """The words after `#!`."""
    with suppress(OSError), program.open("rb") as file:
        if file.read(2) == b"#!":
            words = os.fsdecode(file.readline(512)).split()
            is_by_env = len(words) > 1 and Path(words[0]).name == "env"
            return [word for word in words[1:] if word != "-S"] if is_by_env else words
    return []
