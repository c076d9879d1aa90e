"""Whether a place in a model's text is only being quoted."""

import re
from typing import NamedTuple

_DELIMITER = re.compile(r"`+|^[ \t]*~{3,}|</?think>")
_QUOTED_LINE = re.compile(r" {0,3}>| {4}|\t")  # a block quote, or code that is set off by its indent
_QUOTATION_MARKS = ('"', "'", "\u201c", "\u2018")
_FENCE_LENGTH = 3


class _Open(NamedTuple):
    """What has been opened and not closed."""

    fence: str = ""
    span: str = ""  # of inline code, or a quotation; it ends with its paragraph at the latest
    thought: bool = False


class Quoting:
    """Follows Markdown's code and quotes, and <think> blocks, through text that arrives in pieces."""

    def __init__(self) -> None:
        self._unread: list[str] = []  # from the start of a line; read only when someone asks, as most replies never do
        self._open = _Open()

    def feed(self, text: str) -> None:
        self._unread.append(text)

    def is_in_code_or_quote(self) -> bool:
        """At the end of the text so far."""
        *lines, last = "".join(self._unread).split("\n")
        for line in lines:
            self._open = _after(line, self._open) if line.strip() else self._open._replace(span="")
        self._unread = [last]
        return any(_after(last, self._open)) or bool(_QUOTED_LINE.match(last))

    def begins_quotation(self) -> bool:
        """Whether the text so far ends in a quotation mark. If so, the rest of the paragraph counts as quoted."""
        if not "".join(self._unread).endswith(_QUOTATION_MARKS):
            return False
        self._open = self._open._replace(span='"')
        return True


def _after(line: str, before: _Open) -> _Open:
    fence, span, thought = before
    for match in _DELIMITER.finditer(line):
        mark, rest = match[0].strip(), line[match.end() :]
        if fence:
            # Only a fence that ends its line closes a block: one that names a language opens another inside it.
            fence = "" if mark.startswith(fence) and not rest.strip() else fence
        elif mark == span:
            span = ""
        elif len(mark) >= _FENCE_LENGTH and mark[0] in "`~" and mark not in rest:
            fence, span = mark, ""
        elif mark.startswith("<"):
            thought = mark == "<think>" if not span else thought
        else:
            span = span or mark
    return _Open(fence, span, thought)
