"""A model's reply as HTML: lists, tables, code and emphasis. All else stays as it was written."""

import re
from collections.abc import Iterator

from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline, emphasis
from markdown_it.token import Token
from markupsafe import Markup

_LONGEST = 50_000  # characters; a longer reply is a dump of something, and slow to parse
_PLAIN = {"paragraph_open", "paragraph_close", "inline", "text", "softbreak", "indent"}
_PIPE = "\ue000"  # stands for a `|` that is no border of a cell
_BORDER = re.compile(r"(?<!\\)\|")
_INDENT = re.compile(r"\n([ \t]+)")
# Signs of pasted text that Markdown would take away: Python's prompt, and the stars of a crontab.
_PASTED = re.compile("(?:blockquote_open ){3}|list_item_open bullet_list_open")
_CODE_SPAN = re.compile(r"`[^`]+`")

# In a coding agent's replies most stars are globs, pointers and arithmetic: src/**/*.py, count(*), 2**3. So a run of
# them is a mark only if it stands where a writer would open or close emphasis. Underscores never are: __init__.py.
_STARS = re.compile(r"\*+")
_OPENS = re.compile(r"(?<![A-Za-z0-9/\\.*])(?:\*{2,}+(?![\s/\\)])|\*(?![\s/\\).,*]))")
_CLOSES = re.compile(r"(?<![\s/\\(*])\*++(?![A-Za-z0-9/\\]|\.\w)")


def rendered(text: str) -> Markup | None:
    """None if the text is best shown as it is."""
    if len(text) > _LONGEST or _PIPE in text:
        return None
    tokens = _parse(text)
    if all(token.type in _PLAIN for token in _each(tokens)):
        return None
    is_diff = any(token.markup == "+" for token in tokens)  # whose signs would become bullets
    if is_diff or _PASTED.search(" ".join(token.type for token in tokens)):
        return None
    for token in tokens:
        _fit_page(token)
    return Markup(_parser.renderer.render(tokens, _parser.options, {}).replace(_PIPE, "|"))


def _parse(text: str) -> list[Token]:
    """Markdown drops the cells that a row has too many, so the pipes that would make those are hidden from it."""
    tokens = _parser.parse(text)
    lines = re.split(r"\r\n?|\n", text)
    whole = list(lines)
    columns = 0
    for token in tokens:
        if token.type == "table_open":
            columns = 0
        elif token.type == "th_open":
            columns += 1
        elif token.type == "tr_open" and columns and token.map:
            whole[token.map[0]] = _with_cells(lines[token.map[0]], columns)
    return tokens if whole == lines else _parser.parse("\n".join(whole))


def _with_cells(row: str, columns: int) -> str:
    """A pipe in code is no border, and any cells beyond the last column join that one."""
    row = _CODE_SPAN.sub(lambda code: _BORDER.sub(_PIPE, code[0]), row).rstrip()
    borders = [border.start() for border in _BORDER.finditer(row.removesuffix("|"))]
    allowed = columns if row.lstrip("> \t").startswith("|") else columns - 1
    if len(borders) <= allowed:
        return row
    return row[: borders[allowed]] + _BORDER.sub(_PIPE, row[borders[allowed] :].removesuffix("|"))


def _each(tokens: list[Token]) -> Iterator[Token]:
    for token in tokens:
        yield token
        yield from token.children or ()


def _fit_page(token: Token) -> None:
    if token.type in ("heading_open", "heading_close"):  # below the page's own headings
        token.tag = f"h{min(int(token.tag[1]) + 2, 6)}"
    if token.type == "list_item_open" and token.info:  # its number as written, which a later sentence may refer to
        token.attrs["value"] = token.info
    if style := token.attrs.pop("style", None):  # a column's alignment; the content policy allows no inline style
        token.attrs["class"] = str(style).replace("text-align:", "align-")


def _emphasis(state: StateInline, silent: bool) -> bool:
    """Markdown's own rule, but a run of stars may open or close only where a writer would have it do so."""
    start = state.pos
    stars = _STARS.match(state.src, start, state.posMax)
    if not (stars and emphasis.tokenize(state, silent)):
        return False
    may_open, may_close = bool(_OPENS.match(state.src, start)), bool(_CLOSES.match(state.src, start))
    for delimiter in state.delimiters[-len(stars[0]) :]:
        delimiter.open &= may_open
        delimiter.close &= may_close
    return True


def _indent(state: StateInline, silent: bool) -> bool:
    """Markdown drops the indent of a line within a paragraph, which unfenced code needs."""
    found = _INDENT.match(state.src, state.pos, state.posMax)
    if not found or silent:
        return False
    state.push("softbreak", "br", 0)
    state.push("indent", "span", 0).content = found[1]
    state.pos = found.end()
    return True


_parser = MarkdownIt("commonmark", {"html": False, "breaks": True})
_parser.enable(["table", "strikethrough"]).disable(["link", "image", "autolink", "reference", "entity", "escape"])
_parser.inline.ruler.at("emphasis", _emphasis)
_parser.inline.ruler.before("newline", "indent", _indent)
_parser.add_render_rule("indent", lambda _, tokens, at, *__: f'<span class="indent">{tokens[at].content}</span>')
