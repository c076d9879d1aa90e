"""A body as its difference from an earlier one.

An agent's request is its last request with something put in near the end. So a body keeps `head` bytes from the
start of its base and `tail` bytes from the end, and stores only the middle, compressed with the base's own middle as
the dictionary; that catches whatever else the two share. It works on bytes, so it is exact and knows no dialect.
"""

from dataclasses import dataclass

import zstandard
from cachetools import LRUCache

BodyKey = tuple[str, str]  # call id and slot

_MAX_CHAIN = 250  # bounds the work of reading one body
_RECENT_BODIES = 6  # for each session and leg: a main thread, its side calls and a few subagents
_MIN_DICTIONARY = 64


@dataclass(frozen=True, slots=True)
class Delta:
    base: BodyKey | None
    head: int
    tail: int
    data: bytes
    base_body: bytes = b""  # known only when packing


@dataclass(frozen=True, slots=True)
class Base:
    key: BodyKey
    body: bytes
    depth: int = 0


def _shared_length(a: bytes, b: bytes, limit: int, *, from_end: bool = False) -> int:
    """Bisects with memcmp, which is far faster than any loop over bytes."""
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


def _dictionary(data: bytes) -> zstandard.ZstdCompressionDict | None:
    if len(data) < _MIN_DICTIONARY:
        return None
    return zstandard.ZstdCompressionDict(data, dict_type=zstandard.DICT_TYPE_RAWCONTENT)


def apply(body: bytearray, delta: Delta) -> None:
    """Turn a delta's base (empty if it has none) into the body that the delta stands for, in place."""
    middle = slice(delta.head, len(body) - delta.tail)
    decompressor = zstandard.ZstdDecompressor(dict_data=_dictionary(bytes(body[middle])))
    body[middle] = decompressor.decompress(delta.data)


class Packer:
    """Packs bodies against the recent ones of their session. For one thread at a time."""

    def __init__(self, memory: int) -> None:
        self._memory = memory
        self._plain = zstandard.ZstdCompressor(level=1)
        self._recent: LRUCache[tuple[str, str], list[Base]] = LRUCache(memory, self._size)

    def _size(self, bases: list[Base]) -> int:
        # A lane that is larger than the whole cache still gets in, alone.
        return min(sum(len(base.body) + 4096 for base in bases), self._memory)

    def forget(self) -> None:
        """Call this when a write fails: no delta may rest on a body that was not stored."""
        self._recent.clear()

    def alone(self, body: bytes) -> Delta:
        return Delta(None, 0, 0, self._plain.compress(body))

    def in_lane(self, lane: tuple[str, str], key: BodyKey, body: bytes, twin: Base | None) -> tuple[Delta, Base]:
        """Pack a request against the nearest in its lane, or against the other leg's if the lane has none."""
        recent = self._recent.get(lane, [])
        usable = [base for base in recent if base.depth < _MAX_CHAIN] or ([twin] if twin else [])
        heads = [_shared_length(body, base.body, min(len(body), len(base.body))) for base in usable]
        base, head = (usable[heads.index(max(heads))], max(heads)) if usable else (None, 0)
        packed = Base(key, body, base.depth + 1 if base else 0)
        superseded = base if base and head * 2 > len(base.body) else None
        others = [other for other in recent if other is not superseded and other.depth < _MAX_CHAIN]
        self._recent[lane] = [packed, *others[: _RECENT_BODIES - 1 if len(body) < 2**21 else 1]]
        return (self.against(base, body, head) if base else self.alone(body)), packed

    def against(self, base: Base, body: bytes, head: int) -> Delta:
        tail = _shared_length(body, base.body, min(len(body), len(base.body)) - head, from_end=True)
        old, new = base.body[head : len(base.body) - tail], body[head : len(body) - tail]
        compressor = self._plain
        if new and (dictionary := _dictionary(old)):
            # The tables must be large enough to find a match anywhere in the dictionary.
            reach = min(max((len(old) + len(new)).bit_length(), 14), 27)
            tuning = zstandard.ZstdCompressionParameters.from_level(3, window_log=reach, hash_log=min(reach - 2, 22))
            compressor = zstandard.ZstdCompressor(dict_data=dictionary, compression_params=tuning)
        return Delta(base.key, head, tail, compressor.compress(new), base.body)
