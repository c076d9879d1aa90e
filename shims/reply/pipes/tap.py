"""The pipe that passes a reply's own bytes."""

from collections.abc import Iterable

from shims.model import Content, End, Failure, Reply
from shims.notes import Notes
from shims.reply.pipes.client_stream import ClientStream, with_own_ids
from shims.reply.pipes.parser import ParsedFrame, ReplyParser
from shims.reply.pipes.pipe import Ending, PipeConfig


class ReplyTap:
    """Passes the source's frames as they are, holding back only those that end the reply.

    A reply that is complete goes on even if we cannot read it.
    """

    can_hand_over = False

    def __init__(self, config: PipeConfig, client: ClientStream, notes: Notes) -> None:
        self._parser = ReplyParser(config, notes, skips_unknown=True)
        self._reader = self._parser.reader
        self._client = client
        self._held: list[bytes] = []
        self._held_events: list[Content] = []
        self._unsent = b""
        self._whole = Reply([], End("error"))

    @property
    def done(self) -> bool:
        return self._parser.done

    def feed(self, data: bytes) -> bytes:
        return self._pass_all(self._parser.feed(data))

    def keepalive(self) -> bytes:
        return self._take_unsent() + self._client.keepalive_for_tap()

    def partial(self) -> Reply:
        reply = self._reply(self._reader.so_far())
        reply.parts = [*reply.parts, *with_own_ids([*self._reader.held_calls])]  # the client may have run them
        return reply

    def close(self, broken: Failure | None) -> Reply:
        self._unsent = self._pass_all(self._parser.leftover(broken))
        events, end = self._last_events(*self._parser.close(broken))
        self._held_events += events
        self._whole = self._reply(end)
        return self._whole

    def hand_over(self) -> bytes:
        raise NotImplementedError("the client has the source's own frames, which no other reply can follow")

    def end(self) -> Ending:
        reply = self._whole
        # A client is told of a failure that these bytes do not show it; any other verdict is its own to reach.
        is_complete = self._reader.closing or self._reader.done or self._parser.ended_unread
        if not is_complete or self._error_would_go_unnoticed():
            return Ending(reply, self._unsent, untold=reply.end.failure, verbatim=True)
        return Ending(reply, self._unsent + b"".join(self._held), verbatim=True)

    def _last_events(self, events: list[Content], end: End) -> tuple[list[Content], End]:
        return events, end

    def _pass_all(self, frames: Iterable[ParsedFrame]) -> bytes:
        """Every frame is held at first. Those up to the last one that was free to go then go out together."""
        reader, is_streamed = self._reader, self._client.shape != "whole"
        free = None
        for raw, events in frames:
            if reader.only_usage and not self._client.request.stream_usage:
                continue  # we asked for it, and the client did not
            count = self._parser.frames
            goes_on = is_streamed and count and not (reader.closing or reader.done)
            # Some servers give a stop reason on every chunk, so only the latest with content has to wait.
            if not goes_on and events and count > 1 and self._may_release():
                free = len(self._held), len(self._held_events), count - 1
            self._held.append(raw)
            self._held_events += self._filtered(events)
            if goes_on and self._may_release():
                free = len(self._held), len(self._held_events), count
        return self._release(*free) if free else b""

    def _filtered(self, events: list[Content]) -> list[Content]:
        return events

    def _may_release(self) -> bool:
        return True

    def _release(self, frames: int, events: int, frames_so_far: int) -> bytes:
        """Let go of the first `frames` held frames, which brought the first `events` held events."""
        data = b"".join(self._held[:frames])
        if data:
            self._client.passed(self._held_events[:events], frames_so_far, self._reader.response_id)
        del self._held[:frames], self._held_events[:events]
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
