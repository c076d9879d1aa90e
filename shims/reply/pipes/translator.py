"""The pipe that writes a reply anew."""

from collections.abc import Iterable

from msgspec.structs import replace

from shims.model import Content, End, Failure, Reply, ToolCall
from shims.notes import Notes
from shims.reply.pipes.client_stream import ClientStream
from shims.reply.pipes.filters import FilterChain
from shims.reply.pipes.parser import ParsedFrame, ReplyParser
from shims.reply.pipes.pipe import Ending, PipeConfig


class ReplyTranslator:
    """Reads the source's events, filters them, and writes them in the client's dialect."""

    can_hand_over = True

    def __init__(self, config: PipeConfig, client: ClientStream, notes: Notes) -> None:
        self._parser = ReplyParser(config, notes, skips_unknown=False)
        self._filters = FilterChain(config.filters, client.request, notes)
        self._client = client
        self._client_names = config.client_names
        self._unsent = b""
        self._end = End("error")

    @property
    def done(self) -> bool:
        return self._parser.done

    def feed(self, data: bytes) -> bytes:
        return self._client.write(self._filters.feed(self._events_in(self._parser.feed(data))))

    def keepalive(self) -> bytes:
        unsent, self._unsent = self._unsent, b""
        return unsent + self._client.keepalive()

    def partial(self) -> Reply:
        return Reply(self._client.parts, self._parser.reader.so_far())

    def close(self, broken: Failure | None) -> Reply:
        events = self._events_in(self._parser.leftover(broken))
        last_events, end = self._parser.close(broken)
        events, self._end = self._filters.close([*events, *map(self._renamed, last_events)], end)
        self._unsent = self._client.write(events)
        return Reply(self._client.latest_parts, self._end)

    def hand_over(self) -> bytes:
        self._client.begin_follow_up()
        unsent, self._unsent = self._unsent, b""
        return unsent

    def end(self) -> Ending:
        return self._client.ending(self._unsent, self._end)

    def _events_in(self, frames: Iterable[ParsedFrame]) -> list[Content]:
        events = [event for _, events in frames for event in events]
        return list(map(self._renamed, events)) if self._client_names else events

    def _renamed(self, event: Content) -> Content:
        if isinstance(event, ToolCall) and event.name in self._client_names:
            return replace(event, name=self._client_names[event.name])
        return event
