"""Find a secret whose telling name stands after it, over its column, or over the map that holds it.

Each layout only pairs a name with a stretch of text. `labelled` then judges the two as if they were written
`name: stretch`, so the same names are innocent and the same values count as generated.

No pattern looks across a `}`, and a table or a map is read once. A text's first line may begin with the JSON that holds
the text, so nothing is counted from the start of a line that has a name.
"""

import re
from collections.abc import Iterator
from itertools import chain

from proxy.base.secrets.labelled import TELLING_NAME, find_labelled

_Pair = tuple[bytes, int, int]  # a name, and the start and end of what it may label

_NAME = rb"(?:%b)s?" % TELLING_NAME.pattern
_LINE_NUMBER = rb"(?: {0,8}\d{1,7}(?:\t|\xe2\x86\x92|[:|] )|[+-](?=  ))?"  # or a diff's sign
_REACH = 300  # bytes that are read back from a name

_COMMENT = re.compile(rb" (?:#|//|--|/\*) ((?:(?!of )[\w-]{1,20} ){0,3}[\w-]{0,30}?%b)(?= for |(?! ?[\w-]))" % _NAME)
_LAST_VALUE = re.compile(rb"""(?:(?:\b[\w-]++ ?[=:] ?)?(["'])[^\s"'\\}]++\1|\b[\w-]++(?:=|: )[^\s"'}]++)[,;)\] ]*+\Z""")
_VALUE_THEN_NAME = re.compile(
    rb"""value["']?(?:=|: ?)(["']?[^\s"'}]{12,4000}+["']?),?\s{0,4}?%b\s{0,80}+"""
    rb"""["']?(?:parameter)?(?:name|key)["']?(?:=|: ?)["']?([\w.-]{1,80})""" % _LINE_NUMBER
)

_IN_HEADER = rb'[\w "*,;|\t-]'
_HEADER_END = re.compile(rb'%b["*]{0,2}(?: {0,80}+[,;|\t]%b{0,300}+| {0,80}+)\r?\n' % (_NAME, _IN_HEADER))
_HEADER_START = re.compile(rb"%b*+" % _IN_HEADER)
_ENDS_IN_NAME = re.compile(rb"%b\Z" % _NAME)
_ROW = re.compile(rb"([^\n}]*+)\n?")
_NUMBERED = re.compile(_LINE_NUMBER)
_RULE = re.compile(rb"%b[ |+:-]{3,}+\r?" % _LINE_NUMBER)
_CELLS = {sign: re.compile(rb'(?:"[^"]{0,300}+")?[^%b]*+' % sign) for sign in (b"|", b",", b";", b"\t")}

_HEADING = re.compile(rb"""%b(?=(["']? ?[:=] ?\{)|(\]|:) ?\r?\n)""" % _NAME)
_HEADING_START = re.compile(rb"([\w.-]*+)(\[?)( *+)")
_BLANKS_AND_COMMENTS = rb"(?:%b *+(?:#[^\n}]*+)?\r?\n){0,20}+" % _LINE_NUMBER
_SCALAR = rb"""(?:"[^"\n}]*+"|'[^'\n}]*+'|[^\s"'}]*+)"""
_ENTRY = re.compile(
    rb"""%b%b(?P<indent> *+(?:- )?)(?P<entry>["']?[\w.-]++["']? *+(?P<sign>[:=]) *+%b),?"""
    % (_BLANKS_AND_COMMENTS, _LINE_NUMBER, _SCALAR)
)


def find_in_layouts(text: bytes) -> Iterator[tuple[int, int, str]]:
    """The start, end and kind of each secret."""
    text = text.replace(rb"\n", b" \n")  # as in `labelled`
    lower = text.lower()
    for name, start, end in chain(_named_afterwards(text, lower), _in_columns(text, lower), _in_maps(text, lower)):
        label = name + b": "
        for first, last, kind in find_labelled(label + text[start:end]):
            if first >= len(label):
                yield start + first - len(label), start + last - len(label), kind


def _named_afterwards(text: bytes, lower: bytes) -> Iterator[_Pair]:
    """As in `"..."  # API key`, and a Kubernetes `value` before its `name`."""
    for comment in _COMMENT.finditer(lower):
        if value := _LAST_VALUE.search(text, max(comment.start() - _REACH, 0), comment.start()):
            yield text[slice(*comment.span(1))], *value.span()
    for pair in _VALUE_THEN_NAME.finditer(lower):
        yield text[slice(*pair.span(2))], *pair.span(1)


def _in_columns(text: bytes, lower: bytes) -> Iterator[_Pair]:
    """In a CSV file, and a table of Markdown or of a database's shell."""
    position = 0
    while found := _HEADER_END.search(lower, position):
        header = _read_back(_HEADER_START, text, found.start())[0][::-1] + text[slice(*found.span())]
        position = found.end()
        sign = next((sign for sign in _CELLS if sign in header.strip()), None)
        if not sign or header.rstrip().endswith((b",", b";")):  # a line of code
            continue
        names = [name.strip(b' "*\r\n') for name in header.split(sign)]
        telling = [column for column, name in enumerate(names) if _ENDS_IN_NAME.search(name.lower())]
        while (row := _ROW.match(text, position)) and row[1]:
            if not _RULE.fullmatch(row[1]):
                cells = _cells(text, *row.span(1), sign)
                if len(cells) < len(names):
                    break
                yield from ((names[column], *cells[column]) for column in telling)
            position = row.end()


def _cells(text: bytes, start: int, end: int, sign: bytes) -> list[tuple[int, int]]:
    if sign in b",;" and (number := _NUMBERED.match(text, start, end)):  # it would be a part of the first cell
        start = number.end()
    cells = []
    while start <= end and (cell := _CELLS[sign].match(text, start, end)):
        cells.append(cell.span())
        start = cell.end() + 1
    return cells


def _in_maps(text: bytes, lower: bytes) -> Iterator[_Pair]:
    """In a map of YAML, a section of TOML or INI, and between braces."""
    position = 0
    while heading := _HEADING.search(lower, position):
        qualifier, bracket, indent = _read_back(_HEADING_START, text, heading.start()).groups()
        name = text[heading.start() - len(qualifier) : heading.end()]
        position = heading.end(heading.lastindex or 0)
        if heading[2] == b"]" and not bracket:
            continue
        while entry := _ENTRY.match(text, position):
            is_yaml_child = entry["sign"] == b":" and len(entry["indent"]) > len(indent)
            if heading[2] == b":" and not is_yaml_child:
                break
            yield name, *entry.span("entry")
            position = entry.end()


def _read_back(pattern: re.Pattern[bytes], text: bytes, end: int) -> re.Match[bytes]:
    """The match of a pattern, which may be empty, in the reversed text before `end`."""
    found = pattern.match(text[max(end - _REACH, 0) : end][::-1])
    assert found
    return found
