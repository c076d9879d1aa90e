"""Cut a reply body into frames, wherever the network cut it into reads.

The first byte tells the shape: `{` is one JSON document, `[` a streamed JSON array, and anything else an event
stream. All work is on bytes, and lines end at CR or LF only, so U+2028 and split characters need no care. A frame
keeps its raw bytes, so that a tap can pass whole frames and add its own between them.
"""

import re
from typing import Literal

from shims.jsonio import Malformed, dumps
from shims.model import Json
from shims.wire.json_extent import JsonExtent

Shape = Literal["whole", "sse", "array"]
Frame = tuple[bytes, bytes]  # raw bytes, and the payload in them (empty for a comment)

MAX_FRAME_BYTES = 32 * 2**20
DONE = b"[DONE]"  # the payload that ends a chat stream; gateways add it to every dialect

# A CR at the end of a read may be half of a CRLF, so it ends a frame only where lines end in a bare CR.
_BLANK_LINE = re.compile(rb"(?:\r\n|\r(?!\n)|\n)(?:\r\n|\n|(?<=\r)\r|\r(?=[^\n]))")
_SHAPE_BY_FIRST_BYTE: dict[bytes, Shape] = {b"{": "whole", b"[": "array"}
_LEADING = b" \t\r\n\xef\xbb\xbf"  # white space and a byte-order mark


def shape_of(opening: bytes) -> Shape | None:
    """The framing of a body that starts so. None if there is only white space so far."""
    first = opening.lstrip(_LEADING)[:1]
    return _SHAPE_BY_FIRST_BYTE.get(first, "sse") if first else None


def content_type(shape: Shape) -> str:
    return "text/event-stream; charset=utf-8" if shape == "sse" else "application/json"


class Framer:
    """Takes one body in reads of any size, and gives each frame as soon as it is whole."""

    def __init__(self) -> None:
        self.shape: Shape | None = None
        self._buffer = bytearray()
        self._scanned = 0  # so that a large frame in small reads is searched once
        self._element: JsonExtent | None = None  # of an array, if one has begun and not ended

    def feed(self, data: bytes) -> list[Frame]:
        if self.shape == "sse" and not self._buffer and data.endswith(b"\n\n") and b"\r" not in data:
            return _frames_in(data[:-2])  # whole events, as nearly every read brings
        self._buffer += data
        self.shape = self.shape or shape_of(data)
        frames = []
        if self.shape == "sse":
            frames = self._events()
        elif self.shape == "array":
            frames = self._elements()
        if len(self._buffer) > MAX_FRAME_BYTES:
            raise Malformed(f"one event is larger than the limit of {MAX_FRAME_BYTES >> 20} MiB")
        return frames

    def close(self) -> list[Frame]:
        """What is left at the end: a whole document, or a last frame that lacks its terminator."""
        raw = bytes(self._buffer)
        self._buffer.clear()
        if not raw:
            return []
        if self.shape == "sse":
            return [(raw, _payload(raw))]
        return [(raw, raw.lstrip(_LEADING) if self.shape == "whole" else raw.strip(_LEADING + b"[],"))]

    def _events(self) -> list[Frame]:
        buffer, start = self._buffer, max(self._scanned - 3, 0)
        if buffer.find(b"\r", start) < 0:
            end = buffer.rfind(b"\n\n", start)
            frames = _frames_in(bytes(buffer[:end])) if end >= 0 else []
        else:
            ends = [match.end() for match in _BLANK_LINE.finditer(buffer, start)]
            raws = [bytes(buffer[a:b]) for a, b in zip([0, *ends], ends, strict=False)]
            frames = [(raw, _payload(raw)) for raw in raws]
        del buffer[: sum([len(raw) for raw, _ in frames])]
        self._scanned = len(buffer)
        return frames

    def _elements(self) -> list[Frame]:
        unread = self._buffer[self._scanned :].decode("latin-1")  # one character for each byte
        frames, start, position = [], 0, 0
        while (element_end := self._element_end(unread, position)) is not None:
            position = element_end
            raw = bytes(self._buffer[start : self._scanned + position])
            frames.append((raw, raw.lstrip(_LEADING + b"[,")))
            start += len(raw)
        del self._buffer[:start]
        self._scanned = len(self._buffer)
        return frames

    def _element_end(self, text: str, position: int) -> int | None:
        """Where the array's open object ends, or else its next one."""
        if self._element is None:
            position = text.find("{", position)
            if position < 0:
                return None
            self._element = JsonExtent()
        end = self._element.end_in(text, position)
        if end is not None:
            self._element = None
        return end


def _frames_in(events: bytes) -> list[Frame]:
    """Split events whose lines end in LF, and whose last blank line has been cut off."""
    split = events.split(b"\n\n")
    gaps = len(split) - 1
    is_one_data_line_each = events.count(b"\n") == 2 * gaps == 2 * events.count(b"\n\ndata:")
    if is_one_data_line_each and events.startswith(b"data:"):
        return [(event + b"\n\n", event[5:].strip()) for event in split]
    return [(event + b"\n\n", _payload(event)) for event in split]


def _payload(raw: bytes) -> bytes:
    if raw.startswith(b"data:") and len(lines := raw[5:].strip().splitlines()) == 1:
        return lines[0]
    lines = raw.lstrip(_LEADING).splitlines()
    if lines and lines[0].startswith(b"{"):  # Gemini sends an error as bare JSON
        return b"\n".join(lines).strip()
    if lines and lines[0].startswith(b"error:"):  # older versions of llama.cpp
        return b'{"error":%b}' % lines[0][6:]
    return b"\n".join(line[5:] for line in lines if line.startswith(b"data:")).strip()


def data_event(doc: Json) -> bytes:
    return b"data: %b\n\n" % dumps(doc)


def named_event(doc: Json) -> bytes:
    return b"event: %b\ndata: %b\n\n" % (doc["type"].encode(), dumps(doc))
