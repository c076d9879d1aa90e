"""The version and size of an installed agent, where its files show them."""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from proxy.agents.agent import Agent
from proxy.runner.commands import is_script


@dataclass(frozen=True, slots=True)
class Install:
    version: str | None = None
    size_bytes: int | None = None  # with what it depends on, but not Node or Python


def install_of(agent: Agent, program: str) -> Install:
    """Measure an npm package, a Python environment or a single binary. Of a launcher script nothing is known."""
    path = Path(program).resolve()
    for folder in path.parents:
        manifest = _manifest(folder)
        if manifest.get("name") == agent.package:
            return Install(manifest.get("version"), _size(_with_dependencies(folder)))
    environment = path.parent.parent
    if (environment / "pyvenv.cfg").exists() and agent.name in environment.name:  # as pipx and uv make them
        prefix = f"{agent.package.replace('-', '_')}-"
        versions = (found.stem.removeprefix(prefix) for found in environment.glob(f"lib/*/*/{prefix}*.dist-info"))
        return Install(next(versions, None), _size({environment}))
    if agent.name in "/".join(path.parts[-3:]) and not is_script(path):
        return Install(size_bytes=path.stat().st_size)
    return Install()


def _manifest(package: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError):
        if isinstance(manifest := json.loads((package / "package.json").read_bytes()), dict):
            return manifest
    return {}


def _with_dependencies(package: Path) -> set[Path]:
    """The package's folder and those of its dependencies, which npm may have put beside it."""
    found, unread = {package}, [package]
    while unread:
        new = set(_dependencies(unread.pop())) - found
        found |= new
        unread += new
    return found


def _dependencies(package: Path) -> Iterator[Path]:
    manifest = _manifest(package)
    for name in (*manifest.get("dependencies", ()), *manifest.get("optionalDependencies", ())):
        places = (folder / "node_modules" / name for folder in (package, *package.parents))
        if place := next(filter(Path.is_dir, places), None):
            yield place.resolve()


def _size(folders: set[Path]) -> int:
    """The bytes in these folders. A file with several hard links counts once."""
    sizes = {}
    for folder in folders:
        for parent, _, names in os.walk(folder):
            for name in names:
                with suppress(OSError):
                    status = os.lstat(os.path.join(parent, name))
                    sizes[status.st_dev, status.st_ino] = status.st_size
    return sum(sizes.values())
