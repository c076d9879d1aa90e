"""A reply on its way from the source's bytes to the client's. No I/O: bytes go in and bytes come out.

Every reply is read into events, for the record. A translation writes those events out again; a tap passes the
source's own frames, and uses the writer only to add an error to a stream that was cut. In both, whatever ends the
reply comes from `close`, so that the caller can commit the record first.
"""

from dataclasses import dataclass

from msgspec.structs import replace

from shims import failures
from shims.dialect import Dialect
from shims.framing import Frame, Framer, Shape
from shims.ids import mint
from shims.jsonio import Malformed, dumps, parse_object
from shims.model import Content, End, Failure, Reasoning, Reply, Request, ToolCall, fold
from shims.notes import Notes
from shims.reader import Reader
from shims.writer import ReplyIdentity, Writer

_SAMPLE_BYTES = 4000


@dataclass(frozen=True, slots=True)
class Ending:
    reply: Reply
    data: bytes  # the last of the reply itself
    error: Failure | None  # if set, the client has yet to be told


class Passage:
    def __init__(self, client: Dialect, request: Request, shape: Shape, stamp: ReplyIdentity, notes: Notes) -> None:
        self.tap = False
        self._client = client
        self._request = request
        self._shape = shape
        self._stamp = stamp
        self._notes = notes
        self._writer = client.writer(request, shape, stamp, notes)
        self._framer = Framer()
        self._names: dict[str, str] = {}
        self._events: list[Content] = []
        self._calls = 0
        self._frames = 0  # with a payload, so far
        self._passed = 0  # of those, how many a tap has let through
        self._written = False
        self._held: list[bytes] = []
        self._sample = b""  # how the body began, in case it turns out to be no reply at all
        self._broken: Failure | None = None

    def begin(self, reader: Reader, client_names: dict[str, str]) -> None:
        self._reader, self._names = reader, client_names

    @property
    def done(self) -> bool:
        return self._reader.done or self._broken is not None

    @property
    def has_content(self) -> bool:
        return bool(self._events)

    def feed(self, data: bytes) -> bytes:
        """All that one network read gives the client."""
        if not self._frames:
            self._sample += data[: _SAMPLE_BYTES - len(self._sample)]
        try:
            frames = self._framer.feed(data)
        except Malformed as error:
            self._break(error)
            return b""
        return self._through(frames)

    def keepalive(self) -> bytes:
        if self.tap:
            # Its own first event must be the first that the client sees, and a blank line is harmless everywhere.
            return self._resumed_writer().keepalive() if self._passed else b"\n"
        return self._start() + self._writer.keepalive()

    def error(self, failure: Failure) -> bytes:
        """The error as the last event of a stream whose headers have gone."""
        if self.tap and self._passed:
            return self._resumed_writer().fail(failure)
        return self._start() + self._writer.fail(failure)

    def partial(self) -> Reply:
        """What had arrived when the call was given up."""
        return Reply(fold(self._events), End("error"))

    def close(self, broken: Failure | None) -> Ending:
        data = self._last_frames(broken)
        events, end = self._reader.close(self._broken or broken or self._not_a_reply())
        events = [self._for_client(event) for event in events]
        reply = Reply(fold(self._events), end)
        if self.tap:
            # A client is told of a failure that these bytes do not show it; any other verdict is its own to reach.
            unseen = not (self._reader.closing or self._reader.done) or self._withholds_error()
            return Ending(reply, data, end.failure) if unseen else Ending(reply, data + b"".join(self._held), None)
        if self._shape == "whole":
            if end.failure:
                return Ending(reply, b"", end.failure)
            return Ending(reply, dumps(self._writer.whole(Reply(fold(map(unsealed, reply.parts)), end))), None)
        data += self._write(events)
        if end.failure:
            return Ending(reply, data, end.failure)
        return Ending(reply, data + self._start() + self._writer.end(end), None)

    def _last_frames(self, broken: Failure | None) -> bytes:
        frames = self._framer.close()
        if frames and self._framer.shape != "whole":
            raw, payload = frames[0]
            if payload and payload != b"[DONE]" and parse_object(payload.decode(errors="replace")) is None:
                return b""  # cut in mid-frame
            if payload and self._framer.shape == "sse":  # Gemini CLI would wait for the blank line
                frames = [(raw.rstrip(b"\r\n") + b"\n\n", payload)]
        elif frames and broken:
            return b""
        return self._through(frames)

    def _through(self, frames: list[Frame]) -> bytes:
        shape = self._framer.shape
        if self.tap and shape not in (None, self._shape):
            self.tap = False
            self._notes.add("repaired", f"the upstream answered with {shape} framing where {self._shape} was asked")
        passed: list[bytes] = []
        arrived: list[Content] = []
        for raw, payload in frames:
            if self._broken:
                break
            try:
                events = self._reader.read(payload, whole=shape == "whole")
            except Malformed as error:
                if not (self.tap and self._frames):
                    self._break(error)
                    break
                self._notes.add("unread", f"an event was passed on but not understood: {error}")
                events = []
            self._frames += bool(payload)
            arrived += events
            if self.tap:
                passed.append(self._pass(raw, bool(events)))
        arrived = [self._for_client(event) for event in arrived]
        return b"".join(passed) if self.tap else self._write(arrived)

    def _pass(self, raw: bytes, has_content: bool) -> bytes:
        reader = self._reader
        if reader.only_usage and not self._request.stream_usage:
            return b""
        if self._shape == "whole" or not self._frames or reader.closing or reader.done:
            # Some servers give a stop reason on every chunk, so only the latest with content has to wait.
            early = b"".join(self._held) if has_content and self._frames > 1 else b""
            self._held = [raw] if early else [*self._held, raw]
            self._passed = self._frames - 1 if early else self._passed
            return early
        data, self._held, self._passed = b"".join([*self._held, raw]), [], self._frames
        return data

    def _withholds_error(self) -> bool:
        """Whether the source's own error frame would go unnoticed, or could still be a real status."""
        failure = self._reader.failure
        if failure is None:
            return False
        unfamiliar = failure.kind == "overflow" and self._client.overflow_mark not in b"".join(self._held)
        return not self._passed or self._client.error_stands_alone or unfamiliar

    def _for_client(self, event: Content) -> Content:
        if isinstance(event, ToolCall):
            if self.tap:
                event = replace(event, upstream_id=event.id)
            else:  # upstreams repeat ids or leave them out, and an id of ours leads back to this reply
                call_id, name = mint("call", self._stamp.seed, self._calls), self._names.get(event.name, event.name)
                event = ToolCall(call_id, name, event.arguments, event.id, event.seal)
            self._calls += 1
        self._events.append(event)
        return event

    def _write(self, events: list[Content]) -> bytes:
        if self._shape == "whole" or not events:
            return b""
        start = self._start()
        return start + b"".join([self._writer.event(unsealed(event)) for event in events])

    def _start(self) -> bytes:
        written, self._written = self._written, True
        return b"" if written else self._writer.start()

    def _resumed_writer(self) -> Writer:
        self._writer.resume(self._passed, self._reader.response_id)
        return self._writer

    def _break(self, error: Malformed) -> None:
        cut = self._framer.shape == "whole" and "not valid JSON" in str(error)
        self._broken = Failure(502, f"the upstream's reply cannot be read: {error}", "cut" if cut else "error")

    def _not_a_reply(self) -> Failure | None:
        if self._frames or not self._sample.strip() or self._sample.lstrip().startswith((b"data:", b"event:", b":")):
            return None
        return replace(failures.from_response(200, self._sample), status=502)


def unsealed(event: Content) -> Content:
    """Another dialect's reasoning state stays in the record; the client has no place for it."""
    return replace(event, seal=None) if isinstance(event, (Reasoning, ToolCall)) and event.seal else event
