"""The difference between two texts, as rows that suit both a unified and a side-by-side view."""

import json
import re
from dataclasses import dataclass
from itertools import zip_longest
from os.path import commonprefix
from typing import Literal

from proxy.base.alignment import changes_between
from shims.model import Json, Message, ToolCall

_CONTEXT = 2
_LONGEST_MARKED = 20_000  # characters; nobody reads a longer line word by word
_ALIKE = 0.6  # where fewer words than this are kept, marking the rest tells nothing
_WORD = re.compile(r"\w+|\W")

Runs = list[tuple[str, bool]]  # pieces of a line, and whether the other side lacks each


@dataclass
class Row:
    """A line of each text. A side that has no line here is null."""

    kind: Literal["same", "changed", "gap"]
    old: str | None = None
    new: str | None = None

    def marked(self) -> tuple[Runs, Runs]:
        old, new = self.old or "", self.new or ""
        if self.kind == "changed" and old and new and max(len(old), len(new)) <= _LONGEST_MARKED:
            old_words, new_words = _WORD.findall(old), _WORD.findall(new)
            changes = list(changes_between(old_words, new_words))
            changed = sum(len(change.old) + len(change.new) for change in changes)
            if changed / (len(old_words) + len(new_words)) < 1 - _ALIKE:
                return _runs(old_words, [c.old for c in changes]), _runs(new_words, [c.new for c in changes])
        return [(old, False)], [(new, False)]


def diff_rows(old: str, new: str) -> list[Row]:
    """Each change with a little context. Empty if the texts are the same."""
    if old == new:
        return []
    before, after = _lines(old), _lines(new)
    rows: list[Row] = []
    done = 0
    for change in changes_between(before, after):
        same = before[done : change.old.start]
        rows += _shortened(same) if rows else _unchanged(same[-_CONTEXT:])
        pairs = zip_longest(before[change.old.start : change.old.stop], after[change.new.start : change.new.stop])
        rows += [Row("changed", *pair) for pair in pairs]
        done = change.old.stop
    return rows + _unchanged(before[done : done + _CONTEXT])


def _shortened(same: list[str]) -> list[Row]:
    if len(same) <= 2 * _CONTEXT:
        return _unchanged(same)
    return [*_unchanged(same[:_CONTEXT]), Row("gap"), *_unchanged(same[-_CONTEXT:])]


def _unchanged(lines: list[str]) -> list[Row]:
    return [Row("same", line, line) for line in lines]


def _runs(words: list[str], changed: list[range]) -> Runs:
    runs = []
    done = 0
    for span in changed:
        runs += [("".join(words[done : span.start]), False), ("".join(words[span.start : span.stop]), True)]
        done = span.stop
    runs.append(("".join(words[done:]), False))
    return [run for run in runs if run[0]]


def _lines(text: str) -> list[str]:
    return text.split("\n") if text else []


def first_change(old: str, new: str, width: int = 60) -> str:
    """Both texts around the first place where they differ."""
    at = len(commonprefix([old, new]))  # noqa: RUF071
    start = max(at - width // 2, old.rfind("\n", 0, at) + 1)
    before, after = (" ".join(text[start : start + width].split()) for text in (old, new))
    return f'"{before}" became "{after}"'


def json_lines(doc: Json) -> str:
    """JSON with one field a line, to read or to compare. Nothing for an empty object."""
    return json.dumps(doc, indent=2, ensure_ascii=False) if doc else ""


def message_text(message: Message) -> str:
    """All of a message as text, to compare with another."""
    return "\n".join(
        f"{part.name} {part.arguments}" if isinstance(part, ToolCall) else getattr(part, "text", "[media]")
        for part in message.parts
    )
