"""Mask the secrets in a session's content, before it leaves the machine.

Secrets are found by their shapes, and by context such as `password=`. One that only its context revealed may stand
bare elsewhere, so such values are collected in `shapeless`, for the exporter to make a second pass with.

A mark names the secret's kind, and from the second secret of a kind on it has a number. So different secrets stay
different, though a mark says nothing of its secret's value.

A streamed reply may hold a secret in fragments, which cannot be masked in place. The raw response is then left out, and
only the masked, normalized reply is exported.
"""

import re
from collections import defaultdict
from collections.abc import Collection
from typing import TypeVar

from msgspec.structs import replace

from proxy.base.records import Session
from proxy.base.secrets import Scrubber
from proxy.base.secrets.command import scrubbed_session
from proxy.base.secrets.scrubber import is_no_word
from proxy.base.secrets.search import Mark, Sighting, find_secrets, readable_secret, replaced
from proxy.store.recording.masked_bodies import MaskedBodies
from proxy.store.recording.overlap import is_request
from proxy.store.rope import RopeRecord
from shims.jsonio import dumps, loads_as
from shims.notes import Note

MASK_MARK = "[masked:"

T = TypeVar("T")

_STRING_FIELD = re.compile(rb'"(\w{1,40})": ?"([^"\\]*+(?:\\.[^"\\]*+)*+)"')
_KEY_MATERIAL = re.compile(rb"[A-Za-z0-9+/]{40}")
_KEY_LINE = re.compile(rb"[A-Za-z0-9+/]{1,99}=*")
_MIN_DISTINCTIVE = 8
_ANY_MARK = re.compile(r"\[masked:[a-z0-9-]+\]\.*")


class Masking:
    """Masks the records of one session in their order, and counts what it masked."""

    def __init__(self, also: Collection[bytes] = ()) -> None:
        """`also` are secrets to mask wherever they stand."""
        self.shapeless: set[bytes] = set()  # secrets that were recognised only by what stands beside them
        self._values: set[bytes] = set()
        self._numbers: defaultdict[str, dict[bytes, int]] = defaultdict(dict)  # by kind, in the order of their coming
        self._also = re.compile(b"|".join(map(re.escape, sorted(also, reverse=True)))) if also else None
        self._bodies = MaskedBodies(self._marks)

    @property
    def count(self) -> int:
        """The number of distinct secrets."""
        return len(self._values)

    def left_in(self, finished: bytes) -> str | None:
        """The kind of a secret that is still there."""
        return readable_secret(finished, self._also)

    def data(self, data: bytes) -> bytes:
        return replaced(data, self._marks(data))

    def session(self, session: Session) -> Session:
        return scrubbed_session(self._struct(session))

    def record(self, record: RopeRecord) -> RopeRecord:
        by_name = Scrubber()  # an older shimtap knew fewer names for a credential
        call = self._struct(replace(record.call, path=by_name.url(record.call.path)))
        detail = self._struct(by_name.detail(record.detail))
        bodies = {slot: self._bodies.masked(slot, body) for slot, body in record.bodies.items()}
        masked = RopeRecord(call, detail, bodies)
        if self._responses_spell_secret(masked, is_in_reply=detail.reply != record.detail.reply):
            # Replay writes the masked reply out instead.
            masked.bodies = {slot: body for slot, body in bodies.items() if is_request(slot)}
            note = Note("dropped", "the reply's bytes from the export, since they spell out a secret")
            masked.detail = replace(detail, notes=[*detail.notes, note])
        return masked

    def _marks(self, data: bytes) -> list[Mark]:
        found = find_secrets(data, self._also)
        self._values.update(map(_identity, found))
        self.shapeless.update(secret.value for secret in found if secret.by_context and _is_distinctive(secret.value))
        return [_mark(secret, self._number(secret)) for secret in found]

    def _number(self, secret: Sighting) -> int:
        if secret.kind == "private-key" and _KEY_LINE.fullmatch(secret.value):
            return 1  # a line of a key is no secret of its own
        numbers = self._numbers[secret.kind]
        return numbers.setdefault(_identity(secret), len(numbers) + 1)

    def _struct(self, value: T) -> T:
        plain = dumps(value)
        masked = self.data(plain)
        return value if masked == plain else loads_as(masked, type(value))

    def _responses_spell_secret(self, masked: RopeRecord, *, is_in_reply: bool) -> bool:
        """A stream gives a secret in fragments that no pattern finds."""
        call, detail = masked.call, masked.detail
        if is_in_reply and call.stream:
            return True
        reply_has_all_text = call.outcome == "ok" and detail.reply and len(detail.attempts) <= 1
        if reply_has_all_text and not is_in_reply:
            return False
        return any(self._spells_secret(bytes(body)) for slot, body in masked.bodies.items() if not is_request(slot))

    def _spells_secret(self, stream: bytes) -> bool:
        fragments = defaultdict(list)
        for name, fragment in _STRING_FIELD.findall(stream):
            fragments[name].append(fragment)
        joined = b"}".join(map(b"".join, fragments.values()))
        return self.data(joined) != joined


def mask_text(text: str) -> str:
    data = text.encode(errors="surrogatepass")
    found = find_secrets(data)
    return replaced(data, map(_mark, found)).decode(errors="surrogatepass") if found else text


def as_if_exported(text: str) -> str:
    """A form in which a text equals its own export: masked, and with all marks alike.

    A mark's kind and number depend on the rest of the session, and on the release. A full stop after a mark goes too,
    since recordings of earlier releases may have taken it for a part of the secret.
    """
    return _ANY_MARK.sub("[masked]", mask_text(text))


def _mark(secret: Sighting, number: int = 1) -> Mark:
    label = secret.kind if number == 1 else f"{secret.kind}-{number}"
    return secret.start, secret.end, f"{MASK_MARK}{label}]".encode()


def _is_distinctive(value: bytes) -> bool:
    """A password such as "postgres" is a word everywhere else."""
    return len(value) >= _MIN_DISTINCTIVE and is_no_word(value.decode(errors="replace"))


def _identity(secret: Sighting) -> bytes:
    """A private key is the same one whatever stands before its lines."""
    last_lines = _KEY_MATERIAL.findall(secret.value)[-1:] if secret.kind == "private-key" else []
    return b"".join(last_lines) or secret.value
