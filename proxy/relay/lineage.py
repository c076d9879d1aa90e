"""Find the earlier calls that a request's history echoes.

Clients hand back only part of a reply: most cannot carry another vendor's reasoning state, and some drop ids. The
record of the earlier call has all of it. So each assistant turn is traced to its call, by an id or signature that the
client kept (the `handle`), or else by its content and all that came before it (the `answer`). Recent calls are found
in memory, and the rest in the store, which makes this work across a restart and between instances.
"""

import asyncio
import logging
from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

from cachetools import LRUCache
from msgspec.structs import replace
from sqlalchemy import bindparam, func, select
from xxhash import xxh3_128, xxh3_128_hexdigest

from proxy.errors import StoreError
from proxy.records import Call, Detail
from proxy.store import tables
from proxy.store.archive import Archive
from proxy.store.database import Database
from shims.ids import seed_of
from shims.jsonio import canonical, dumps
from shims.model import Content, Message, Part, Reasoning, Request, Text, ToolCall

log = logging.getLogger("shimtap")

_REMEMBERED = 4096
_KEYS_PER_QUERY = 500
_PREFIXES_TRIED = 8
_THREADS = select(tables.calls.c.thread).where(tables.calls.c.thread.in_(bindparam("threads"))).distinct()


@dataclass(frozen=True, slots=True)
class Earlier:
    call_id: str
    session: str
    answered: bool
    issuer: str
    parts: list[Content]  # of its reply, less the arguments, which the client does hand back

    @classmethod
    def of(cls, call: Call, detail: Detail, session: str) -> "Earlier":
        parts = detail.reply.parts if detail.reply else []
        slim = [replace(part, arguments="") if isinstance(part, ToolCall) else part for part in parts]
        return cls(call.id, session, call.outcome == "ok", detail.issuer, slim)


@dataclass(slots=True)
class History:
    preamble: str = ""
    thread: str = ""
    parent: Earlier | None = None  # the latest call whose messages these begin with
    turns: dict[int, Earlier] = field(default_factory=dict)  # the call that wrote each assistant message
    repeats: Earlier | None = None  # a recent call with the very same messages

    def restored(self, request: Request, issuer: str) -> Request:
        """The request with this issuer's own reasoning state and ids put back into its turns."""
        messages = list(request.messages)
        for position, earlier in self.turns.items():
            if earlier.issuer == issuer:
                messages[position] = Message("assistant", _rejoined(earlier.parts, messages[position]), native=True)
        return replace(request, messages=messages)

    def foreign_seals(self, request: Request, issuer: str) -> set[str]:
        foreign = (position for position, earlier in self.turns.items() if earlier.issuer != issuer)
        return {seal.data or seal.id for position in foreign for seal in request.messages[position].seals}


def _rejoined(recorded: list[Content], echoed: Message) -> list[Part]:
    """The client has the last word on text and calls; the record supplies the reasoning, the seals and the order."""
    same_text = "".join(part.text for part in recorded if isinstance(part, Text)).strip() == echoed.text.strip()
    said: list[Part] = [part for part in echoed.parts if not isinstance(part, Reasoning | ToolCall)]
    said = [part for part in said if not (same_text and isinstance(part, Text))]
    calls, recorded_ids = echoed.calls, {part.id for part in recorded if isinstance(part, ToolCall)}
    parts: list[Part] = []
    for part in recorded:
        if isinstance(part, Reasoning) or (isinstance(part, Text) and same_text):
            parts.append(part)
        elif isinstance(part, ToolCall):
            by_name = (call for call in calls if call.name == part.name and call.id not in recorded_ids)
            if call := next((call for call in calls if call.id == part.id), None) or next(by_name, None):
                calls.remove(call)
                parts.append(replace(call, upstream_id=part.upstream_id, seal=part.seal))
        else:
            parts, said = parts + said, []
    return [*parts, *said, *calls]


def _digest(value: object) -> str:
    return xxh3_128_hexdigest(dumps(value))[:24]


def _threads(messages: list[Message], lengths: list[int]) -> dict[int, str]:
    """A digest of the first so many messages, for each of these rising lengths."""
    digest, threads = xxh3_128(), {}
    for start, end in zip([0, *lengths], lengths, strict=False):
        digest.update(b"".join(map(dumps, messages[start:end])))
        threads[end] = digest.hexdigest()[:24]
    return threads


def handle_of(turn: Message) -> str | None:
    seals = turn.seals
    return seed_of(turn) or (_digest(seals[0].data or seals[0].id) if seals else None)


def answer_of(preamble: str, thread: str, turn: Message) -> str:
    return _digest([preamble, thread, turn.text.strip(), [(c.name, canonical(c.arguments)) for c in turn.calls]])


