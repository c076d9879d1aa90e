"""Bytes that share their start with other bytes.

The requests of a long session add up to gigabytes, though each is mostly the one before it. As ropes they are made,
compared and checksummed at the cost of what is new in them, and all of them fit in memory together.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from operator import attrgetter
from typing import NamedTuple

from xxhash import xxh3_64, xxh3_64_hexdigest

from proxy.base.records import Call, Detail, Record

_LARGEST_LINK = 2**16
_SMALL_LINK = 2**11  # neighbours below this size are joined

_end_of = attrgetter("end")


@dataclass(slots=True, eq=False)
class _Link:
    """Ropes that hold the same link are the same up to its end."""

    data: memoryview
    end: int
    hashed: xxh3_64 | None = None  # of everything up to `end`


class Span(NamedTuple):
    rope: "Rope"
    start: int
    end: int


class Rope:
    """Immutable bytes that share their pieces with other ropes. `bytes(rope)` copies them out."""

    __slots__ = ("_links", "own_size")

    def __init__(self, *parts: bytes | Span) -> None:
        self._links: list[_Link] = []
        if parts and isinstance(first := parts[0], Span) and first.start == 0:
            self._links = first.rope._links[: bisect_right(first.rope._links, first.end, key=_end_of)]
            parts = (first._replace(start=len(self)), *parts[1:])
        end = shared = len(self)
        for data in _in_link_sizes(parts):
            end += len(data)
            self._links.append(_Link(data, end))
        self.own_size = end - shared  # all but the start that it shares

    def __len__(self) -> int:
        return self._links[-1].end if self._links else 0

    def __bytes__(self) -> bytes:
        return b"".join([link.data for link in self._links])

    def __getitem__(self, span: slice) -> bytes:
        start, end, _ = span.indices(len(self))
        return b"".join(self._views(start, end))

    def with_middle(self, head: int, middle: bytes, tail: int) -> "Rope":
        """A rope of this one's first `head` and last `tail` bytes, with others between them."""
        return Rope(Span(self, 0, head), middle, Span(self, len(self) - tail, len(self)))

    @property
    def checksum(self) -> str:
        """XXH3-64, in hex."""
        links, done = self._links, len(self._links)
        while done and links[done - 1].hashed is None:
            done -= 1
        hashed = (links[done - 1].hashed if done else None) or xxh3_64()
        for link in links[done:]:
            hashed = hashed.copy()
            hashed.update(link.data)
            link.hashed = hashed
        return hashed.hexdigest()

    def shared_start(self, other: "Rope") -> int:
        mine, theirs = self._links, other._links
        same_links = bisect_left(range(min(len(mine), len(theirs))), True, key=lambda n: mine[n] is not theirs[n])
        shared = mine[same_links - 1].end if same_links else 0
        for size in _growing_sizes(min(len(self), len(other)) - shared):
            more = _shared_length(self[shared : shared + size], other[shared : shared + size], size)
            shared += more
            if more < size:
                break
        return shared

    def shared_end(self, other: "Rope", limit: int) -> int:
        shared = 0
        for size in _growing_sizes(limit):
            mine, theirs = (rope[len(rope) - shared - size : len(rope) - shared] for rope in (self, other))
            more = _shared_length(mine, theirs, size, from_end=True)
            shared += more
            if more < size:
                break
        return shared

    def find(self, byte: bytes, start: int) -> int:
        """The first such byte from `start` on, or -1."""
        for size in _growing_sizes(len(self) - start):
            if (place := self[start : start + size].find(byte)) >= 0:
                return start + place
            start += size
        return -1

    def rfind(self, byte: bytes, end: int) -> int:
        """The last such byte before `end`, or -1."""
        for size in _growing_sizes(end):
            end -= size
            if (place := self[end : end + size].rfind(byte)) >= 0:
                return end + place
        return -1

    def _views(self, start: int, end: int) -> Iterator[memoryview]:
        number = bisect_right(self._links, start, key=_end_of)
        while start < end:
            link = self._links[number]
            begins = link.end - len(link.data)
            yield link.data[start - begins : end - begins]
            number, start = number + 1, link.end


@dataclass(slots=True)
class RopeRecord:
    """A `Record` for work on a whole session, whose bodies are copied out only where they are needed."""

    call: Call
    detail: Detail
    bodies: dict[str, Rope]

    @classmethod
    def of(cls, record: Record) -> "RopeRecord":
        return cls(record.call, record.detail, {slot: Rope(body) for slot, body in record.bodies.items()})

    def whole(self) -> Record:
        return Record(self.call, self.detail, {slot: bytes(body) for slot, body in self.bodies.items()})


Body = bytes | Rope  # a call that has just been made has bytes, and one that is read back has ropes


def checksum(body: Body) -> str:
    return body.checksum if isinstance(body, Rope) else xxh3_64_hexdigest(body)


def shared_start(a: Body, b: Body) -> int:
    if isinstance(a, bytes) and isinstance(b, bytes):
        return _shared_length(a, b, min(len(a), len(b)))
    return _as_rope(a).shared_start(_as_rope(b))


def shared_end(a: Body, b: Body, limit: int) -> int:
    if isinstance(a, bytes) and isinstance(b, bytes):
        return _shared_length(a, b, limit, from_end=True)
    return _as_rope(a).shared_end(_as_rope(b), limit)


def _as_rope(body: Body) -> Rope:
    return body if isinstance(body, Rope) else Rope(body)


def _shared_length(a: bytes, b: bytes, limit: int, *, from_end: bool = False) -> int:
    """Bisects with memcmp, which is far faster than any loop over bytes."""
    if a == b:
        return limit
    view, known, step = memoryview(a), 0, 1 << limit.bit_length()
    while step := step >> 1:
        end = known + step
        if end > limit:
            continue
        if from_end:
            same = b.endswith(view[len(a) - end : len(a) - known], 0, len(b) - known)
        else:
            same = b.startswith(view[known:end], known)
        known = end if same else known
    return known


def _growing_sizes(total: int) -> Iterator[int]:
    """Steps that add up to `total`, for a search that is likely to end soon."""
    size = 2 * _SMALL_LINK
    while total > 0:
        yield min(size, total)
        total, size = total - size, min(4 * size, 4 * _LARGEST_LINK)


def _in_link_sizes(parts: Iterable[bytes | Span]) -> Iterator[memoryview]:
    small = bytearray()
    for part in parts:
        for view in part.rope._views(part.start, part.end) if isinstance(part, Span) else [memoryview(part)]:
            is_small = len(view) < _SMALL_LINK
            if is_small:
                small += view
            if small and (not is_small or len(small) >= _SMALL_LINK):
                yield memoryview(bytes(small))
                small.clear()
            if not is_small:
                yield from (view[start : start + _LARGEST_LINK] for start in range(0, len(view), _LARGEST_LINK))
    if small:
        yield memoryview(bytes(small))
