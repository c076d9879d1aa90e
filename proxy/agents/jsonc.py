"""Agents' settings files: JSON that may hold comments and trailing commas."""

import re

from proxy.errors import SettingsError
from shims.jsonio import Malformed, loads
from shims.model import Json

_STRING = r'("(?:\\.|[^"\\])*")'
_COMMENT = re.compile(_STRING + r"|//[^\n]*|/\*[\s\S]*?\*/")
_TRAILING_COMMA = re.compile(_STRING + r"|,(?=\s*[}\]])")


def parse(text: str, origin: str) -> Json:
    plain = _TRAILING_COMMA.sub(r"\1", _COMMENT.sub(r"\1", text.removeprefix("\ufeff")))
    try:
        settings = loads(plain.strip() or "{}")
    except Malformed as error:
        raise SettingsError(f"{origin}: {error}") from None
    if not isinstance(settings, dict):
        raise SettingsError(f"{origin}: must be a JSON object")
    return settings


def merged(base: Json, changes: Json) -> Json:
    out = dict(base)
    for key, value in changes.items():
        both_tables = isinstance(value, dict) and isinstance(out.get(key), dict)
        out[key] = merged(out[key], value) if both_tables else value
    return out
