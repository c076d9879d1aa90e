"""The differences between two sequences, in time that follows their length. Every diff that shimtap shows is made here.

difflib takes quadratic time or more where many items change or repeat. So this is a patience diff: items that occur
once on each side are matched first, as many as keep their order, and difflib gets only what lies between those
anchors, a window at a time. The result is always a correct diff, though not always the shortest.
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


class Hunk(NamedTuple):
    """Changes that lie close together. The two ranges take in their context."""

    old: range
    new: range
    changes: list[Change]

    def stretches(self) -> Iterator[tuple[range, Change]]:
        """Each change, with the unchanged old items before it. An empty change follows the closing context."""
        position = self.old.start
        for change in self.changes:
            yield range(position, change.old.start), change
            position = change.old.stop
        yield range(position, self.old.stop), Change(range(0), range(0))


def changes_between(old: _Items, new: _Items) -> Iterator[Change]:
    """The changes in order. Everything between two of them is equal on both sides."""
    return (gap for gap in _gaps(_same_items(old, new), len(old), len(new)) if gap.old or gap.new)


def hunks(old: _Items, new: _Items, context: int) -> Iterator[Hunk]:
    """Changes whose contexts would touch share a hunk."""
    groups: list[list[Change]] = []
    for change in changes_between(old, new):
        if groups and change.old.start - groups[-1][-1].old.stop <= 2 * context:
            groups[-1].append(change)
        else:
            groups.append([change])
    for group in groups:
        first, last = group[0], group[-1]
        before, after = min(context, first.old.start), min(context, len(old) - last.old.stop)
        old_span = range(first.old.start - before, last.old.stop + after)
        new_span = range(first.new.start - before, last.new.stop + after)
        yield Hunk(old_span, new_span, group)


def unified(old: Sequence[str], new: Sequence[str], context: int) -> Iterator[str]:
    """The lines of a unified diff, without the two that name the files."""
    for hunk in hunks(old, new, context):
        yield f"@@ -{_line_numbers(hunk.old)} +{_line_numbers(hunk.new)} @@"
        for same, change in hunk.stretches():
            yield from (f" {old[number]}" for number in same)
            yield from (f"-{old[number]}" for number in change.old)
            yield from (f"+{new[number]}" for number in change.new)


def _line_numbers(span: range) -> str:
    """A span as diff(1) writes it: counted from 1, and an empty one by the line before it."""
    if not span:
        return f"{span.start},0"
    if len(span) == 1:
        return str(span.start + 1)
    return f"{span.start + 1},{len(span)}"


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
