"""Read the settings: flags first, then SHIMTAP_* variables, then a TOML file."""

import os
import re
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import platformdirs
from pydantic import (
    ValidationError,
)
from pydantic_settings import EnvSettingsSource
from pydantic_settings import SettingsError as UnreadableVariable

from proxy.base.errors import SettingsError
from proxy.base.settings.model import Settings
from proxy.base.text_files import read_text

_REPEATED_FLAGS = {"faults": "--fault", "masks": "--mask"}

Spelling = Callable[[str], str]  # from a setting's name to what its user typed


def as_flag(name: str) -> str:
    return _REPEATED_FLAGS.get(name, f"--{name.replace('_', '-')}")


def load_settings(config: Path | None = None, spelt: Spelling = as_flag, **flags: Any) -> Settings:
    """A flag that is None was not given."""
    flags = {name: value for name, value in flags.items() if value is not None}
    path = config or (Path(named) if (named := os.environ.get("SHIMTAP_CONFIG")) else None)
    default_path = platformdirs.user_config_path("shimtap", False) / "config.toml"
    path = path or (default_path if default_path.exists() else None)
    from_file = _read_toml(path) if path else {}
    try:
        from_env = EnvSettingsSource(Settings)()
    except UnreadableVariable as error:
        name = re.findall(r'"(\w+)"', str(error))[0]
        raise SettingsError(f"SHIMTAP_{name.upper()}: must be JSON") from None
    if "upstream" in flags or "upstream" in from_env:
        from_file.pop("routes", None)  # an upstream named for this run takes every call
    try:
        return Settings(**{**from_file, **from_env, **flags})
    except ValidationError as error:
        problem = error.errors()[0]
        message = "no such setting" if problem["type"] == "extra_forbidden" else problem["msg"]
        message = message.removeprefix("Value error, ")
        key = ".".join(str(part) for part in problem["loc"] if part != "[key]")
        if not key:
            key, _, message = message.partition(": ")
        name = key.partition(".")[0]
        where = f"{path}: {key}"
        if name in flags:
            where = spelt(name)
        elif name in from_env:
            where = f"SHIMTAP_{name.upper()}"
        raise SettingsError(f"{where}: {message}") from None


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        table = tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise SettingsError(f"{path}: not valid TOML: {error}") from None
    if "upstream_key" in table:
        raise SettingsError(f"{path}: upstream_key: set SHIMTAP_UPSTREAM_KEY instead, so that no file holds the key")
    return table
