"""A script: replies that a person wrote, as TOML. docs/reference/replay.md describes the format."""

import json
import re
import tomllib
from collections.abc import Collection
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from proxy.base.errors import RecordingError
from proxy.base.text_files import read_text
from shims.jsonio import parse_object
from shims.model import Json

WORKING_FOLDER = "{{cwd}}"

_TURN_KEYS = ("text", "shell", "call", "expect", "subagent")
_CALL_KEYS = ("name", "arguments")
_QUOTED = 120
_TURN_HEADER = re.compile(r"""(?m)^[ \t]*\[\[[ \t]*["']?turn["']?[ \t]*\]\]""")


@dataclass(frozen=True, slots=True)
class ScriptedCall:
    name: str
    arguments: Json


@dataclass(frozen=True, slots=True)
class ScriptedTurn:
    """One reply, and what the request for it must contain."""

    text: str
    shell: list[str]  # commands, each for whichever shell tool the agent has
    calls: list[ScriptedCall]
    expect: list[str]
    subagent: bool


class _Mistake(Exception):
    def __init__(self, message: str, near: str = "") -> None:
        """`near` is a word on the line that is wrong."""
        super().__init__(message)
        self.near = near


def is_script(reference: str) -> bool:
    return reference.lower().endswith(".toml")


class Script:
    """The turns of a script file, and the place of each in it."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._text = read_text(path)
        self.turns: list[ScriptedTurn] = []
        for number, table in enumerate(self._tables(), 1):
            try:
                self.turns.append(_turn(table))
            except _Mistake as mistake:
                raise RecordingError(f"{self.place(number, mistake.near)}: {mistake}") from None

    def place(self, turn: int, near: str = "") -> str:
        """The line on which a turn begins, or its first line with the word `near`."""
        starts = self._turn_starts()
        if turn > len(starts):  # the turns are written as one inline array
            return f"{self._path}, turn {turn}"
        end = starts[turn] if turn < len(starts) else len(self._text)
        return f"{self._path}, line {self._line(near, starts[turn - 1], end)}, turn {turn}"

    def _tables(self) -> list[Json]:
        try:
            document = tomllib.loads(self._text)
            _check_keys(document, ("turn",), "at the top of a script, where each reply begins with [[turn]]")
            if not document.get("turn"):
                raise _Mistake("a script needs at least one [[turn]]")
            return _tables_in(document, "turn")
        except tomllib.TOMLDecodeError as error:
            raise RecordingError(f"{self._path}: not valid TOML: {error}{self._quote_line_of(error)}") from None
        except RecursionError:
            raise RecordingError(f"{self._path}: its values are nested too deeply") from None
        except _Mistake as mistake:
            line = self._line(mistake.near, 0, len(self._text))
            raise RecordingError(f"{self._path}, line {line}: {mistake}") from None

    def _quote_line_of(self, error: tomllib.TOMLDecodeError) -> str:
        """The line that an error is about, with escapes, since the cause may be a character that cannot be seen."""
        position = re.search(r"at line (\d+)", str(error))
        if position is None:
            return ""
        line = self._text.split("\n")[int(position[1]) - 1]
        return f": {line[:_QUOTED]!r}"

    def _line(self, word: str, start: int, end: int) -> int:
        as_key = rf"(?<![\w-]){re.escape(word)}(?=[\"']?[ \t]*[=\].])"
        as_value = rf"(?<=[\"']){re.escape(word)}(?=[\"'])"
        found = re.compile(f"{as_key}|{as_value}").search(self._text, start, end) if word else None
        return self._text.count("\n", 0, found.start() if found else start) + 1

    def _turn_starts(self) -> list[int]:
        """tomllib gives no positions. A header is real, and not text in a string, if what precedes it is whole."""
        starts: list[int] = []
        for header in _TURN_HEADER.finditer(self._text):
            try:
                tomllib.loads(self._text[starts[-1] if starts else 0 : header.start()])
            except tomllib.TOMLDecodeError:
                continue
            starts.append(header.start())
        return starts


def _turn(table: Json) -> ScriptedTurn:
    _check_keys(table, _TURN_KEYS, "in a turn")
    if not table.keys() & {"text", "shell", "call"}:
        raise _Mistake("a turn needs text, shell or a [[turn.call]]")
    text, subagent = table.get("text", ""), table.get("subagent", False)
    if not isinstance(text, str):
        raise _Mistake("text must be a string in quotes", "text")
    if not isinstance(subagent, bool):
        raise _Mistake("subagent must be true or false", "subagent")
    calls = list(map(_call, _tables_in(table, "call")))
    return ScriptedTurn(text, _strings_in(table, "shell"), calls, _strings_in(table, "expect"), subagent)


def _call(table: Json) -> ScriptedCall:
    if misplaced := [key for key in table if key in _TURN_KEYS]:
        raise _Mistake(f"{misplaced[0]} belongs to the turn, so it must stand above [[turn.call]]", misplaced[0])
    _check_keys(table, _CALL_KEYS, "in a call, whose tool takes what is under arguments")
    name = table.get("name")
    if not (isinstance(name, str) and name):
        raise _Mistake("a call needs the name of its tool, as a string in quotes", "name" if name else "call")
    return ScriptedCall(name, _arguments(table.get("arguments", {})))


def _arguments(value: Any) -> Json:
    if isinstance(value, str):  # TOML has no null
        value = parse_object(value)
    if not isinstance(value, dict):
        raise _Mistake('arguments must be a table such as { path = "a.txt" }, or a JSON object in quotes', "arguments")
    try:
        as_json: Json = json.loads(json.dumps(value, allow_nan=False, default=lambda date: date.isoformat()))
    except ValueError:
        raise _Mistake("arguments cannot hold nan or inf, which JSON does not have", "arguments") from None
    return as_json


def _check_keys(table: Json, known: Collection[str], where: str) -> None:
    for key in table:
        if key not in known:
            close = get_close_matches(key.lower(), known, 1)
            hint = f"did you mean {close[0]}?" if close else f"there are {', '.join(known)}"
            raise _Mistake(f"there is no key '{key}' {where}; {hint}", key)


def _tables_in(table: Json, key: str) -> list[Json]:
    values = _as_list(table.get(key, []))
    if not all(isinstance(value, dict) for value in values):
        raise _Mistake(f"each {key} must be a table", key)
    return values


def _strings_in(table: Json, key: str) -> list[str]:
    values = _as_list(table.get(key, []))
    if not all(isinstance(value, str) for value in values):
        raise _Mistake(f"{key} must be a string in quotes, or a list of them", key)
    return values


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
