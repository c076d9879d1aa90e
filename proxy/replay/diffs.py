"""A unified diff of lines, in time that follows their number.

difflib takes quadratic time where many lines change or repeat. So it is given the texts a window at a time.
"""

from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import NamedTuple

_WINDOW = 64


class _Change(NamedTuple):
    old: range
    new: range


def unified(old: list[str], new: list[str]) -> list[str]:
    """With a line of context around each change. Empty if there is none."""
    lines = []
    for hunk in _hunks(_changes(old, new)):
        first, last = hunk[0], hunk[-1]
        position = max(first.old.start - 1, 0)
        before = first.old.start - position
        after = old[last.old.stop : last.old.stop + 1]
        old_span = _span(position, last.old.stop + len(after))
        new_span = _span(first.new.start - before, last.new.stop + len(after))
        lines.append(f"@@ -{old_span} +{new_span} @@")
        for change in hunk:
            lines += [f" {line}" for line in old[position : change.old.start]]
            lines += [f"-{old[number]}" for number in change.old]
            lines += [f"+{new[number]}" for number in change.new]
            position = change.old.stop
        lines += [f" {line}" for line in after]
    return ["--- recorded", "+++ now", *lines] if lines else []


def _span(start: int, stop: int) -> str:
    return f"{start + 1 if stop > start else start},{stop - start}"


def _hunks(changes: Iterator[_Change]) -> list[list[_Change]]:
    hunks: list[list[_Change]] = []
    for change in changes:
        if hunks and change.old.start - hunks[-1][-1].old.stop <= 2:
            hunks[-1].append(change)
        else:
            hunks.append([change])
    return hunks


def _changes(old: list[str], new: list[str]) -> Iterator[_Change]:
    old_at = new_at = 0
    for old_start, new_start in [*_same_lines(old, new), (len(old), len(new))]:
        if (old_start, new_start) != (old_at, new_at):
            yield _Change(range(old_at, old_start), range(new_at, new_start))
        old_at = old_start + 1
        new_at = new_start + 1


def _same_lines(old: list[str], new: list[str]) -> Iterator[tuple[int, int]]:
    """Rising pairs of positions at which the texts have the same line."""
    last_in_old = {line: number for number, line in enumerate(old)}
    last_in_new = {line: number for number, line in enumerate(new)}
    old_at = new_at = 0
    while old_at < len(old) and new_at < len(new):
        if old[old_at] == new[new_at]:
            yield old_at, new_at
            old_at += 1
            new_at += 1
        elif last_in_new.get(old[old_at], -1) < new_at:  # so a change of any length is passed over
            old_at += 1
        elif last_in_old.get(new[new_at], -1) < old_at:
            new_at += 1
        else:
            windows = old[old_at : old_at + _WINDOW], new[new_at : new_at + _WINDOW]
            *blocks, _ = SequenceMatcher(None, *windows, autojunk=False).get_matching_blocks()
            for block in blocks:
                yield from ((old_at + block.a + n, new_at + block.b + n) for n in range(block.size))
            old_done, new_done, size = blocks[-1] if blocks else (_WINDOW, _WINDOW, 0)
            old_at += old_done + size
            new_at += new_done + size
