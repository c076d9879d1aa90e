"""The difference between two texts, as rows that suit both a unified and a side-by-side view."""

import json
import re
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import zip_longest
from os.path import commonprefix
from typing import Literal

from shims.model import Json, Message, ToolCall

_CONTEXT = 2
_MAX_WORDS = 1500  # matching words takes quadratic time
_WORD = re.compile(r"\w+|\W")


@dataclass
class Row:
    """A line of each text. A side that has no line here is null."""

    kind: Literal["same", "changed", "gap"]
    old: str | None = None
    new: str | None = None

    def marked(self) -> tuple[list[tuple[str, bool]], list[tuple[str, bool]]]:
        """Each side as runs of text, and whether the other side lacks the run."""
        old, new = _WORD.findall(self.old or ""), _WORD.findall(self.new or "")
        if self.kind == "changed" and old and new and max(len(old), len(new)) <= _MAX_WORDS:
            matcher = SequenceMatcher(None, old, new, autojunk=len(new) > _MAX_WORDS // 3)
            if matcher.ratio() > 0.6:
                codes = matcher.get_opcodes()
                return (
                    [("".join(old[start:end]), tag != "equal") for tag, start, end, _, _ in codes if end > start],
                    [("".join(new[start:end]), tag != "equal") for tag, _, _, start, end in codes if end > start],
                )
        return [(self.old or "", False)], [(self.new or "", False)]


def diff_rows(old: str, new: str) -> list[Row]:
    """Empty if the texts are the same."""
    if old == new:
        return []
    before, after = _lines(old), _lines(new)
    rows: list[Row] = []
    for hunk in SequenceMatcher(None, before, after).get_grouped_opcodes(_CONTEXT):
        if rows:
            rows.append(Row("gap"))
        for tag, old_start, old_end, new_start, new_end in hunk:
            pairs = zip_longest(before[old_start:old_end], after[new_start:new_end])
            rows += [Row("same" if tag == "equal" else "changed", *pair) for pair in pairs]
    return rows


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
