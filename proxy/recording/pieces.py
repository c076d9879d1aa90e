"""A body as readable text that quotes earlier bodies, so that a file holds repeated history once.

A body is cut where one JSON object in a list ends and the next begins. A piece that a recent body also has becomes a
reference, `[body number, offset, length]` in bytes; neighbouring references merge, so a whole history is usually one.
"""

import re

from shims.jsonio import Malformed

Piece = str | tuple[int, int, int]

WINDOW = 64  # a reference reaches back at most this many bodies, which bounds a reader's memory
MAX_BODY_BYTES = 256 * 2**20
_MAX_WINDOW_BYTES = 1024 * 2**20

_BOUNDARY = re.compile(rb"\}(?=\s*[,\]])|\[(?=\s*\{)")
_MIN_PIECE = 64  # a shorter one is no longer than its reference


class _Window:
    def __init__(self) -> None:
        self._bodies: dict[int, bytes] = {}
        self._next = 0

    def _keep(self, body: bytes) -> None:
        self._bodies[self._next] = body
        self._next += 1
        while len(self._bodies) > WINDOW or sum(map(len, self._bodies.values())) > _MAX_WINDOW_BYTES:
            del self._bodies[next(iter(self._bodies))]


class Splitter(_Window):
    def __init__(self) -> None:
        super().__init__()
        self._places: dict[bytes, tuple[int, int]] = {}

    def split(self, body: bytes) -> list[Piece]:
        pieces: list[bytearray | list[int]] = []
        places, start = {}, 0
        for end in (*(match.end() for match in _BOUNDARY.finditer(body)), len(body)):
            text, last = body[start:end], pieces[-1] if pieces else None
            place = self._places.get(text) if len(text) >= _MIN_PIECE else None
            if isinstance(last, list) and self._bodies[last[0]].startswith(text, last[1] + last[2]):
                last[2] += len(text)
            elif place and place[0] in self._bodies:
                pieces.append([*place, len(text)])
            elif isinstance(last, bytearray):
                last += text
            else:
                pieces.append(bytearray(text))
            places[text], start = (self._next, start), end
        self._places |= places
        self._keep(body)
        return [(p[0], p[1], p[2]) if isinstance(p, list) else p.decode(errors="surrogateescape") for p in pieces]


class Joiner(_Window):
    def join(self, pieces: list[Piece]) -> bytes:
        body = bytearray()
        for piece in pieces:
            body += self._bytes(piece)
            if len(body) > MAX_BODY_BYTES:
                raise Malformed(f"a body is larger than the limit of {MAX_BODY_BYTES >> 20} MiB")
        self._keep(bytes(body))
        return self._bodies[self._next - 1]

    def _bytes(self, piece: Piece) -> bytes:
        if isinstance(piece, str):
            try:
                return piece.encode(errors="surrogateescape")
            except UnicodeEncodeError:
                raise Malformed("a body holds a character that stands for no byte") from None
        number, offset, length = piece
        if number not in self._bodies or not 0 <= offset <= offset + length <= len(self._bodies[number]):
            raise Malformed(f"a body quotes bytes that body {number} does not have")
        return self._bodies[number][offset : offset + length]
