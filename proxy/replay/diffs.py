"""A unified diff of lines. That of difflib takes quadratic time where many lines change or repeat."""

from collections.abc import Iterable

from proxy.base.alignment import Change, changes_between


def unified(old: list[str], new: list[str]) -> list[str]:
    """With a line of context around each change. Empty if there is none."""
    lines = []
    for hunk in _hunks(changes_between(old, new)):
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


def _hunks(changes: Iterable[Change]) -> list[list[Change]]:
    hunks: list[list[Change]] = []
    for change in changes:
        if hunks and change.old.start - hunks[-1][-1].old.stop <= 2:
            hunks[-1].append(change)
        else:
            hunks.append([change])
    return hunks
