"""Mask a session's bodies one after another, searching only what is new in each.

A body shares a head and a tail with an earlier one, whose masked form is known. So only its middle is searched, and put
between the masked head and tail of the earlier body. A mask differs in length from its secret, so each body keeps a
list of those differences, which turns a length in the plain body into one in the masked body.
"""

from collections.abc import Callable
from dataclasses import dataclass

from xxhash import xxh3_128_intdigest

from proxy.base.secrets.search import Mark, replaced
from proxy.store.recording.overlap import Overlap, RecentBodies, is_request, objects
from proxy.store.rope import Rope

_Saving = tuple[int, int]  # where a secret ends in the body, and how much shorter it became


@dataclass(frozen=True, slots=True)
class _Masked:
    body: Rope
    savings: list[_Saving]


class MaskedBodies:
    def __init__(self, find_marks: Callable[[bytes], list[Mark]]) -> None:
        self._find_marks = find_marks
        self._recent: RecentBodies[_Masked] = RecentBodies()
        self._marks: dict[int, list[Mark]] = {}  # by a piece's digest

    def masked(self, slot: str, body: Rope) -> Rope:
        overlap = self._recent.nearest(slot, body)
        masked = self._masked(slot, body, overlap or Overlap(Rope(), _Masked(Rope(), []), 0, 0))
        self._recent.add(slot, body, masked, overlap)
        return masked.body

    def _masked(self, slot: str, body: Rope, overlap: Overlap[_Masked]) -> _Masked:
        head, tail, earlier = overlap.head, overlap.tail, overlap.about
        middle = body[head : len(body) - tail]
        marks = self._marks_by_piece(middle) if is_request(slot) else self._find_marks(middle)

        growth = len(body) - len(overlap.base)
        in_head = [(end, saved) for end, saved in earlier.savings if end <= head]
        in_middle = [(head + end, end - start - len(mark)) for start, end, mark in marks]
        in_tail = [(end + growth, saved) for end, saved in earlier.savings if end > len(overlap.base) - tail]
        if not (in_head or in_middle or in_tail):
            return _Masked(body, [])
        masked = earlier.body.with_middle(head - _total(in_head), replaced(middle, marks), tail - _total(in_tail))
        return _Masked(masked, [*in_head, *in_middle, *in_tail])

    def _marks_by_piece(self, text: bytes) -> list[Mark]:
        """A request that changed near its start has its whole history in its middle."""
        marks = []
        for at, piece in objects(text):
            digest = xxh3_128_intdigest(piece)
            if digest not in self._marks:
                self._marks[digest] = self._find_marks(piece)
            marks += [(at + start, at + end, mark) for start, end, mark in self._marks[digest]]
        return marks


def _total(savings: list[_Saving]) -> int:
    return sum(saved for _, saved in savings)
