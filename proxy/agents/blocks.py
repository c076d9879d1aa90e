"""Stretches of text between an opening and a closing mark.

One pattern for both marks would search to the end of the text from every opening that is never closed.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Block:
    opening: str  # both are regular expressions
    closing: str = r"\Z"

    def spans(self, text: str) -> Iterator[tuple[int, int]]:
        opening = re.compile(self.opening, re.MULTILINE)
        position = 0
        while start := opening.search(text, position):
            end = re.compile(self.closing, re.MULTILINE).search(text, start.end())
            if end is None or end.end() == start.start():
                return
            position = end.end()
            yield start.start(), position


def tagged(*tags: str) -> tuple[Block, ...]:
    return tuple(Block(f"<{tag}>", f"</{tag}>") for tag in tags)


def split(blocks: Iterable[Block], text: str) -> tuple[str, list[str]]:
    """The text without these blocks, and the blocks in their order. One inside another stays there."""
    rest, found = [], []
    position = 0
    for start, end in sorted(span for block in blocks for span in block.spans(text)):
        if start >= position:
            rest.append(text[position:start])
            found.append(text[start:end])
            position = end
    return "".join(rest) + text[position:], found
