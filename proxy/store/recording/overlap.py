"""What a body has in common with the recent ones, so that masking and writing need look only at the rest.

Bodies are cut only after a `}`. No character, escape or secret lies across such a place.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Generic, TypeVar

from proxy.store.rope import Rope

T = TypeVar("T")

_RECENT_REQUESTS = 6  # of each leg: a main thread, its side calls and a few subagents
_OBJECT_END = re.compile(rb"\}(?=\s{0,80}[,\]])")


@dataclass(frozen=True, slots=True)
class Overlap(Generic[T]):
    """A body begins with the first `head` bytes of `base`, and ends with its last `tail` bytes."""

    base: Rope
    about: T  # what the caller stored with the base
    head: int
    tail: int


class RecentBodies(Generic[T]):
    """The result depends on the bodies' bytes alone, not on how they were stored."""

    def __init__(self) -> None:
        self._lanes: dict[str, list[tuple[Rope, T]]] = defaultdict(list)

    def nearest(self, slot: str, body: Rope, is_usable: Callable[[T], bool] = lambda _: True) -> Overlap[T] | None:
        lane = [entry for entry in self._lanes[_lane(slot)] if is_usable(entry[1])]
        if not lane:
            return None
        heads = [body.shared_start(base) for base, _ in lane]
        head = max(heads)
        base, about = lane[heads.index(head)]
        if head == len(body) == len(base):
            return Overlap(base, about, head, 0)
        head = body.rfind(b"}", head) + 1
        tail = body.shared_end(base, min(len(body), len(base)) - head)
        cut = body.find(b"}", len(body) - tail)
        return Overlap(base, about, head, len(body) - cut - 1 if cut >= 0 else 0)

    def add(self, slot: str, body: Rope, about: T, overlap: Overlap[T] | None) -> None:
        superseded = overlap.base if overlap and overlap.head * 2 > len(overlap.base) else None
        others = [entry for entry in self._lanes[_lane(slot)] if entry[0] is not superseded]
        self._lanes[_lane(slot)] = [(body, about), *others][: _RECENT_REQUESTS if is_request(slot) else 1]


def is_request(slot: str) -> bool:
    return "request" in slot


def _lane(slot: str) -> str:
    """Bodies are compared within a lane. Responses share one, as a tap's client gets the upstream's bytes."""
    return slot.partition(".")[0] if is_request(slot) else "response"


def objects(text: bytes) -> Iterator[tuple[int, bytes]]:
    """The text cut after each JSON object that stands in a list or an object, with the place of each piece."""
    start = 0
    for end in (*(match.end() for match in _OBJECT_END.finditer(text)), len(text)):
        if end > start:
            yield start, text[start:end]
        start = end
