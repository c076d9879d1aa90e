"""Remove credentials whose values are known.

Each credential is expanded into its spellings: the value and the parts of it that a server might echo, each as it is,
in a URL and in JSON. Scrubbing replaces those strings, the longest first.

Clients send dummy keys that are ordinary words. So a short value is not searched for, and one that could be a word is
removed from errors, paths and headers, but not from a conversation.
"""

import json
import re
from base64 import b64decode
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import parse_qsl, quote, quote_plus, urlencode, urlsplit

from msgspec.structs import replace

from proxy.base.records import Detail, Headers
from proxy.base.secrets.configured import Placed, Secret
from proxy.base.secrets.names import is_private_header, is_secret_name

REMOVED = "[removed]"

_MIN_LENGTH = 8  # shorter ones are dummies such as "x", and removing them would mangle ordinary text
_MIN_QUERY_LENGTH = 5  # nobody puts a dummy in a URL
_LARGEST_REMEMBERED = 8192
_MANY_SPELLINGS = 100
_MAX_SEARCHED_BYTES = 2**30  # with many spellings, more would hold up every other call
_WITH_SCHEME = re.compile(r"([A-Za-z-]+) +(\S+)")


class _Spelling(NamedTuple):
    text: str
    replacement: str
    in_content: bool  # it cannot be ordinary words, so it is removed from conversations too


class Scrubber:
    """Removes the credentials that are known to one call."""

    def __init__(self, secrets: Iterable[Secret] = ()) -> None:
        self._spellings: list[_Spelling] = []  # the longest first, since one may hold another
        self._places: set[tuple[str, str]] = set()
        self.learn(secrets)

    def learn(self, secrets: Iterable[Secret]) -> None:
        spellings = set(self._spellings)
        for secret in filter(None, secrets):
            is_large = isinstance(secret, str) and len(secret) > _LARGEST_REMEMBERED
            spellings.update(_spellings(secret) if is_large else _remembered_spellings(secret))
            if isinstance(secret, Placed):
                self._places.add((secret.place, secret.name))
        self._spellings = sorted(spellings, key=lambda spelling: (-len(spelling.text), spelling))

    def text(self, text: str) -> str:
        """Scrub an error, a path or a header, where any key is out of place."""
        for spelling in self._spellings:
            text = text.replace(spelling.text, spelling.replacement)
        return text

    def error_body(self, body: bytes) -> bytes:
        return _without(body, self._spellings)

    def content(self, body: bytes) -> bytes:
        """Scrub a conversation, where a dummy key such as "not-needed" may well be just words."""
        return _without(body, [spelling for spelling in self._spellings if spelling.in_content])

    def detail(self, detail: Detail) -> Detail:
        """A copy with clean headers and URLs."""
        attempts = [
            replace(
                attempt,
                url=self.url(attempt.url),
                request_headers=self.headers(attempt.request_headers),
                response_headers=self.headers(attempt.response_headers),
            )
            for attempt in detail.attempts
        ]
        return replace(
            detail,
            request_headers=self.headers(detail.request_headers),
            response_headers=self.headers(detail.response_headers),
            attempts=attempts,
        )

    def headers(self, headers: Headers) -> Headers:
        clean = {name: REMOVED if self._hides_header(name) else self.text(value) for name, value in headers.items()}
        if "location" in clean:  # a link to a download is signed in its query
            clean["location"] = self.url(clean["location"])
        return clean

    def url(self, url: str) -> str:
        """A URL or a path, with its query."""
        path, _, query = url.partition("?")
        pairs = [
            (self.text(name), REMOVED if self._hides_parameter(name) else self.text(value))
            for name, value in parse_qsl(query, keep_blank_values=True)
        ]
        return self.text(path) + (f"?{urlencode(pairs)}" if pairs else "")

    def _hides_header(self, name: str) -> bool:
        return is_private_header(name) or ("header", name) in self._places

    def _hides_parameter(self, name: str) -> bool:
        is_azure_key = name == "code"
        return is_secret_name(name) or is_azure_key or ("query", name) in self._places


def bare_url(url: str) -> str:
    """A URL without the parts that can hold a credential."""
    parts = urlsplit(url)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2], query="", fragment="").geturl()


def is_no_word(value: str) -> bool:
    return any(map(str.isdigit, value)) and not value.isdigit()


def secrets_in_headers(headers: Headers) -> list[Secret]:
    """A header that was sent twice holds both values."""
    return [value for name, joined in headers.items() if is_secret_name(name) for value in joined.split(", ")]


def secrets_in_query(query: Iterable[tuple[str, str]]) -> list[Secret]:
    return [Placed("query", name, value) for name, value in query if value and is_secret_name(name)]


def _without(body: bytes, spellings: list[_Spelling]) -> bytes:
    if len(spellings) > _MANY_SPELLINGS and len(spellings) * len(body) > _MAX_SEARCHED_BYTES:
        return b'{"removed":"this call has too many credentials to look for them in so large a body"}'
    for spelling in spellings:
        body = body.replace(spelling.text.encode(), spelling.replacement.encode())
    return body


def _spellings(secret: str | Placed) -> list[_Spelling]:
    found: list[_Spelling] = []
    min_length = _MIN_LENGTH
    if isinstance(secret, Placed):
        found += _beside_its_name(secret)
        if secret.place == "query" and is_no_word(secret.value):
            min_length = _MIN_QUERY_LENGTH
    value = secret.value if isinstance(secret, Placed) else secret
    for part in _parts(value):
        if len(part) >= min_length and part.isprintable():
            in_content = len(part) >= 16 or (len(part) >= _MIN_LENGTH and is_no_word(part))
            found += [_Spelling(form, REMOVED, in_content) for form in _escaped(part)]
    return found


_remembered_spellings = lru_cache(256)(_spellings)


def _beside_its_name(secret: Placed) -> list[_Spelling]:
    if secret.place == "query":
        return [
            _Spelling(f"{secret.name}={form}", f"{secret.name}={REMOVED}", False) for form in _escaped(secret.value)
        ]
    if secret.place == "field":
        name, value = (json.dumps(text, ensure_ascii=False) for text in (secret.name, secret.value))
        sent, kept = f"{name}:{value}", f'{name}:"{REMOVED}"'
        return [_Spelling(sent, kept, True), _Spelling(_in_json(sent), _in_json(kept), False)]
    return []


def _parts(value: str) -> Iterator[str]:
    """A server may echo just the token of `Token abc`, one cookie of several, or the password in a Basic login."""
    if with_scheme := _WITH_SCHEME.fullmatch(value):
        value = with_scheme[2]
    yield value.rstrip("=")  # padding is often dropped or escaped
    if ";" in value:
        yield from (cookie.partition("=")[2].rstrip("=") for cookie in value.split(";"))
    with suppress(ValueError):
        yield b64decode(value, validate=True).decode().partition(":")[2]


def _in_json(text: str) -> str:
    return json.dumps(text)[1:-1]


def _escaped(value: str) -> set[str]:
    """The spellings of a value: as it is, in a URL, and in the JSON of several libraries."""
    in_json = _in_json(value)
    in_urls = {quote(value, safe=""), quote(value), quote_plus(value)}
    return {value, *in_urls, in_json, in_json.replace("/", r"\/"), in_json.replace("+", r"\u002B")}
