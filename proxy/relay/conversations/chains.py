"""Conversations that a client goes on with by naming an earlier reply, instead of sending them again."""

import asyncio
from dataclasses import dataclass

from cachetools import LRUCache
from msgspec.structs import replace

from proxy.base.records import CLIENT_REQUEST
from proxy.store.archive import decode_request
from proxy.store.conversations import ConversationQueries
from proxy.store.database import Database
from shims.model import Message, Request

_REMEMBERED_BYTES = 32 * 2**20


@dataclass(frozen=True, slots=True)
class _Link:
    """A request and its answer. The request names the link before it, unless it has been spelled out."""

    request: Request
    answer: Message
    size: int  # of the requests that it holds, in bytes


class Chains:
    """Keeps the end of each chain in memory, so that a turn costs the same however long its chain is."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._ends: LRUCache[str, _Link] = LRUCache(_REMEMBERED_BYTES, lambda end: min(end.size, _REMEMBERED_BYTES))

    async def spelled_out(self, request: Request) -> Request:
        """The request with the conversation that it continues, or unchanged if the start of that is not stored."""
        end = self._ends.get(request.continues)
        if end is None:
            # Another instance may have served only the last few turns.
            end = await asyncio.to_thread(self._read, request.continues, dict(self._ends))
        if end is None:
            return request
        self._ends[request.continues] = end
        return request if end.request.continues else request.after(end.request, end.answer)

    def extend(self, continued: str, request: Request, size: int, reply_id: str, answer: Message) -> None:
        """A request that `spelled_out` returned has been answered."""
        before = self._ends.pop(continued, None)
        if reply_id == continued or reply_id in self._ends:  # the upstream's ids are not unique
            self._ends.pop(reply_id, None)
            return
        self._ends[reply_id] = _Link(replace(request, tools=[]), answer, size + (before.size if before else 0))

    def _read(self, reply_id: str, known: dict[str, _Link]) -> _Link | None:
        queries = ConversationQueries(self._database)
        links: dict[str, _Link] = {}  # the latest first
        while reply_id and reply_id not in links and (link := known.get(reply_id) or _stored(queries, reply_id)):
            links[reply_id] = link
            if reply_id in known:  # it reaches as far back as the store does
                break
            reply_id = link.request.continues
        if not links:
            return None
        *later, whole = links.values()
        if whole.request.continues:  # the start is missing
            return next(iter(links.values()))
        for link in reversed(later):
            whole = _Link(link.request.after(whole.request, whole.answer), link.answer, whole.size + link.size)
        return whole


def _stored(queries: ConversationQueries, reply_id: str) -> _Link | None:
    call = queries.with_reply_id(reply_id)
    if call is None:
        return None
    reply = queries.archive.detail(call).reply
    request = decode_request(call, queries.archive.body(call, CLIENT_REQUEST))
    return _Link(request, reply.message, call.request_bytes) if request and reply else None
