"""Read the files in which a user sets an agent up. One that does not exist is empty, and none is ever written."""

import logging
import os
import re
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path

import dotenv

from proxy.base import text_files
from proxy.base.errors import SettingsError
from shims.jsonio import Malformed, loads, merged
from shims.model import Json

_STRING = r'("(?:\\.|[^"\\])*")'
_COMMENT = re.compile(_STRING + r"|//[^\n]*|/\*[\s\S]*?\*/")
_TRAILING_COMMA = re.compile(_STRING + r"|,(?=\s*[}\]])")
_VARIABLE = re.compile(r"\$(\w+)|\$\{(\w+)}")


def read_text(path: Path) -> str:
    return text_files.read_text(path) if os.path.isfile(path) else ""


def parse_json(text: str, origin: object) -> Json:
    """Parse JSON that may hold comments and trailing commas."""
    for pattern in (_COMMENT, _TRAILING_COMMA):
        text = pattern.sub(lambda match: match[1] or " " * len(match[0]), text)
    return parse_strict_json(text, origin)


def parse_strict_json(text: str, origin: object) -> Json:
    try:
        settings = loads(text.strip() or "{}")
    except Malformed as error:
        raise SettingsError(f"{origin}: {error}") from None
    if not isinstance(settings, dict):
        raise SettingsError(f"{origin}: must be a JSON object")
    return settings


def read_json(path: Path) -> Json:
    return parse_json(read_text(path), path)


def read_toml(path: Path) -> Json:
    try:
        return tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise SettingsError(f"{path}: not valid TOML: {error}") from None


def read_yaml(path: Path) -> object:
    import yaml  # few agents need it, and every command imports this module

    try:
        return yaml.safe_load(read_text(path))
    except yaml.MarkedYAMLError as error:  # its own text would quote the line, which may hold a key
        raise SettingsError(f"{path}: not valid YAML: {error.problem} at line {error.problem_mark.line + 1}") from None
    except yaml.YAMLError:
        raise SettingsError(f"{path}: not valid YAML") from None


def read_dotenv(path: Path) -> dict[str, str]:
    """Such a file is often there for another program, so one that cannot be read is no error."""
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):
        return {}
    logging.getLogger("dotenv").setLevel(logging.ERROR)
    with text_files.open_text(path, errors="replace") as file:
        values = dotenv.dotenv_values(stream=file)
    return {name: value for name, value in values.items() if value is not None}


def layered(layers: Iterable[object]) -> Json:
    """Settings laid over each other. The last wins."""
    settings: Json = {}
    for layer in layers:
        settings = merged(settings, table(layer))
    return settings


def lookup(settings: object, *keys: str) -> object:
    """The value under these keys, or None."""
    for key in keys:
        settings = settings.get(key) if isinstance(settings, dict) else None
    return settings


def table(settings: object, *keys: str) -> Json:
    found = lookup(settings, *keys)
    return found if isinstance(found, dict) else {}


def text(settings: object, *keys: str) -> str:
    found = lookup(settings, *keys)
    return found if isinstance(found, str) else ""


def nested(keys: Iterable[str], value: object) -> Json:
    """The settings that hold only this value, under these keys."""
    first, *deeper = keys
    return {first: nested(deeper, value) if deeper else value}


def expanded(value: str, environ: Mapping[str, str]) -> str:
    """The value with `$NAME` and `${NAME}` filled in."""
    return _VARIABLE.sub(lambda found: environ.get(found[1] or found[2], found[0]), value)


def upwards(folder: Path) -> list[Path]:
    return [folder, *folder.parents]


def repository_of(folder: Path) -> Path:
    """The root of the git repository, or else the folder itself."""
    return next((each for each in upwards(folder) if os.path.exists(each / ".git")), folder)
