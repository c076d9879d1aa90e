"""Read JSON that is nearly right. Nothing is ever supplied: a missing comma, quote or bracket is unrepairable.

Backslashes are the hard part. A raw line break, or an escape that JSON lacks, shows that the model was not escaping
its text. Then the `\\n` in `D:\\new` may be two characters or a line break, in that string and in every other, so a
value that has both signs is refused. The exception is a model that escapes its quotes, its backslashes and everything
else but white space, which it never does.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

from shims.jsonio import Malformed, dumps_text, loads_bounded
from shims.model import Json
from shims.wire.json_extent import JsonExtent

_TOKEN = re.compile(
    r"""(?P<string>"(?:[^"\\]++|\\.)*+"|'(?:[^'\\]++|\\.)*+')"""
    r"|(?P<comma>,(?=\s*+[}\]]))"
    r"|(?<![\w.])(?P<word>[A-Za-z_$][\w$-]*+)(?P<colon>\s*+:)?"
    r"""|(?P<unclosed>["'])""",
    re.DOTALL,
)
_PYTHON_WORDS = {"True": "true", "False": "false", "None": "null"}
_IN_STRING = re.compile(r'\\u[0-9a-fA-F]{4}|\\.|["\x00-\x1f]', re.DOTALL)
_VALID_ESCAPE = re.compile(r'\\(u[0-9a-fA-F]{4}|["\\/bfnrt])')
_WHITE_SPACE_ESCAPES = {"\\b", "\\f", "\\n", "\\r", "\\t"}
_WINDOWS_PATH = re.compile(r"""[\s"'=]([A-Z]:|\.\.?)\\[bfnrt]\w|^["'][a-z]:\\[bfnrt]\w""")
_FENCED = re.compile(r"```\w*+(.*)```", re.DOTALL)
_LEFTOVERS = re.compile(r"(?:[\s}\];,]|</[\w:]+>|<\|\w+\|>)*+")  # spare brackets, closing tags and end tokens


def loose_value(text: str) -> Any:
    """Takes raw line breaks, single quotes, bare keys, Python's words and trailing commas. Raises `Malformed`."""
    try:
        value = loads_bounded(text)
    except Malformed:
        _check_backslashes([token["string"] for token in _tokens(text) if token["string"]])
        text = _TOKEN.sub(_strict_token, text)
        value = loads_bounded(text)
    json.loads(text, object_pairs_hook=_check_keys, parse_int=str)
    return value


def loose_arguments(text: str) -> Json | None:
    """The one object that a call's arguments can mean, also if it is wrapped, encoded twice or said twice."""
    text = text.strip()
    if fenced := _FENCED.fullmatch(text):
        text = fenced[1].strip()
    try:
        value = loose_value(text)
    except Malformed:
        return _only_object(text)
    if isinstance(value, str):
        return loose_arguments(value)
    if isinstance(value, list) and len(value) == 1:
        [value] = value
    return value if isinstance(value, dict) else None


def _only_object(text: str) -> Json | None:
    """Objects one after another are one if they are equal. An empty one stood in for those to come."""
    found: Json | None = None
    position = 0
    while position < len(text):
        end = JsonExtent().end_in(text, position) if text[position] == "{" else None
        if end is None:
            return None
        try:
            value = loose_value(text[position:end])
        except Malformed:
            return None
        if found and value and value != found:
            return None
        found = found or value
        leftovers = _LEFTOVERS.match(text, end)
        position = leftovers.end() if leftovers else end
    return found


def _check_keys(pairs: list[tuple[str, Any]]) -> Json:
    members = dict(pairs)
    if any(members[key] != value for key, value in pairs):
        raise Malformed("a key is given twice, with different values")
    return members


def _tokens(text: str) -> Iterator[re.Match[str]]:
    for token in _TOKEN.finditer(text):
        if token["unclosed"]:
            raise Malformed("a string is not closed")
        yield token


def _check_backslashes(literals: list[str]) -> None:
    tokens = {(literal[0], token) for literal in literals for token in _IN_STRING.findall(literal[1:-1])}
    own_quotes = {(quote, token) for quote, token in tokens if token == "\\" + quote}
    others = {token for _, token in tokens - own_quotes if token != '"'}
    raw = {token for token in others if not token.startswith("\\")}
    valid = {token for token in others if _VALID_ESCAPE.fullmatch(token)}
    stray = others - raw - valid
    if own_quotes and not stray:
        valid &= _WHITE_SPACE_ESCAPES
    is_unescaped = raw or stray or any(map(_WINDOWS_PATH.search, literals))
    if (is_unescaped and valid) or "\\'" in stray:  # the last may be a quote, or a shell's escaped one
        raise Malformed("a string's backslashes can be read in two ways")


def _strict_token(match: re.Match[str]) -> str:
    if match["string"]:
        return _strict_string(match["string"])
    if match["comma"]:
        return ""
    if match["colon"]:
        return f'"{match["word"]}":'
    return _PYTHON_WORDS.get(match["word"], match["word"])


def _strict_string(literal: str) -> str:
    def strict(match: re.Match[str]) -> str:
        token = match[0]
        if token == "\\'":
            return "'"
        return token if _VALID_ESCAPE.fullmatch(token) else dumps_text(token)[1:-1]

    return f'"{_IN_STRING.sub(strict, literal[1:-1])}"'
