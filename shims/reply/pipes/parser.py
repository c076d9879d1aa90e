"""The source's end of a pipe."""

from collections.abc import Iterator

from msgspec.structs import replace

from shims.errors import failures
from shims.jsonio import Malformed, NotJson, parse_object
from shims.model import Content, End, Failure
from shims.notes import Notes
from shims.reply.pipes.pipe import PipeConfig
from shims.wire.framing import DONE, Frame, Framer

ParsedFrame = tuple[bytes, list[Content]]  # a frame's raw bytes, and the events in it

_SAMPLE_BYTES = 4000
_EVENT_STREAM_OPENINGS = (b"data:", b"event:", b":")


class ReplyParser:
    """Cuts a body into frames and reads each one, and explains a body that is no reply at all."""

    def __init__(self, config: PipeConfig, notes: Notes, *, skips_unknown: bool) -> None:
        """With `skips_unknown`, a frame that cannot be read is fatal only if it is the first."""
        self.reader = config.dialect.reader(config.profile, notes, forgiving=config.forgiving)
        self.frames = 0  # with a payload, so far
        self._notes = notes
        self._skips_unknown = skips_unknown
        self._forgiving = config.forgiving
        self._framer = Framer()
        self._sample = b""  # how the body began
        self._unreadable: Failure | None = None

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
        """At the end of the bytes: a whole document, or a last frame that lacks only its terminator."""
        frames = self._framer.close()
        if self._framer.shape == "whole":
            return self._read([] if broken else frames)
        return self._read([self._terminated(frame) for frame in frames if not _is_cut(frame)])

    def close(self, broken: Failure | None) -> tuple[list[Content], End]:
        return self.reader.close(self._unreadable or broken or self._not_a_reply())

    def _read(self, frames: list[Frame]) -> Iterator[ParsedFrame]:
        whole = self._framer.shape == "whole"
        for raw, payload in frames:
            if self._unreadable:
                return
            try:
                events = self.reader.read(payload, whole=whole)
            except Malformed as error:
                if self._skips_unknown and self.frames:
                    self._notes.add("unread", f"an event was passed on but not understood: {error}")
                elif self._forgiving and self.reader.closing:
                    self._notes.repair("an event after the reply's end could not be read, and was left out")
                else:
                    self._give_up(error)
                    return
                events = []
            if payload:
                self.frames += 1
            yield raw, events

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
    return payload not in (b"", DONE) and parse_object(payload.decode(errors="replace")) is None
