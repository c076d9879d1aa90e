"""Whether a place in a model's text is only being quoted."""

import re
from typing import NamedTuple

from shims.reply.repairs import thoughts

_HTML_CLOSERS = {"<pre": "</pre>", "<code": "</code>", "<!--": "-->"}
_HTML = r"<(?:pre|code)(?=[ >])|</(?:pre|code)>|<!--|-->"
_DELIMITER = re.compile(rf"`+|^[ \t]*~{{3,}}|{_HTML}|{thoughts.START.pattern}|{thoughts.END.pattern}")
_QUOTED_LINE = re.compile(r" {0,3}(?:[-*+] +|\d+[.)] +)?>| {4}|\t")  # a block quote, or indented code
_OPEN_QUOTATION = re.compile(r"""(?:(?<![^\s(:])"[^"]*|\u201c[^\u201c\u201d]*|["'\u2018])\Z""")
_FENCE_LENGTH = 3


class _Open(NamedTuple):
    """What has been opened and not closed."""

    fence: str = ""  # what will close a block of code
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
        """Whether a quotation is open on the last line. If so, the rest of the paragraph counts as quoted."""
        line = "".join(self._unread).rpartition("\n")[2]
        if not _OPEN_QUOTATION.search(thoughts.END.split(line)[-1]):
            return False
        self._open = self._open._replace(span='"')
        return True


def _after(line: str, before: _Open) -> _Open:
    fence, span, thought = before
    for match in _DELIMITER.finditer(line):
        mark, rest = match[0].strip(), line[match.end() :]
        if thought and thoughts.END.match(mark):  # it also ends whatever the thought left open
            fence, span, thought = _Open()
        elif fence in _HTML_CLOSERS.values():
            fence = "" if mark == fence else fence
        elif fence:
            fence = "" if mark.startswith(fence) and mark == line.strip() else fence
        elif mark == span:
            span = ""
        elif len(mark) >= _FENCE_LENGTH and mark[0] in "`~" and mark not in rest:
            fence, span = mark, ""
        elif mark.startswith("`"):
            span = span or mark
        elif mark in _HTML_CLOSERS and not span:
            fence = _HTML_CLOSERS[mark]
        elif thoughts.START.match(mark) and not span:
            thought = True
    return _Open(fence, span, thought)
