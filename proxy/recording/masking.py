"""Mask the secrets in a session's content, before it leaves the machine."""

import re
from collections import defaultdict
from typing import TypeVar

from msgspec.structs import replace

from proxy.records import Detail, Record, Session
from proxy.secrets import Scrubber
from proxy.secrets.command import scrubbed_session
from proxy.secrets.scrubber import is_no_word
from proxy.secrets.search import Sighting, find_secrets, replaced
from shims.jsonio import dumps, loads_as
from shims.notes import Note

MASK_MARK = "[masked:"

T = TypeVar("T")

_STRING_FIELD = re.compile(rb'"(\w{1,40})": ?"([^"\\]*+(?:\\.[^"\\]*+)*+)"')
_KEY_MATERIAL = re.compile(rb"[A-Za-z0-9+/]{40}")
_MIN_REPEATED = 8


class Masking:
    """Masks one session, and counts what it masked."""

    def __init__(self) -> None:
        self._values: set[bytes] = set()
        self._shapeless: set[bytes] = set()
        self._known: re.Pattern[bytes] | None = None
        self._known_count = 0

    @property
    def count(self) -> int:
        """Of distinct secrets."""
        return len(self._values)

    def learn(self) -> bool:
        """Look from now on for each secret that only its context gave away. True if there are new ones."""
        if len(self._shapeless) == self._known_count:
            return False
        self._known = re.compile(b"|".join(map(re.escape, sorted(self._shapeless, reverse=True))))
        self._known_count = len(self._shapeless)
        return True

    def find(self, data: bytes) -> list[Sighting]:
        return find_secrets(data, self._known)

    def data(self, data: bytes) -> bytes:
        return replaced(data, self.find(data), self.mark)

    def mark(self, secret: Sighting) -> bytes:
        """What stands in a secret's place."""
        self._values.add(_identity(secret))
        is_distinctive = len(secret.value) >= _MIN_REPEATED and is_no_word(secret.value.decode(errors="replace"))
        if secret.by_context and is_distinctive:
            self._shapeless.add(secret.value)
        return _mark(secret)

    def session(self, session: Session) -> Session:
        return scrubbed_session(self._struct(session))

    def record(self, record: Record) -> Record:
        call, detail = self._struct(record.call), self._struct(_scrubbed(record.detail))
        call = replace(call, path=Scrubber().url(call.path))
        bodies = {slot: self.data(body) for slot, body in record.bodies.items()}
        responses = [body for slot, body in bodies.items() if "response" in slot]
        is_in_reply = detail.reply != record.detail.reply
        if call.stream and (is_in_reply or (call.outcome != "ok" and any(map(self._spells_secret, responses)))):
            # A stream spells a secret in pieces that no pattern finds. Replay writes the masked reply out instead.
            bodies = {slot: body for slot, body in bodies.items() if "response" not in slot}
            note = Note("dropped", "the reply's bytes from the export, since they spell out a secret")
            detail = replace(detail, notes=[*detail.notes, note])
        return Record(call, detail, bodies)

    def _struct(self, value: T) -> T:
        plain = dumps(value)
        masked = self.data(plain)
        return value if masked == plain else loads_as(masked, type(value))

    def _spells_secret(self, stream: bytes) -> bool:
        """For a stream that broke off, whose last pieces are in no reply."""
        fragments = defaultdict(list)
        for name, fragment in _STRING_FIELD.findall(stream):
            fragments[name].append(fragment)
        joined = b"}".join(map(b"".join, fragments.values()))
        return self.data(joined) != joined


def mask_text(text: str) -> str:
    data = text.encode(errors="surrogatepass")
    found = find_secrets(data)
    return replaced(data, found, _mark).decode(errors="surrogatepass") if found else text


def _mark(secret: Sighting) -> bytes:
    return f"{MASK_MARK}{secret.kind}]".encode()


def _identity(secret: Sighting) -> bytes:
    """A private key is the same one whatever stands before its lines."""
    last_lines = _KEY_MATERIAL.findall(secret.value)[-1:] if secret.kind == "private-key" else []
    return b"".join(last_lines) or secret.value


def _scrubbed(detail: Detail) -> Detail:
    """An older shimtap knew fewer names for a credential."""
    scrub = Scrubber()
    attempts = [
        replace(
            attempt,
            url=scrub.url(attempt.url),
            request_headers=scrub.headers(attempt.request_headers),
            response_headers=scrub.headers(attempt.response_headers),
        )
        for attempt in detail.attempts
    ]
    sides = {side: scrub.headers(getattr(detail, side)) for side in ("request_headers", "response_headers")}
    return replace(detail, attempts=attempts, **sides)
