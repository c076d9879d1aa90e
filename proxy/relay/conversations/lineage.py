"""Find the earlier calls that a request's history echoes.

Each assistant turn is traced to its call by its handle, or else by its answer (see `keys`). Runs of one task can be
identical, so a key may lead to several calls. Then the request's own session decides, and for a request that names
none, a conversation that nobody has gone on with yet.

A handle that an upstream made need not be unique: some servers sign every thought alike. So by itself it shows only
who issued a turn's reasoning state. What a turn lacks is put back only from a call that is known to have written it.
"""

import asyncio
import logging
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from cachetools import LRUCache

from proxy.base.errors import StoreError
from proxy.base.records import Call, Detail, Record, Session
from proxy.relay.conversations import keys
from proxy.relay.conversations.recent import EarlierCall, RecentCalls
from proxy.store.conversations import ConversationQueries
from proxy.store.database import Database
from shims.ids import seed_of
from shims.model import Message, Part, Request, ToolResult
from shims.reply.pipes.client_stream import with_own_ids
from shims.request.earlier import EarlierReplies, EarlierReply
from shims.request.resume.checkpoints import Checkpoints

log = logging.getLogger("shimtap")

_PREFIXES_TRIED = 8
_OPEN_CONVERSATIONS = 256
_GO_ON_WITH_A_CONVERSATION = ("main", "subagent")  # other calls only quote it

Writers = dict[int, EarlierCall]  # by the position of an assistant message, the call that wrote it


@dataclass(slots=True)
class Ancestry:
    """Where a request comes from."""

    preamble: str = ""
    thread: str = ""
    parent: EarlierCall | None = None  # the call whose messages these begin with
    retries: EarlierCall | None = None  # a failed call with the very same messages
    writers: Writers = field(default_factory=dict)

    @property
    def replies(self) -> EarlierReplies:
        return {position: call.reply for position, call in self.writers.items()}

    @property
    def session(self) -> str | None:
        """The session of the conversation that the request goes on with."""
        relatives = (self.parent, self.writers.get(max(self.writers, default=0)), self.retries)
        return next((relative.session for relative in relatives if relative and relative.session), None)


@dataclass
class _Echo:
    """An assistant message in a request, with the keys that may lead to its call."""

    position: int
    message: Message
    preamble: str
    thread: str  # of the messages before it

    @cached_property
    def handle(self) -> str:
        return keys.handle_of(self.message) or ""

    @cached_property
    def answer(self) -> str:
        return keys.answer_of(self.preamble, self.thread, self.message)

    @property
    def has_our_id(self) -> bool:
        return bool(seed_of(self.message))

    def is_of(self, call: EarlierCall) -> bool:
        if call.handle != self.handle:
            return call.answer == self.answer
        return (
            self.has_our_id or call.answer == self.answer or _content(call.reply.parts) == _content(self.message.parts)
        )

    def written_by(self, call: EarlierCall) -> EarlierCall:
        """The call that a key led to, with no more of it than belongs to this turn."""
        if self.has_our_id or call.answer == self.answer:
            return call
        own_parts = with_own_ids([part for part in self.message.parts if not isinstance(part, ToolResult)])
        session = call.session if self.is_of(call) else ""
        return replace(call, session=session, reply=EarlierReply(call.reply.issuer, own_parts))


def _content(parts: Sequence[Part]) -> tuple[str, list[str]]:
    """What every client echoes of a reply."""
    turn = Message("assistant", list(parts))
    return turn.text.strip(), [call.name for call in turn.calls]


