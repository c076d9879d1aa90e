"""The options of a sandbox, which `run`, `study run` and `study check` share."""

import os
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from proxy.base.errors import SettingsError
from proxy.cli import options

if TYPE_CHECKING:
    from proxy.runner.sandbox.walls import Walls


class Kind(StrEnum):
    auto = "auto"
    bwrap = "bwrap"
    podman = "podman"
    docker = "docker"
    none = "none"


_ABOUT = "Wall the agent in: it gets its folder and the proxy, but not your files, keys or network."
Sandbox = Annotated[Kind | None, options.option("|".join(Kind), _ABOUT)]
AllowNetwork = Annotated[bool, options.switch("--allow-network", "Let the sandbox use the network.")]
AllowRead = Annotated[list[Path] | None, options.option("PATH", "Let the sandbox read this too. Repeatable.")]


def walls_from(
    kind: Kind | None, allow_network: bool, allow_read: list[Path] | None, config: Path | None
) -> "Walls | None":
    if kind in (None, Kind.none):
        if kind is None and (allow_network or allow_read):
            flag = "--allow-network" if allow_network else "--allow-read"
            raise SettingsError(f"{flag}: means something only with --sandbox")
        return None
    from proxy.runner.sandbox.walls import Walls

    readable = tuple(Path(os.path.abspath(path.expanduser())) for path in allow_read or [])
    return Walls(str(kind), allow_network, readable, hidden=(config.absolute(),) if config else ())
