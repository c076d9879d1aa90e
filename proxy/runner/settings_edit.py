"""Change some keys of a JSON settings file, and leave its comments, layout and other keys as they are."""

import json
from collections.abc import Iterator
from dataclasses import dataclass

from proxy.agents import jsonc
from shims.model import Json

_GONE = object()
_INDENT = "  "
_DECODER = json.JSONDecoder()


@dataclass(frozen=True, slots=True)
class _Member:
    """Where one key and its value stand in the text."""

    start: int
    value: int
    end: int


def with_changes(text: str, before: Json, after: Json) -> str:
    """Do to the text of a JSON object what turned `before` into `after`."""
    if not jsonc.plain(text).strip():
        text = f"{text}\n{{}}\n".lstrip()
    for path, value in _changes(before, after):
        text = _edited(text, jsonc.plain(text).index("{"), path, value)
    return text


def _changes(before: Json, after: Json, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], object]]:
    for key in before | after:
        old, new = before.get(key, _GONE), after.get(key, _GONE)
        if isinstance(new, dict) and isinstance(old, dict):
            yield from _changes(old, new, (*path, key))
        elif isinstance(new, dict) and new:  # key by key, since another run may have begun the same table
            yield from _changes({}, new, (*path, key))
        elif repr(new) != repr(old):  # to Python, true is 1
            yield (*path, key), new


def _edited(text: str, opening: int, path: tuple[str, ...], value: object, depth: int = 1) -> str:
    key, *deeper = path
    members, closing = _members(jsonc.plain(text), opening)
    member = members.get(key)
    if member and deeper and text[member.value] == "{":
        return _edited(text, member.value, tuple(deeper), value, depth + 1)
    if value is _GONE:
        return _without(text, member) if member and not deeper else text

    for name in reversed(deeper):
        value = {name: value}
    newline = "\r\n" if "\r\n" in text else "\n"
    margin = newline + _INDENT * depth
    written = json.dumps(value, indent=_INDENT, ensure_ascii=False).replace("\n", margin)
    if member:
        return text[: member.value] + written + text[member.end :]
    added = f"{margin}{json.dumps(key, ensure_ascii=False)}: {written}{margin.removesuffix(_INDENT)}"
    return _with_comma(text[:closing]).rstrip() + added + text[closing:]


def _members(plain: str, opening: int) -> tuple[dict[str, _Member], int]:
    """The members of the object that opens here, and where it closes."""

    def skip(position: int) -> int:
        while plain[position] in " \t\r\n,:":
            position += 1
        return position

    members = {}
    start = skip(opening + 1)
    while plain[start] != "}":
        key, after_key = _DECODER.raw_decode(plain, start)
        value = skip(after_key)
        _, end = _DECODER.raw_decode(plain, value)
        members[key] = _Member(start, value, end)
        start = skip(end)
    return members, start


def _with_comma(head: str) -> str:
    """The start of an object, ready for one more member."""
    code = jsonc.without_comments(head).rstrip()
    if code.endswith(("{", ",")):
        return head
    return f"{head[: len(code)]},{head[len(code) :]}"


def _without(text: str, member: _Member) -> str:
    code = jsonc.without_comments(text)
    head, tail = text[: member.start], text[member.end :]
    before, after = code[: member.start].rstrip(), code[member.end :]
    if after.lstrip().startswith(","):
        comma = after.index(",")
        return head + (tail[:comma] + tail[comma + 1 :]).lstrip()
    if before.endswith(","):
        head = head[: len(before) - 1] + head[len(before) :]
    return head + tail.lstrip()
