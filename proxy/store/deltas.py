"""A body as its difference from an earlier one.

An agent's request is its last request with something put in near the end. So a body keeps `head` bytes from the
start of its base and `tail` bytes from the end, and stores only the middle, compressed with the base's own middle as
the dictionary; that catches whatever else the two share. It works on bytes, so it is exact and knows no dialect.

What is new in an upstream request is also new in its twin, the client's request of the same call. Where that is much,
as with an image, the twin's middle joins the dictionary, so that it is stored once.
"""

from dataclasses import dataclass

import zstandard
from cachetools import LRUCache

from proxy.store.rope import Body, Rope, shared_end, shared_start

BodyKey = tuple[str, str]  # call id and slot
Lane = tuple[str, str]  # session id and leg

# A chain starts afresh when reading it would cost more than reading the body's own bytes.
_SHORT_CHAIN = 250
_BYTES_PER_LINK = 1024
_RECENT_BODIES = 6  # for each lane: a main thread, its side calls and a few subagents
_MIN_DICTIONARY = 64
_MIN_FOR_TWIN = 2**15
_MAX_MIDDLE = 2**30  # no body is larger, so a frame that says so is damaged


@dataclass(frozen=True, slots=True)
class Delta:
    base: BodyKey | None
    head: int
    tail: int
    data: bytes
    twin: tuple[int, int] | None = None  # the start and end of the twin's bytes in the dictionary
    base_body: Body = b""  # known only when packing


@dataclass(frozen=True, slots=True)
class Base:
    key: BodyKey
    body: Body
    depth: int = 0
    middle: tuple[int, int] = (0, 0)  # the start and end of what was new in it

    @property
    def has_room(self) -> bool:
        return self.depth < max(_SHORT_CHAIN, len(self.body) // _BYTES_PER_LINK)


def _dictionary(data: bytes) -> zstandard.ZstdCompressionDict | None:
    if len(data) < _MIN_DICTIONARY:
        return None
    return zstandard.ZstdCompressionDict(data, dict_type=zstandard.DICT_TYPE_RAWCONTENT)


def apply(base: Rope, delta: Delta, of_twin: bytes = b"") -> Rope:
    """The body that a delta stands for. Its base is empty if it has none. Raises ValueError if it makes no sense."""
    if min(delta.head, delta.tail) < 0 or delta.head + delta.tail > len(base):
        raise ValueError("it keeps more than its base has")
    dictionary = _dictionary(base[delta.head : len(base) - delta.tail] + of_twin)
    try:
        if zstandard.frame_content_size(delta.data) > _MAX_MIDDLE:
            raise ValueError("it is too large")
        middle = zstandard.ZstdDecompressor(dict_data=dictionary).decompress(delta.data)
    except zstandard.ZstdError as error:
        raise ValueError(error) from None
    return base.with_middle(delta.head, middle, delta.tail)


class Packer:
    """Packs bodies against the recent ones of their session. For one thread at a time."""

    def __init__(self, memory: int) -> None:
        self._memory = memory
        self._plain = zstandard.ZstdCompressor(level=1)
        self._recent: LRUCache[Lane, list[Base]] = LRUCache(memory, self._size)

    def _size(self, bases: list[Base]) -> int:
        # However large the two lanes of a session are, they do not displace each other.
        return min(sum(len(base.body) + 4096 for base in bases), self._memory // 3)

    def forget(self) -> None:
        """Call this when a write fails: no delta may rest on a body that was not stored."""
        self._recent.clear()

    def held(self, lane: Lane) -> list[Base]:
        return self._recent.get(lane, [])

    def hold(self, lane: Lane, base: Base) -> None:
        self._recent[lane] = [base, *self.held(lane)]

    def alone(self, body: Body) -> Delta:
        return Delta(None, 0, 0, self._plain.compress(bytes(body)))

    def in_lane(self, lane: Lane, key: BodyKey, body: Body, twin: Base | None) -> tuple[Delta, Base]:
        """Pack a request against the nearest in its lane, or against its twin if the lane has none."""
        recent = [base for base in self.held(lane) if base.has_room]
        usable = recent or ([twin] if twin else [])
        heads = [shared_start(body, base.body) for base in usable]
        if usable:
            base = usable[heads.index(max(heads))]
            delta = self.against(base, body, max(heads), None if base is twin else twin)
            is_superseded = delta.head * 2 > len(base.body)
            others = [other for other in recent if not (other is base and is_superseded)]
            depth = base.depth + 1
        else:
            delta, others, depth = self.alone(body), [], 0
        packed = Base(key, body, depth, (delta.head, len(body) - delta.tail))
        room = _RECENT_BODIES if len(body) < 2**21 else 2
        self._recent[lane] = [packed, *others][:room]
        return delta, packed

    def against(self, base: Base, body: Body, head: int, twin: Base | None = None) -> Delta:
        tail = shared_end(body, base.body, min(len(body), len(base.body)) - head)
        old, new = base.body[head : len(base.body) - tail], body[head : len(body) - tail]
        twin_span = None
        if twin and len(new) >= _MIN_FOR_TWIN:
            twin_span = twin.middle
            old += twin.body[slice(*twin_span)]
        compressor = self._plain
        if new and (dictionary := _dictionary(old)):
            # The tables must be large enough to find a match anywhere in the dictionary.
            reach = min(max((len(old) + len(new)).bit_length(), 14), 27)
            tuning = zstandard.ZstdCompressionParameters.from_level(3, window_log=reach, hash_log=min(reach - 2, 22))
            compressor = zstandard.ZstdCompressor(dict_data=dictionary, compression_params=tuning)
        return Delta(base.key, head, tail, compressor.compress(new), twin_span, base.body)
