"""Take the escapes off a text, a layer at a time, and keep the way back to its own bytes."""

import html
import re
from bisect import bisect_left, bisect_right
from functools import cached_property
from itertools import accumulate

_ESCAPE = re.compile(
    rb"(\\(?:[\\\"'/bfnrte]|u[0-9A-Fa-f]{4}|x[0-9A-Fa-f]{2}|033)"  # JSON, and the strings of most languages
    rb"|%[0-9A-Fa-f]{2}"
    rb"|&(?:#[0-9]{1,6}|#x[0-9A-Fa-f]{1,5}|amp|quot|apos|lt|gt|nbsp);"
    rb"|\x1b(?:\[[0-9;:?]{0,40}[A-Za-z]|\(B))"  # a terminal's colours, which stand for nothing
)
_CONTROLS = {b"b": b"\b", b"f": b"\f", b"n": b"\n", b"r": b"\r", b"t": b"\t", b"e": b"\x1b", b"033": b"\x1b"}
_MAX_LAYERS = 8


def _meaning(escape: bytes) -> bytes:
    mark, rest = escape[:1], escape[1:]
    if mark == b"\x1b":
        return b""
    if mark == b"%":
        return bytes([int(rest, 16)])
    if mark == b"&":
        return html.unescape(escape.decode()).encode()
    if rest.startswith((b"u", b"x")):
        return chr(int(rest[1:], 16)).encode(errors="surrogatepass")
    return _CONTROLS.get(rest, rest)


class Layer:
    """A text with one layer of escapes decoded. Its parts are plain text and an escape in turn."""

    def __init__(self, outer: bytes) -> None:
        self.outer = outer
        self._outer_parts = _ESCAPE.split(outer)
        self.escapes = set(self._outer_parts[1::2])
        meanings = {escape: _meaning(escape) for escape in self.escapes}
        self._parts = self._outer_parts.copy()
        self._parts[1::2] = map(meanings.__getitem__, self._parts[1::2])
        self.text = b"".join(self._parts)

    @cached_property
    def _outer_starts(self) -> list[int]:
        return [0, *accumulate(map(len, self._outer_parts[:-1]))]

    @cached_property
    def _starts(self) -> list[int]:
        return [0, *accumulate(map(len, self._parts[:-1]))]

    def inward(self, position: int) -> int:
        """Where a position of the outer text is in this one. One in the middle of an escape moves past it."""
        return _moved(position, bisect_right(self._outer_starts, position) - 1, self._outer_starts, self._starts)

    def outward(self, start: int, end: int) -> tuple[int, int]:
        """Where a span of this text is in the outer one, without the colours before and after it."""
        first = bisect_right(self._starts, start) - 1
        last = max(bisect_left(self._starts, end) - 1, 0)
        starts = self._starts, self._outer_starts
        return _moved(start, first, *starts), _moved(end, last, *starts)


def _moved(position: int, part: int, starts: list[int], other_starts: list[int]) -> int:
    offset = position - starts[part]
    is_escape = part % 2 == 1
    if is_escape and offset:
        return other_starts[part + 1]
    return other_starts[part] + offset


def _may_have_escapes(text: bytes) -> bool:
    return b"\\" in text or b"%" in text or b"&" in text or b"\x1b" in text


def layers(text: bytes) -> list[Layer]:
    """The outermost first, until no escape is left."""
    found: list[Layer] = []
    while len(found) < _MAX_LAYERS and _may_have_escapes(text) and (layer := Layer(text)).escapes:
        found.append(layer)
        text = layer.text
    return found
