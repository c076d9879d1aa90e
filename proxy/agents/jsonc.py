"""Agents' settings files: JSON that may hold comments and trailing commas."""

import re
from pathlib import Path

from proxy.base.errors import SettingsError
from shims.jsonio import Malformed, loads
from shims.model import Json

_STRING = r'("(?:\\.|[^"\\])*")'
_COMMENT = re.compile(_STRING + r"|//[^\n]*|/\*[\s\S]*?\*/|\A\ufeff")
_TRAILING_COMMA = re.compile(_STRING + r"|,(?=\s*[}\]])")


def without_comments(text: str) -> str:
    """Spaces take their place, so that a position in the result is a position in the text."""
    return _COMMENT.sub(_blanked, text)


def plain(text: str) -> str:
    """As plain JSON, with the same positions."""
    return _TRAILING_COMMA.sub(_blanked, without_comments(text))


def _blanked(match: re.Match[str]) -> str:
    return match[1] or " " * len(match[0])


def parse(text: str, origin: object) -> Json:
    try:
        settings = loads(plain(text).strip() or "{}")
    except Malformed as error:
        raise SettingsError(f"{origin}: {error}") from None
    if not isinstance(settings, dict):
        raise SettingsError(f"{origin}: must be a JSON object")
    return settings


def read_text(path: Path) -> str:
    """A file that does not exist is an empty one. Line ends stay as they are."""
    try:
        return path.read_bytes().decode()
    except FileNotFoundError:
        return ""
    except OSError as error:
        raise SettingsError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise SettingsError(f"cannot read {path}: it is not UTF-8") from None


def read(path: Path) -> Json:
    return parse(read_text(path), path)


def lookup(settings: object, *keys: str) -> object:
    """The value under these keys, or None."""
    for key in keys:
        settings = settings.get(key) if isinstance(settings, dict) else None
    return settings
