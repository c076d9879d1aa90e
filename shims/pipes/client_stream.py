"""The client's end of a pipe."""

from enum import Enum, auto

from shims.dialect import Dialect
from shims.framing import Shape
from shims.jsonio import dumps
from shims.model import Content, End, Failure, Reply, Request, fold, without_state
from shims.notes import Notes
from shims.writer import ReplyIdentity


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

    @property
    def began_in_our_words(self) -> bool:
        return self._written is _Written.OUR_WORDS

    @property
    def has_source_frames(self) -> bool:
        return self._written is _Written.SOURCE_FRAMES

    def passed(self, frames: int, response_id: str) -> None:
        """A tap has let so many of the source's frames through. Whatever we add must fit in after them."""
        self._written = _Written.SOURCE_FRAMES
        self._writer.resume(frames, response_id)

    def events(self, events: list[Content]) -> bytes:
        if self.shape == "whole" or not events:
            return b""
        opening = self._opening()
        return opening + b"".join([self._writer.event(without_state(event)) for event in events])

    def end(self, events: list[Content], end: End) -> bytes:
        """`events` are all of the reply's; a stream has had them already."""
        if self.shape == "whole":
            parts = fold(map(without_state, fold(events)))
            return dumps(self._writer.whole(Reply(parts, end)))
        return self._opening() + self._writer.end(end)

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
