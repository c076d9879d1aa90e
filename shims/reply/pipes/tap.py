"""The pipe that passes a reply's own bytes."""

from collections.abc import Iterable

from shims.model import Content, End, Failure, Reply
from shims.notes import Notes
from shims.reply.pipes.client_stream import ClientStream, with_own_ids
from shims.reply.pipes.parser import ParsedFrame, ReplyParser
from shims.reply.pipes.pipe import Ending, PipeConfig


class ReplyTap:
    """Passes the source's frames as they are, holding back only those that end the reply."""

    can_hand_over = False

    def __init__(self, config: PipeConfig, client: ClientStream, notes: Notes) -> None:
        self._parser = ReplyParser(config, notes, skips_unknown=True)
        self._reader = self._parser.reader
        self._client = client
        self._held: list[bytes] = []
        self._held_events: list[Content] = []
        self._unsent = b""
        self._end = End("error")

    @property
    def done(self) -> bool:
        return self._parser.done

    def feed(self, data: bytes) -> bytes:
        return self._pass_all(self._parser.feed(data))

    def keepalive(self) -> bytes:
        return self._take_unsent() + self._client.keepalive_for_tap()

    def partial(self) -> Reply:
        return self._reply(self._reader.so_far())

    def close(self, broken: Failure | None) -> Reply:
        self._unsent = self._pass_all(self._parser.leftover(broken))
        events, self._end = self._last_events(*self._parser.close(broken))
        self._held_events += events
        return self._reply(self._end)

    def hand_over(self) -> bytes:
        raise NotImplementedError("the client has the source's own frames, which no other reply can follow")

    def end(self) -> Ending:
        reply = self._reply(self._end)
        # A client is told of a failure that these bytes do not show it; any other verdict is its own to reach.
        if not self._source_has_ended or self._error_would_go_unnoticed():
            return Ending(reply, self._unsent, untold=self._end.failure, verbatim=True)
        return Ending(reply, self._unsent + b"".join(self._held), verbatim=True)

    @property
    def _source_has_ended(self) -> bool:
        return self._reader.closing or self._reader.done

    def _last_events(self, events: list[Content], end: End) -> tuple[list[Content], End]:
        return events, end

    def _pass_all(self, frames: Iterable[ParsedFrame]) -> bytes:
        return b"".join([self._pass(raw, events) for raw, events in frames])

    def _pass(self, raw: bytes, events: list[Content]) -> bytes:
        if self._reader.only_usage and not self._client.request.stream_usage:
            return b""  # we asked for it, and the client did not
        frames = self._parser.frames
        if frames and self._client.shape != "whole" and not self._source_has_ended:
            self._hold(raw, events)
            return self._release(frames)
        # Some servers give a stop reason on every chunk, so only the latest with content has to wait.
        earlier = self._release(frames - 1) if events and frames > 1 else b""
        self._hold(raw, events)
        return earlier

    def _hold(self, raw: bytes, events: list[Content]) -> None:
        self._held.append(raw)
        self._held_events += events

    def _release(self, frames: int) -> bytes:
        data = b"".join(self._held)
        if data:
            self._client.passed(self._held_events, frames, self._reader.response_id)
        self._held, self._held_events = [], []
        return data

    def _take_unsent(self) -> bytes:
        unsent, self._unsent = self._unsent, b""
        return unsent

    def _error_would_go_unnoticed(self) -> bool:
        """Whether the source's own error frame is better replaced by ours, or by a real status."""
        failure, dialect = self._reader.failure, self._client.dialect
        if failure is None:
            return False
        if not self._client.has_source_frames or dialect.error_stands_alone:
            return True
        return not dialect.is_plain_to_agents(failure, b"".join(self._held))

    def _reply(self, end: End) -> Reply:
        return Reply(self._client.parts_with(with_own_ids(self._held_events)), end)
