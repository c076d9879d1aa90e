"""Text whose source an agent names: a context file, a skill, or what an MCP server adds.

Each agent's file lists its `Section`s. One may lie inside another, as an import does in the file that imports it.
The inner text then counts only for the inner source, so that nothing is counted twice.
"""

import posixpath
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal

from proxy.agents.blocks import Block

Kind = Literal["file", "skill", "server", "tool"]
ANYWHERE = Block(r"\A", r"\Z")


@dataclass(slots=True)
class Passage:
    """The text of one source, without that of the sources inside it."""

    kind: Kind
    name: str
    start: int
    end: int
    doubtful: bool = False  # its name may be only a heading in the text of the passage before it
    inner: list["Passage"] = field(default_factory=list)

    def text_in(self, whole: str) -> str:
        starts = [self.start, *(each.end for each in self.inner)]
        ends = [*(each.start for each in self.inner), self.end]
        return "".join(whole[start:end] for start, end in zip(starts, ends, strict=True))


@dataclass(frozen=True, slots=True)
class Section:
    """How an agent marks the text of one source. The marks are regular expressions."""

    kind: Kind
    opening: str
    closing: str | None = None  # without one, it runs to the next opening or to the end of `within`
    within: Block = ANYWHERE
    name: str = r"\1"  # filled in from the opening's groups
    nests: bool = False  # one may hold another of its own form
    shares_its_mark: bool = False  # the opening is a Markdown heading, such as the text itself may hold

    def passages(self, text: str) -> Iterator[Passage]:
        for offset, end in self.within.spans(text):
            for place, (opening, stop) in enumerate(self._stretches(text[offset:end])):
                name = opening.expand(self.name).strip()
                doubtful = self.shares_its_mark and place > 0
                yield Passage(self.kind, name, offset + opening.start(), offset + stop, doubtful)

    def _stretches(self, text: str) -> Iterator[tuple[re.Match[str], int]]:
        """Each opening, and where its text ends."""
        marks = f"{self.opening}|(?P<closing>{self.closing})" if self.closing else self.opening
        unclosed: list[re.Match[str]] = []
        for mark in re.finditer(marks, text, re.MULTILINE):
            if mark.lastgroup == "closing":
                if unclosed:
                    yield unclosed.pop(), mark.end()
                continue
            if unclosed and not self.closing:
                yield unclosed.pop(), mark.start()
            if self.nests or not unclosed:
                unclosed.append(mark)
        if unclosed and not self.closing:
            yield unclosed.pop(), len(text)


def passages_in(sections: Iterable[Section], text: str) -> list[Passage]:
    """The passages in the order of the text. An import's path is relative to the file that holds it."""
    found = [passage for section in sections for passage in section.passages(text)]
    found.sort(key=lambda passage: (passage.start, -passage.end))
    enclosing: list[Passage] = []
    for passage in found:
        while enclosing and enclosing[-1].end <= passage.start:
            enclosing.pop()
        if enclosing:
            outer = enclosing[-1]
            passage.end = min(passage.end, outer.end)
            outer.inner.append(passage)
            if passage.kind == outer.kind == "file":
                passage.name = path_from(posixpath.dirname(outer.name.replace("\\", "/")), passage.name)
        enclosing.append(passage)
    return found


def path_from(folder: str, path: str) -> str:
    """The paths are those of the agent's machine, which need not be this one."""
    if re.match(r"[/~\\]|\w+:", path):
        return path
    return posixpath.normpath(posixpath.join(folder, path))