@dataclass
class _Turn:
    """An assistant message in a request, with the keys that may lead to its call."""

    position: int
    message: Message
    preamble: str
    thread: str  # of the messages before it

    @cached_property
    def handle(self) -> str:
        return handle_of(self.message) or ""

    @property
    def answer(self) -> str:
        return answer_of(self.preamble, self.thread, self.message)


class Lineage:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._by_key: LRUCache[str, Earlier] = LRUCache(_REMEMBERED)  # by handle or answer
        self._by_thread: LRUCache[str, Earlier] = LRUCache(_REMEMBERED // 2)
        # For the latest request of each conversation: what was found for its turns, so only new ones are looked up.
        self._traced: LRUCache[tuple[str, str], dict[int, Earlier]] = LRUCache(256)

    def remember(self, call: Call, detail: Detail, session: str) -> None:
        earlier = Earlier.of(call, detail, session)
        for key in filter(None, (call.handle, call.answer)):
            self._by_key[key] = earlier
        if call.thread:
            self._by_thread[call.thread] = earlier

    async def trace(self, request: Request) -> History:
        messages = request.messages
        positions = [position for position, message in enumerate(messages) if message.role == "assistant"]
        threads = _threads(messages, [*positions, len(messages)])
        history = History(_digest([request.system, request.tools]), threads[len(messages)])
        history.repeats = self._by_thread.get(history.thread)
        if not positions:
            return history

        latest = [position for position in reversed(positions[-_PREFIXES_TRIED:]) if position]
        prefixes = [threads[position] for position in latest]
        history.parent = self._by_thread.get(prefixes[0]) if prefixes else None
        # Another instance may have served the turns since the last request that this one saw.
        traced = next((position for position in latest if (history.preamble, threads[position]) in self._traced), 0)
        history.turns = dict(self._traced.pop((history.preamble, threads[traced]))) if traced else {}
        unknown = []
        for position in positions[bisect_left(positions, traced) :]:
            turn = _Turn(position, messages[position], history.preamble, threads[position])
            if earlier := self._remembered(turn):
                history.turns[position] = earlier
            elif position != positions[-1] or not history.parent or seed_of(turn.message):  # else the client made it up
                unknown.append(turn)
        try:
            if unknown or not history.parent:
                await asyncio.to_thread(self._look_up, history, unknown, prefixes)
            self._traced[history.preamble, history.thread] = history.turns
        except StoreError as error:
            log.warning("earlier reasoning state cannot be read: %s", error)
        return history

    def _remembered(self, turn: _Turn) -> Earlier | None:
        if earlier := self._by_key.get(turn.handle):
            return earlier
        by_content = turn.thread in self._by_thread and not seed_of(turn.message)
        return self._by_key.get(turn.answer) if by_content else None

    def _look_up(self, history: History, unknown: list[_Turn], prefixes: list[str]) -> None:
        archive = Archive(self._database)
        # One cheap question first, which settles a conversation that began somewhere else.
        asked = _recorded_threads(archive, {*prefixes, *(turn.thread for turn in unknown)})
        by_handle = _latest_by(archive, "handle", {turn.handle for turn in unknown if turn.handle})
        history.turns |= {turn.position: by_handle[turn.handle] for turn in unknown if turn.handle in by_handle}
        answers = {t.answer: t.position for t in unknown if t.thread in asked and t.handle not in by_handle}
        history.turns |= {answers[key]: earlier for key, earlier in _latest_by(archive, "answer", answers).items()}
        if not history.parent and (thread := next((thread for thread in prefixes if thread in asked), None)):
            history.parent = _latest_by(archive, "thread", [thread]).get(thread)


def _recorded_threads(archive: Archive, threads: Iterable[str]) -> set[str]:
    keys = list(threads)
    with archive.database.reading() as connection:
        batches = (keys[start : start + _KEYS_PER_QUERY] for start in range(0, len(keys), _KEYS_PER_QUERY))
        return {thread for batch in batches for thread in connection.scalars(_THREADS, {"threads": batch})}


def _latest_by(archive: Archive, name: str, values: Iterable[str]) -> dict[str, Earlier]:
    """For each of these values, the latest call that has it in the column of this name."""
    calls, sessions = tables.calls.c, tables.sessions.c
    keys, found = list(values), []
    for start in range(0, len(keys), _KEYS_PER_QUERY):
        batch = calls[name].in_(keys[start : start + _KEYS_PER_QUERY])
        found += archive.find_calls(calls.id.in_(select(func.max(calls.id)).where(batch).group_by(calls[name])))
    if not found:
        return {}
    details = archive.details(found)
    names = {s.id: s.name for s in archive.sessions(sessions.id.in_({call.session_id for call in found}))}
    return {getattr(call, name): Earlier.of(call, details[call.id], names.get(call.session_id, "")) for call in found}
