"""Stretches of text between an opening and a closing mark.

One pattern for both marks would search to the end of the text from every opening that is never closed.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

_FENCE = re.compile(r"^ *```", re.MULTILINE)
_TAG_THEN_BACKTICK = re.compile(r"</[\w-]+>`")
_MORE_WORDS = re.compile(r"[,:?]? [a-z]")


@dataclass(frozen=True, slots=True)
class Block:
    opening: str  # both are regular expressions
    closing: str = r"\Z"
    is_tag: bool = False

    def spans(self, text: str, *, keep_quoted: bool = False) -> Iterator[tuple[int, int]]:
        opening = re.compile(self.opening, re.MULTILINE)
        position = fences = 0
        while start := opening.search(text, position):
            if keep_quoted and self.is_tag:
                fences += len(_FENCE.findall(text, position, start.start()))
                if fences % 2 or _is_in_sentence(start):
                    position = start.end()
                    continue
            ends = re.compile(self.closing, re.MULTILINE).finditer(text, start.end())
            end = next((each for each in ends if not _is_inline_code(each)), None)
            if end is None or end.end() == start.start():
                return
            position = end.end()
            yield start.start(), position


def _is_in_sentence(tag: re.Match[str]) -> bool:
    """An agent's tag begins or ends a line, or follows another tag."""
    before = tag.string[max(tag.start() - 100, 0) : tag.start()].rstrip(" \t")[-1:]
    if before == ">" or tag.string.startswith(("\r", "\n"), tag.end()):
        return False
    return before not in ("", "\n") or bool(_MORE_WORDS.match(tag.string, tag.end()))


def _is_inline_code(closing: re.Match[str]) -> bool:
    """A context file may write about the tag that holds it. Such code opens on the same line, inside the block."""
    text, start = closing.string, closing.start()
    line = text[max(start - 200, closing.pos) : start].rpartition("\n")[2]
    return line.count("`") % 2 == 1 and bool(_TAG_THEN_BACKTICK.match(text, start))


def tagged(*tags: str) -> tuple[Block, ...]:
    return tuple(Block(f"<{tag}>", f"</{tag}>", is_tag=True) for tag in tags)


def outer_spans(blocks: Iterable[Block], text: str, *, keep_quoted: bool = False) -> Iterator[tuple[int, int]]:
    """Where these blocks lie, in their order. One inside another is a part of that."""
    position = 0
    for start, end in sorted(span for block in blocks for span in block.spans(text, keep_quoted=keep_quoted)):
        if start >= position:
            yield start, end
            position = end


def split(blocks: Iterable[Block], text: str, *, keep_quoted: bool = False) -> tuple[str, list[str]]:
    """The text without these blocks, and the blocks in their order. One inside another stays there.

    With `keep_quoted`, a tag in a sentence or in fenced code opens no block: someone is writing about it.
    """
    rest, found = [], []
    position = 0
    for start, end in outer_spans(blocks, text, keep_quoted=keep_quoted):
        rest.append(text[position:start])
        found.append(text[start:end])
        position = end
    return "".join(rest) + text[position:], found
