"""A model's reply as HTML: lists, tables, code and emphasis. HTML, links and images stay as they were written."""

import re
from collections.abc import Iterator

from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token
from markupsafe import Markup

_LONGEST = 50_000  # characters; a longer reply is a dump of something, and slow to parse
_PLAIN = {"paragraph_open", "paragraph_close", "inline", "text", "softbreak"}
# In a coding agent's replies these are names and arithmetic, not emphasis: __init__.py, 2**3, a*b.
_LITERAL_MARKS = re.compile(r"_+|(?<=[A-Za-z0-9])\*+(?=[A-Za-z0-9(])")


def rendered(text: str) -> Markup | None:
    """None if the text is best shown as it is."""
    if len(text) > _LONGEST:
        return None
    tokens = _parser.parse(text)
    if all(token.type in _PLAIN for token in _each(tokens)):
        return None
    for token in tokens:
        _fit_page(token)
    return Markup(_parser.renderer.render(tokens, _parser.options, {}))


def _each(tokens: list[Token]) -> Iterator[Token]:
    for token in tokens:
        yield token
        yield from token.children or ()


def _fit_page(token: Token) -> None:
    if token.type in ("heading_open", "heading_close"):  # below the page's own headings
        token.tag = f"h{min(int(token.tag[1]) + 2, 6)}"
    if style := token.attrs.pop("style", None):  # a column's alignment; the content policy allows no inline style
        token.attrs["class"] = str(style).replace("text-align:", "align-")


def _literal_marks(state: StateInline, silent: bool) -> bool:
    marks = _LITERAL_MARKS.match(state.src, state.pos, state.posMax)
    if not marks:
        return False
    if not silent:
        state.pending += marks[0]
    state.pos = marks.end()
    return True


_parser = MarkdownIt("commonmark", {"html": False, "breaks": True})
_parser.enable(["table", "strikethrough"]).disable(["link", "image", "autolink", "reference", "entity"])
_parser.inline.ruler.before("emphasis", "literal_marks", _literal_marks)
