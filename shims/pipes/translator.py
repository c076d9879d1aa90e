"""The pipe that writes a reply anew."""

from collections.abc import Iterable

from msgspec.structs import replace

from shims.ids import mint
from shims.model import Content, Failure, Reply, ToolCall, fold
from shims.notes import Notes
from shims.pipes.client_stream import ClientStream
from shims.pipes.filters import FilterChain
from shims.pipes.parser import ParsedFrame, ReplyParser
from shims.pipes.pipe import Ending, Origin


class ReplyTranslator:
    """Reads the source's events, filters them, and writes them in the client's dialect."""

    def __init__(self, origin: Origin, client: ClientStream, notes: Notes) -> None:
        self._parser = ReplyParser(origin, notes, skips_unknown=False)
        self._filters = FilterChain(origin.filters, client.request, notes)
        self._client = client
        self._client_names = origin.client_names
        self._events: list[Content] = []
        self._calls = 0

    @property
    def done(self) -> bool:
        return self._parser.done

    @property
    def has_content(self) -> bool:
        return bool(self._events)

    def feed(self, data: bytes) -> bytes:
        return self._write(self._filters.feed(self._events_in(self._parser.feed(data))))

    def keepalive(self) -> bytes:
        return self._client.keepalive()

    def partial(self) -> Reply:
        return Reply(fold(self._events), self._parser.reader.so_far())

    def close(self, broken: Failure | None) -> Ending:
        events = self._events_in(self._parser.leftover(broken))
        last_events, end = self._parser.close(broken)
        events, end = self._filters.close([*events, *map(self._renamed, last_events)], end)
        data = self._write(events)
        reply = Reply(fold(self._events), end)
        if end.failure:
            return Ending(reply, data, untold=end.failure)
        return Ending(reply, data + self._client.end(self._events, end))

    def _events_in(self, frames: Iterable[ParsedFrame]) -> list[Content]:
        return [self._renamed(event) for _, events in frames for event in events]

    def _renamed(self, event: Content) -> Content:
        if isinstance(event, ToolCall) and event.name in self._client_names:
            return replace(event, name=self._client_names[event.name])
        return event

    def _write(self, events: list[Content]) -> bytes:
        events = [self._with_our_id(event) for event in events]
        self._events += events
        return self._client.events(events)

    def _with_our_id(self, event: Content) -> Content:
        """Upstreams repeat ids or leave them out, and an id of ours leads back to this reply."""
        if not isinstance(event, ToolCall):
            return event
        our_id = mint("call", self._client.identity.seed, self._calls)
        self._calls += 1
        return replace(event, id=our_id, upstream_id=event.id)
