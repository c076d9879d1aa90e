"""An empty home for an agent, so that the user's own instructions, skills and servers have no part in a run."""

import json
from collections.abc import Mapping
from pathlib import Path

from proxy.agents import AGENTS, user_files
from proxy.agents.launching import OwnFolder

_XDG_FOLDERS = ("XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME", "XDG_CACHE_HOME")


def moved_into(home: Path, environ: Mapping[str, str]) -> dict[str, str]:
    """The environment for a fresh home. Of the user's settings, only a refusal of telemetry comes along."""
    folders = [agent.own_folder for agent in AGENTS.values()]
    for folder in folders:
        _copy_opt_outs(folder, environ, home)
    leading_back = {*_XDG_FOLDERS, *(name for folder in folders for name in folder.variables)}
    kept = {name: value for name, value in environ.items() if name not in leading_back}
    return kept | {"HOME": str(home), **{name: str(home) for name in ("USERPROFILE",) if name in kept}}


def _copy_opt_outs(folder: OwnFolder, environ: Mapping[str, str], home: Path) -> None:
    if not folder.opt_outs:
        return
    source = folder.find(environ) / folder.settings
    is_toml = source.suffix == ".toml"
    theirs = user_files.read_toml(source) if is_toml else user_files.read_json(source)
    chosen = {
        key: value for key in folder.opt_outs if (value := user_files.lookup(theirs, *key.split("."))) is not None
    }
    if not chosen:
        return
    target = home / folder.default / folder.settings
    target.parent.mkdir(parents=True, exist_ok=True)
    if is_toml:
        target.write_text("".join(f"{key} = {json.dumps(value)}\n" for key, value in chosen.items()), "utf-8")
    else:
        settings = user_files.layered(user_files.nested(key.split("."), value) for key, value in chosen.items())
        target.write_text(json.dumps(settings), "utf-8")
