"""Keep credentials out of what is stored, logged or told to a client."""

import re
from collections.abc import Iterable
from urllib.parse import quote, urlsplit

from proxy.records import Headers

REMOVED = "[removed]"

_SECRET_NAME = re.compile(r"auth|key|secret|cookie|password|credential|signature|token(?!s)")
_HARMLESS_NAME = re.compile(r"idempotency|websocket|www-authenticate|:authority")
_MIN_LENGTH = 8  # shorter ones are dummies such as "x", and removing them would mangle ordinary text


def is_secret_name(name: str) -> bool:
    name = name.lower()
    return bool(_SECRET_NAME.search(name)) and not _HARMLESS_NAME.search(name)


def bare_url(url: str) -> str:
    """A URL without the parts that can hold a credential."""
    parts = urlsplit(url)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2], query="", fragment="").geturl()


class Scrubber:
    """Removes the credentials that are known to one call."""

    def __init__(self, secrets: Iterable[str | None]) -> None:
        self._secrets: list[str] = []
        self.learn(secrets)

    def learn(self, secrets: Iterable[str | None]) -> None:
        found = {secret for secret in secrets if secret and len(secret) >= _MIN_LENGTH and secret.isprintable()}
        spellings = {form for secret in found for form in (secret, quote(secret, safe=""), secret.replace("/", r"\/"))}
        self._secrets = sorted(spellings.union(self._secrets), key=len, reverse=True)

    def text(self, text: str) -> str:
        """For errors, paths and headers, where any key is out of place."""
        for secret in self._secrets:
            text = text.replace(secret, REMOVED)
        return text

    def error_body(self, body: bytes) -> bytes:
        for secret in self._secrets:
            body = body.replace(secret.encode(), REMOVED.encode())
        return body

    def content(self, body: bytes) -> bytes:
        """For conversations, where a dummy such as "not-needed" may well be just words."""
        for secret in self._secrets:
            if len(secret) >= 16 or (re.search(r"\d", secret) and not secret.isdigit()):
                body = body.replace(secret.encode(), REMOVED.encode())
        return body

    def headers(self, headers: Headers) -> Headers:
        return {name: REMOVED if is_secret_name(name) else self.text(value) for name, value in headers.items()}
