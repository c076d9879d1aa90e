"""The source's end of a pipe.

A translation fails at a frame that it cannot read, since the client would never get what was in it. A tap passes
such a frame on, with a note. If the reader then finds no end, the question is whether the reply was cut, which the
client must be told, or whether its end was in a frame that we did not understand.
"""

from collections.abc import Iterator

from msgspec.structs import replace

from shims.errors import failures
from shims.jsonio import Malformed, NotJson
from shims.model import Content, End, Failure
from shims.notes import Notes
from shims.reply.pipes.pipe import PipeConfig
from shims.wire.framing import DONE, Frame, Framer
from shims.wire.json_extent import JsonExtent
from shims.wire.reader import UnknownEvent, cut_short

ParsedFrame = tuple[bytes, list[Content]]  # a frame's raw bytes, and the events in it

_SAMPLE_BYTES = 4000
_EVENT_STREAM_OPENINGS = (b"data:", b"event:", b":")


class ReplyParser:
    """Cuts a body into frames and reads each one, and explains a body that is no reply at all."""

    def __init__(self, config: PipeConfig, notes: Notes, *, skips_unknown: bool) -> None:
        """`skips_unknown` is for a tap, whose client may well understand a frame that we cannot read."""
        self.reader = config.dialect.reader(config.profile, notes, forgiving=config.forgiving)
        self.frames = 0  # with a payload, so far
        self.missed_content = False  # a frame that was skipped may have held some of the reply
        self.ended_unread = False  # the body is complete, but the reader could not find its end
        self._notes = notes
        self._skips_unknown = skips_unknown
        self._forgiving = config.forgiving
        self._framer = Framer()
        self._sample = b""  # how the body began
        self._unreadable: Failure | None = None
        self._is_cut = False  # in the middle of a frame
        self._unread = 0  # of the frames
        self._unknown = 0  # of those, the ones of a kind that the dialect lacks
        self._possible_end = 0  # the number of the latest frame that may have ended the reply unread

    @property
    def done(self) -> bool:
        return self.reader.done or self._unreadable is not None

    def feed(self, data: bytes) -> Iterator[ParsedFrame]:
        """The frames that these bytes complete. As each is yielded, `reader` has read no further."""
        if not self.frames:
            self._sample += data[: _SAMPLE_BYTES - len(self._sample)]
        try:
            return self._read(self._framer.feed(data))
        except Malformed as error:
            self._give_up(error)
            return iter(())

    def leftover(self, broken: Failure | None) -> Iterator[ParsedFrame]:
        """Parse what is left when the bytes end: a whole document, or a last frame that lacks its terminator."""
        frames = self._framer.close()
        if self._framer.shape == "whole":
            return self._read([] if broken else frames)
        self._is_cut = any(map(_is_cut, frames))
        return self._read([] if self._is_cut else [self._terminated(frame) for frame in frames])

    def close(self, broken: Failure | None) -> tuple[list[Content], End]:
        failure = self._unreadable or broken or self._not_a_reply()
        if self._is_cut:
            failure = failure or cut_short()
        events, end = self.reader.close(failure)
        if failure or not self._has_ended_unread():
            return events, end
        self.ended_unread = self.missed_content = True
        self._notes.add("unread", "the reply was passed on but not understood, so its record may lack parts of it")
        return events, replace(end, stop="tool_calls" if self.reader.has_calls else "end", failure=None)

    def _read(self, frames: list[Frame]) -> Iterator[ParsedFrame]:
        whole = self._framer.shape == "whole"
        for raw, payload in frames:
            if self._unreadable:
                return
            if payload:
                self.frames += 1
            try:
                events = self.reader.read(payload, whole=whole)
            except Malformed as error:
                if not self._skip(payload, error):
                    self._give_up(error)
                    return
                events = []
            if self._unread and (payload == DONE or self.reader.only_usage):
                self._possible_end = self.frames
            yield raw, events

    def _skip(self, payload: bytes, error: Malformed) -> bool:
        """Whether the reply can go on without this frame."""
        self._unread += 1
        if isinstance(error, UnknownEvent):
            self._unknown += 1
            return True
        is_complete = _brackets_close(payload)
        if self._skips_unknown and (is_complete or self._framer.shape != "whole"):
            self._notes.add("unread", f"a part of the reply was passed on but not understood: {error}")
            if is_complete and not self.reader.closing:
                self.missed_content = True
                self._possible_end = self.frames
            return True
        if self._forgiving and self.reader.closing:
            self._notes.repair("an event after the reply's end could not be read, and was left out")
            return True
        return False

    def _has_ended_unread(self) -> bool:
        """A stream whose last event was understood, and was not its end, is cut. Otherwise nothing shows that."""
        if not (self._skips_unknown and self.frames) or self.reader.closing or self.reader.done:
            return False
        return self._framer.shape == "whole" or self.frames in (self._possible_end, self._unknown)

    def _terminated(self, frame: Frame) -> Frame:
        raw, payload = frame
        if payload and self._framer.shape == "sse":  # some clients would wait for the blank line
            return raw.rstrip(b"\r\n") + b"\n\n", payload
        return frame

    def _give_up(self, error: Malformed) -> None:
        self._unreadable = Failure(502, f"the upstream's reply cannot be read: {error}")
        if self._framer.shape == "whole" and isinstance(error, NotJson):
            self._unreadable.kind = "cut"

    def _not_a_reply(self) -> Failure | None:
        """Such as a sign-in page with status 200."""
        opening = self._sample.strip()
        if self.frames or not opening or opening.startswith(_EVENT_STREAM_OPENINGS):
            return None
        return replace(failures.from_response(200, self._sample), status=502)


def _is_cut(frame: Frame) -> bool:
    _, payload = frame
    return payload not in (b"", DONE) and not _brackets_close(payload)


def _brackets_close(payload: bytes) -> bool:
    """Whether it is a whole object, even if not one that strict JSON allows."""
    return payload.startswith(b"{") and JsonExtent().end_in(payload.decode(errors="replace")) is not None
