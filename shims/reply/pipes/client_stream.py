"""The client's end of a pipe."""

from enum import Enum, auto

from msgspec.structs import replace

from shims.dialect import Dialect
from shims.ids import mint
from shims.jsonio import dumps
from shims.model import Content, End, Failure, Reply, Request, Text, ToolCall, fold, without_state
from shims.notes import Notes
from shims.reply.pipes.pipe import Ending
from shims.wire.framing import Shape
from shims.wire.writer import ReplyIdentity


class _Written(Enum):
    NOTHING = auto()
    OUR_WORDS = auto()  # the writer's own opening has gone out
    SOURCE_FRAMES = auto()  # a tap has let frames through


class ClientStream:
    """Writes one reply in the client's dialect, and knows what the client has had of it.

    It exists before any source has answered, since keep-alives and errors may have to go out first.
    """

    def __init__(self, dialect: Dialect, request: Request, shape: Shape, identity: ReplyIdentity, notes: Notes) -> None:
        self.dialect = dialect
        self.request = request
        self.shape = shape
        self.identity = identity
        self._writer = dialect.writer(request, shape, identity, notes)
        self._written = _Written.NOTHING
        self._events: list[Content] = []
        self._follow_up_start = 0  # in the events
        self._calls = 0
        self._gap = ""  # goes before the next text

    @property
    def has_begun(self) -> bool:
        return self._written is not _Written.NOTHING or bool(self._events)

    @property
    def has_source_frames(self) -> bool:
        return self._written is _Written.SOURCE_FRAMES

    @property
    def has_content(self) -> bool:
        return bool(self._events)

    @property
    def parts(self) -> list[Content]:
        return fold(self._events)

    @property
    def latest_parts(self) -> list[Content]:
        """The parts that have been written since `begin_follow_up`."""
        return fold(self._events[self._follow_up_start :])

    def parts_with(self, more: list[Content]) -> list[Content]:
        return fold([*self._events, *more])

    def passed(self, events: list[Content], frames: int, response_id: str) -> None:
        """A tap has let so many of the source's frames through. Whatever we add must fit in after them."""
        self._events += with_own_ids(events)
        self._written = _Written.SOURCE_FRAMES
        self._writer.resume(frames, response_id)

    def write(self, events: list[Content]) -> bytes:
        is_plain_text = not self._gap and set(map(type, events)) == {Text}  # as nearly every read is
        if not is_plain_text:
            events = [self._for_client(event) for event in events]
        self._events += events
        if self.shape == "whole" or not events:
            return b""
        if not is_plain_text:
            events = [without_state(event) for event in events]
        return self._opening() + b"".join(map(self._writer.event, events))

    def begin_follow_up(self) -> None:
        """Another reply of the model's is to follow in this one. It replaces the words that have not gone out."""
        if self.shape == "whole":
            self._events = [event for event in self._events if isinstance(event, ToolCall)]
        self._follow_up_start = len(self._events)
        self._gap = "\n\n" if any(isinstance(event, Text) for event in self._events) else ""

    def ending(self, unsent: bytes, end: End) -> Ending:
        reply = Reply(self.parts, end)
        if end.failure:
            return Ending(reply, unsent, untold=end.failure)
        if self.shape == "whole":
            return Ending(reply, dumps(self._writer.whole(Reply(fold(map(without_state, reply.parts)), end))))
        return Ending(reply, unsent + self._opening() + self._writer.end(end))

    def error(self, failure: Failure) -> bytes:
        """The error as the last event of a stream."""
        return self._opening() + self._writer.fail(failure)

    def keepalive(self) -> bytes:
        return self._opening() + self._writer.keepalive()

    def keepalive_for_tap(self) -> bytes:
        """The source's own first event must be the first that the client sees, and a blank line is harmless."""
        return self.keepalive() if self.has_source_frames else b"\n"

    def _opening(self) -> bytes:
        if self._written is not _Written.NOTHING:
            return b""
        self._written = _Written.OUR_WORDS
        return self._writer.start()

    def _for_client(self, event: Content) -> Content:
        if isinstance(event, ToolCall):
            # Upstreams repeat ids or leave them out, and an id of ours leads back to this reply.
            self._calls += 1
            return replace(event, id=mint("call", self.identity.seed, self._calls - 1), upstream_id=event.id)
        if self._gap and isinstance(event, Text):
            gap, self._gap = self._gap, ""
            return replace(event, text=gap + event.text)
        return event


def with_own_ids(events: list[Content]) -> list[Content]:
    """The events as a tap records them: its client gets the upstream's own ids."""
    return [replace(event, upstream_id=event.id) if type(event) is ToolCall else event for event in events]