class Lineage:
    """Traces each request to its ancestry, and is told of each call that ends."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._recent = RecentCalls()
        # By session and thread, for the latest request of each conversation. So only new turns are looked up.
        self._writers: LRUCache[tuple[str | None, str], Writers] = LRUCache(_OPEN_CONVERSATIONS)

    def observe(self, record: Record, session: Session) -> None:
        if record.call.kind == "generate":
            self._recent.add(record.call, record.detail, session)

    async def trace(self, request: Request, call: Call, session: str | None, checkpoints: Checkpoints) -> Ancestry:
        """`session` is the one that the request names, if it does."""
        messages = request.messages
        threads = checkpoints.fold("threads", messages, keys.Threads)
        positions = list(threads.before)
        ancestry = Ancestry(keys.preamble_of(request), threads.whole)

        def echoes(of: list[int]) -> list[_Echo]:
            return [_Echo(at, messages[at], ancestry.preamble, threads.before[at]) for at in of]

        latest = [echo for echo in reversed(echoes(positions[-_PREFIXES_TRIED:])) if echo.position]
        try:
            ancestry.parent = await self._parent(latest, session)
            self._follow(ancestry, call)
            session = session or ancestry.session
            traced_to, ancestry.writers = self._traced_before(latest, session)
            await self._trace_turns(ancestry, echoes(positions[bisect_left(positions, traced_to) :]), session)
            if positions:
                self._writers[session, ancestry.thread] = ancestry.writers
        except StoreError as error:
            log.warning("earlier reasoning state cannot be read: %s", error)
        return ancestry

    async def _parent(self, latest: list[_Echo], session: str | None) -> EarlierCall | None:
        if not latest:
            return None
        recent = self._recent.with_key(latest[0].thread)
        best = self._likeliest(recent, latest[0], session, set())
        if best and self._is_beyond_doubt(best, latest[0], session):
            return best
        echo, stored, followed = await asyncio.to_thread(self._stored_parents, latest, session)
        if recent and echo is not latest[0]:  # the store has yet to hear of these
            echo, stored = latest[0], []
        return self._likeliest([*recent, *stored], echo, session, followed)

    def _is_beyond_doubt(self, parent: EarlierCall, echo: _Echo, session: str | None) -> bool:
        if session:
            return parent.session == session
        if echo.has_our_id:
            return parent.id == echo.handle
        return not self._recent.is_followed(parent)

    def _likeliest(
        self, calls: Iterable[EarlierCall], echo: _Echo, session: str | None, followed: set[str]
    ) -> EarlierCall | None:
        def rank(call: EarlierCall) -> tuple[bool, bool, bool, bool, bool, str]:
            is_free = call.id not in followed and not self._recent.is_followed(call)
            same_handle = call.handle == echo.handle
            return call.session == session, same_handle, echo.is_of(call), is_free, call.session_is_inferred, call.id

        # A named session goes on from another only as a resumed conversation does, by echoing its reply.
        possible = [call for call in calls if session in (None, call.session) or echo.is_of(call)]
        return possible[0] if len(possible) == 1 else max(possible, key=rank, default=None)

    def _stored_parents(self, latest: list[_Echo], session: str | None) -> tuple[_Echo, list[EarlierCall], set[str]]:
        """The latest turn whose request is in the store, the calls with that request, and those that are followed."""
        queries = ConversationQueries(self._database)
        recorded = queries.recorded_threads([echo.thread for echo in latest])
        for echo in latest:
            if echo.thread in recorded:
                found = queries.with_thread(echo.thread, session)
                calls = [EarlierCall.of(call, Detail(), its_session) for call, its_session in found]
                return echo, calls, queries.followed([call for call, _ in found])
        return latest[0], [], set()

    def _follow(self, ancestry: Ancestry, call: Call) -> None:
        if not ancestry.parent:
            same = self._recent.with_key(ancestry.thread)
            ancestry.retries = next((c for c in same if not (c.answered or self._recent.is_followed(c))), None)
        if ancestry.retries and call.kind == "generate":
            self._recent.follow(ancestry.retries, call.id)
        if ancestry.parent and call.purpose in _GO_ON_WITH_A_CONVERSATION:
            self._recent.follow(ancestry.parent, call.id)

    def _traced_before(self, latest: list[_Echo], session: str | None) -> tuple[int, Writers]:
        """How far an earlier request's turns were traced, and to what. Another instance may have served some since."""
        for echo in latest:
            if (writers := self._writers.pop((session, echo.thread), None)) is not None:
                return echo.position, dict(writers)
        return 0, {}

    async def _trace_turns(self, ancestry: Ancestry, echoes: list[_Echo], session: str | None) -> None:
        unknown = []
        for echo in echoes:
            if writer := self._recent_writer(echo, session):
                ancestry.writers[echo.position] = writer
            elif echo.handle or (ancestry.parent and not self._was_answered_here(echo)):  # else the store cannot know
                unknown.append(echo)
        if unknown:
            ancestry.writers |= await asyncio.to_thread(self._stored_writers, unknown, session)

    def _was_answered_here(self, echo: _Echo) -> bool:
        return any(call.answered for call in self._recent.with_key(echo.thread))

    def _recent_writer(self, echo: _Echo, session: str | None) -> EarlierCall | None:
        calls = self._recent.with_key(echo.handle)
        if not calls and self._recent.with_key(echo.thread) and not echo.has_our_id:
            calls = self._recent.with_key(echo.answer)
        if len(calls) > 1:
            calls = tuple(sorted(calls, key=lambda call: (call.session != session, call.answer != echo.answer)))
        return echo.written_by(calls[0]) if calls else None

    def _stored_writers(self, echoes: list[_Echo], session: str | None) -> Writers:
        queries = ConversationQueries(self._database)
        by_handle = queries.latest_with("handle", {echo.handle for echo in echoes if echo.handle}, session)
        found = {echo.position: by_handle[echo.handle] for echo in echoes if echo.handle in by_handle}
        # An answer is slow to work out, and only a turn whose request was recorded can have one in the store.
        rest = [echo for echo in echoes if echo.position not in found]
        recorded = queries.recorded_threads([echo.thread for echo in rest])
        positions = {echo.answer: echo.position for echo in rest if echo.thread in recorded}
        found |= {positions[answer]: each for answer, each in queries.latest_with("answer", positions, session).items()}
        return {
            echo.position: echo.written_by(EarlierCall.of(*found[echo.position]))
            for echo in echoes
            if echo.position in found
        }
