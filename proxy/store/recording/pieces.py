"""A body as readable text that quotes earlier bodies, so that a file holds repeated history once.

A body is a list of pieces. Each is a text, or a reference `[body number, offset, length]` in bytes. `Splitter` makes
the pieces for an export, and `Joiner` puts them together again. Both number the bodies in order and keep the same
window of recent ones, so a reference that one makes the other can follow.

The start and the end that a body shares with an earlier one are a reference each. A request's middle is cut into JSON
objects, and each that a recent body has becomes a reference too. That keeps the file small when an agent changes
something near the start of a long history.
"""

import re
from collections.abc import Iterator

from xxhash import xxh3_128_intdigest

from proxy.store.recording.overlap import Overlap, RecentBodies, is_request, objects
from proxy.store.rope import Rope, Span
from shims.jsonio import Malformed

Reference = tuple[int, int, int]
Piece = str | Reference

WINDOW = 64  # a reference reaches back at most this many bodies, which bounds a reader's memory
MAX_BODY_BYTES = 256 * 2**20
_MAX_WINDOW_BYTES = 1024 * 2**20

_MIN_PIECE = 64  # a shorter one is no longer than its reference
_MIN_MEDIA = 2**14
_MEDIA = re.compile(rb'(?<=[",])[A-Za-z0-9+/]{%d,}=*(?=")' % _MIN_MEDIA)


class _Window:
    def __init__(self) -> None:
        self._bodies: dict[int, Rope] = {}
        self._size = 0
        self._next = 0

    def _keep(self, body: Rope) -> None:
        self._bodies[self._next] = body
        self._next += 1
        self._size += len(body)
        while len(self._bodies) > WINDOW or self._size > _MAX_WINDOW_BYTES:
            self._size -= len(self._bodies.pop(next(iter(self._bodies))))


class Splitter(_Window):
    def __init__(self) -> None:
        super().__init__()
        self._recent: RecentBodies[int] = RecentBodies()  # with their numbers
        self._places: dict[int, tuple[int, int]] = {}  # by a piece's digest: a body's number, and where in it

    def split(self, slot: str, body: Rope) -> list[Piece]:
        overlap = self._recent.nearest(slot, body, self._bodies.__contains__)
        pieces = _Pieces()
        head, tail = (overlap.head, overlap.tail) if overlap else (0, 0)
        middle = body[head : len(body) - tail]
        if overlap and head >= _MIN_PIECE:
            pieces.quote(overlap.about, 0, head)
        else:
            pieces.spell(body[0:head])
        if is_request(slot):
            self._split_middle(middle, head, overlap, pieces)
        else:
            pieces.spell(middle)
        if overlap and tail >= _MIN_PIECE:
            pieces.quote(overlap.about, len(overlap.base) - tail, tail)
        else:
            pieces.spell(body[len(body) - tail : len(body)])
        self._recent.add(slot, body, self._next, overlap)
        self._keep(body)
        return pieces.finished()

    def _split_middle(self, middle: bytes, head: int, overlap: Overlap[int] | None, pieces: "_Pieces") -> None:
        if overlap:
            left_out = overlap.base[head : len(overlap.base) - overlap.tail]
            self._places |= {xxh3_128_intdigest(text): (overlap.about, head + at) for at, text in _cut(left_out)}
        places = {}
        for at, text in _cut(middle):
            digest = xxh3_128_intdigest(text)
            place = self._places.get(digest) if len(text) >= _MIN_PIECE else None
            following = pieces.quote_goes_on_at()
            if following and self._bodies[following[0]][following[1] : following[1] + len(text)] == text:
                pieces.quote(*following, len(text))
            elif place and place[0] in self._bodies:
                pieces.quote(*place, len(text))
            else:
                pieces.spell(text)
            places[digest] = (self._next, head + at)
        self._places |= places


def _cut(text: bytes) -> Iterator[tuple[int, bytes]]:
    """Media is a piece of its own, since the two legs of a translated call wrap it differently."""
    for start, piece in objects(text):
        if len(piece) > _MIN_MEDIA and (media := _MEDIA.search(piece)):
            yield start, piece[: media.start()]
            yield start + media.start(), media[0]
            yield start + media.end(), piece[media.end() :]
        else:
            yield start, piece


class _Pieces:
    """The pieces of one body as they build up. Neighbours of one kind merge."""

    def __init__(self) -> None:
        self._pieces: list[bytearray | Reference] = []

    def spell(self, text: bytes) -> None:
        if self._pieces and isinstance(last := self._pieces[-1], bytearray):
            last += text
        elif text:
            self._pieces.append(bytearray(text))

    def quote_goes_on_at(self) -> tuple[int, int] | None:
        if self._pieces and isinstance(last := self._pieces[-1], tuple):
            return last[0], last[1] + last[2]
        return None

    def quote(self, number: int, offset: int, length: int) -> None:
        if self.quote_goes_on_at() == (number, offset):
            start = self._pieces.pop()[1]
            offset, length = start, offset + length - start
        self._pieces.append((number, offset, length))

    def finished(self) -> list[Piece]:
        return [piece if isinstance(piece, tuple) else piece.decode(errors="surrogateescape") for piece in self._pieces]


class Joiner(_Window):
    def join(self, pieces: list[Piece], room: int = MAX_BODY_BYTES) -> Rope:
        """`room` is how large the body may be. That is checked before it is put together."""
        parts = [self._part(piece) for piece in pieces]
        size = sum(part.end - part.start if isinstance(part, Span) else len(part) for part in parts)
        if size > MAX_BODY_BYTES:
            raise Malformed(f"a body is larger than the limit of {MAX_BODY_BYTES >> 20} MiB")
        if size > room:
            raise Malformed("its quotations make this call far larger than a real one in a file of this size")
        body = Rope(*parts)
        self._keep(body)
        return body

    def _part(self, piece: Piece) -> bytes | Span:
        if isinstance(piece, str):
            try:
                return piece.encode(errors="surrogateescape")
            except UnicodeEncodeError:
                raise Malformed("a body holds a character that stands for no byte") from None
        number, offset, length = piece
        if number not in self._bodies or not 0 <= offset <= offset + length <= len(self._bodies[number]):
            raise Malformed(f"a body quotes bytes that body {number} does not have")
        return Span(self._bodies[number], offset, offset + length)
