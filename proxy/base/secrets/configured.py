"""The credentials in an upstream's settings. A gateway may call one anything, so all values count but the plain."""

from base64 import b64encode
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal
from urllib.parse import parse_qsl, unquote, urlsplit

from proxy.base.secrets.names import is_plain_setting, is_secret_name


@dataclass(frozen=True, slots=True)
class Placed:
    """A credential with the place where it is sent, from which it can be removed however short it is."""

    place: Literal["header", "query", "field"]
    name: str
    value: str


Secret = str | Placed | None


def configured_secrets(url: str, headers: Mapping[str, str], body: Mapping[str, Any]) -> list[Secret]:
    parts = urlsplit(url)
    found: list[Secret] = []
    if parts.username or parts.password:
        login = unquote(f"{parts.username}:{parts.password or ''}")
        found += [b64encode(login.encode()).decode(), login, unquote(parts.password or parts.username or "")]
    found += [Placed("query", name, value) for name, value in parse_qsl(parts.query) if not is_plain_setting(name)]
    found += [Placed("header", name.lower(), value) for name, value in headers.items() if not is_plain_setting(name)]
    return [*found, *_in_fields("", body, is_plain=False)]


def _in_fields(name: str, value: Any, *, is_plain: bool) -> Iterator[Secret]:
    """`is_plain`: the value is part of a plain setting."""
    if isinstance(value, Mapping):
        for inner_name, inner in value.items():
            yield from _in_fields(inner_name, inner, is_plain=is_plain or is_plain_setting(inner_name))
    elif isinstance(value, list):
        for item in value:
            yield from _in_fields(name, item, is_plain=is_plain)
    elif isinstance(value, str) and is_secret_name(name):
        yield Placed("field", name, value)
    elif isinstance(value, str) and not is_plain and value.count(" ") <= 1:  # with more it is prose
        yield value
