"""The pipe that passes a reply's own bytes."""

from collections.abc import Iterable

from msgspec.structs import replace

from shims.model import Content, End, Failure, Reply, ToolCall, fold
from shims.notes import Notes
from shims.pipes.client_stream import ClientStream
from shims.pipes.parser import ParsedFrame, ReplyParser
from shims.pipes.pipe import Ending, Origin


class ReplyTap:
    """Passes the source's frames as they are, holding back only those that end the reply."""

    def __init__(self, origin: Origin, client: ClientStream, notes: Notes) -> None:
        self._parser = ReplyParser(origin, notes, skips_unknown=True)
        self._reader = self._parser.reader
        self._client = client
        self._events: list[Content] = []
        self._held: list[bytes] = []

    @property
    def done(self) -> bool:
        return self._parser.done

    @property
    def has_content(self) -> bool:
        return bool(self._events)

    def feed(self, data: bytes) -> bytes:
        return self._pass_all(self._parser.feed(data))

    def keepalive(self) -> bytes:
        return self._client.keepalive_for_tap()

    def partial(self) -> Reply:
        return self._reply(self._reader.so_far())

    def close(self, broken: Failure | None) -> Ending:
        data = self._pass_all(self._parser.leftover(broken))
        events, end = self._parser.close(broken)
        self._events += events
        # A client is told of a failure that these bytes do not show it; any other verdict is its own to reach.
        if not self._source_has_ended or self._error_would_go_unnoticed():
            return Ending(self._reply(end), data, untold=end.failure, verbatim=True)
        return Ending(self._reply(end), data + b"".join(self._held), verbatim=True)

    @property
    def _source_has_ended(self) -> bool:
        return self._reader.closing or self._reader.done

    def _pass_all(self, frames: Iterable[ParsedFrame]) -> bytes:
        return b"".join([self._pass(raw, events) for raw, events in frames])

    def _pass(self, raw: bytes, events: list[Content]) -> bytes:
        self._events += events
        frames = self._parser.frames
        if self._reader.only_usage and not self._client.request.stream_usage:
            return b""  # we asked for it, and the client did not
        if frames and self._client.shape != "whole" and not self._source_has_ended:
            self._held.append(raw)
            return self._release(frames)
        # Some servers give a stop reason on every chunk, so only the latest with content has to wait.
        earlier = self._release(frames - 1) if events and frames > 1 else b""
        self._held.append(raw)
        return earlier

    def _release(self, frames: int) -> bytes:
        data = b"".join(self._held)
        self._held.clear()
        if data:
            self._client.passed(frames, self._reader.response_id)
        return data

    def _error_would_go_unnoticed(self) -> bool:
        """Whether the source's own error frame is better replaced by ours, or by a real status."""
        failure, dialect = self._reader.failure, self._client.dialect
        if failure is None:
            return False
        if not self._client.has_source_frames or dialect.error_stands_alone:
            return True
        return not dialect.is_plain_to_agents(failure, b"".join(self._held))

    def _reply(self, end: End) -> Reply:
        parts = fold(self._events)
        return Reply([replace(p, upstream_id=p.id) if isinstance(p, ToolCall) else p for p in parts], end)
