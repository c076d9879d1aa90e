"""The difference between two texts, as rows that suit both a unified and a side-by-side view."""

import json
import re
from dataclasses import dataclass
from itertools import zip_longest
from os.path import commonprefix
from typing import Literal

from proxy.base.diff import changes_between, hunks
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
    for hunk in hunks(before, after, _CONTEXT):
        if rows:
            rows.append(Row("gap"))
        for same, change in hunk.stretches():
            rows += [Row("same", before[number], before[number]) for number in same]
            removed, added = (before[number] for number in change.old), (after[number] for number in change.new)
            rows += [Row("changed", *pair) for pair in zip_longest(removed, added)]
    return rows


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
