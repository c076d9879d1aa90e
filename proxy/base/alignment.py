"""Line up two sequences, in time that follows their length.

difflib takes quadratic time or more where many items change or repeat. So items that come once on each side are matched
first, and difflib gets only what lies between them, a window at a time.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

_WINDOW = 100

_Items = Sequence[Hashable]
_Pair = tuple[int, int]  # a position in each sequence


class Change(NamedTuple):
    """Items of the old sequence, and those of the new one that took their place. Either may be none."""

    old: range
    new: range


def changes_between(old: _Items, new: _Items) -> Iterator[Change]:
    """In order. All that lies between two of them is the same."""
    return (gap for gap in _gaps(_same_items(old, new), len(old), len(new)) if gap.old or gap.new)


def _gaps(pairs: list[_Pair], old_length: int, new_length: int) -> Iterator[Change]:
    old_at = new_at = 0
    for old_end, new_end in [*pairs, (old_length, new_length)]:
        yield Change(range(old_at, old_end), range(new_at, new_end))
        old_at, new_at = old_end + 1, new_end + 1


def _same_items(old: _Items, new: _Items) -> list[_Pair]:
    anchors = _longest_rising(_unique_pairs(old, new))
    between = [pair for gap in _gaps(anchors, len(old), len(new)) for pair in _matched_in(gap, old, new)]
    return sorted(anchors + between)


def _unique_pairs(old: _Items, new: _Items) -> list[_Pair]:
    in_old, in_new = Counter(old), Counter(new)
    places = {item: at for at, item in enumerate(new) if in_new[item] == 1}
    return [(at, places[item]) for at, item in enumerate(old) if in_old[item] == 1 and item in places]


def _longest_rising(pairs: list[_Pair]) -> list[_Pair]:
    """The most pairs that keep their order on both sides, by patience sorting."""
    tops: list[_Pair] = []
    before: dict[_Pair, _Pair | None] = {}
    for pair in pairs:
        pile = bisect_left(tops, pair[1], key=lambda top: top[1])
        before[pair] = tops[pile - 1] if pile else None
        tops[pile : pile + 1] = [pair]
    run = []
    last = tops[-1] if tops else None
    while last:
        run.append(last)
        last = before[last]
    return run[::-1]


def _matched_in(gap: Change, old: _Items, new: _Items) -> Iterator[_Pair]:
    old_at, new_at = gap.old.start, gap.new.start
    while old_at < gap.old.stop and new_at < gap.new.stop:
        old_window = old[old_at : min(old_at + _WINDOW, gap.old.stop)]
        new_window = new[new_at : min(new_at + _WINDOW, gap.new.stop)]
        *blocks, _ = SequenceMatcher(None, old_window, new_window, autojunk=False).get_matching_blocks()
        for block in blocks:
            yield from ((old_at + block.a + n, new_at + block.b + n) for n in range(block.size))
        old_done, new_done, size = blocks[-1] if blocks else (_WINDOW, _WINDOW, 0)
        old_at += old_done + size
        new_at += new_done + size
