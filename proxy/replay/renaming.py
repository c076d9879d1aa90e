"""What had another name when the recording was made: the working and home folders, and ids that the agent made up.

A recorded tool call names the old ones, and would fail or hit something else. The folders may be known beforehand. The
rest is learned by comparing the lines of the recorded request with those of the present one.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from proxy.agents import conventions, quirks_of
from proxy.agents.volatile import Masker, folder_pattern
from proxy.replay.drift import TextPair
from proxy.replay.json_strings import map_strings
from proxy.replay.keys import Story
from shims.jsonio import dumps_text, parse_object
from shims.model import Content, Reply, ToolCall
from shims.notes import Notes

# In a mask's replacement, these stand for something that a model can name. Dates and timings are not among them.
_NAME_PLACEHOLDER = re.compile("<(id|pid|commit|home|project)>")
_UNMISTAKABLE_ID = re.compile(r"(?=.*\d)(?=.*\D)[\w-]{7,}|[\w-]{12,}")
_FOLDER = re.compile(r"/.+|[A-Za-z]:[\\/].+")
# A number could be anything, so it is taken for an id only after a word that says so.
_NUMBER_AS_ID = re.compile(r"""((?:(?:\b|_)(?i:p?g?id)|Id|\bkill(?: -\w+)?)[\\"':= -]{1,6})(\d+)\b""")


class _Name(NamedTuple):
    alone: str
    in_context: str  # with the words round it that its mask matches
    stands_alone: bool  # it could be nothing else, wherever it occurs


class Names:
    """Replaces names with others, all in one pass."""

    def __init__(self, others: Mapping[str, str]) -> None:
        self._others = others
        words = sorted((name for name in others if not name.isdigit()), key=len, reverse=True)
        self._words = re.compile("|".join(map(_whole, words)) or "(?!)")
        self.met: dict[str, str] = {}

    def in_text(self, text: str) -> str:
        return self._words.sub(lambda match: self._other(match[0]), text)

    def in_numbers(self, text: str) -> str:
        return _NUMBER_AS_ID.sub(lambda match: match[1] + self._other(match[2]), text)

    def in_arguments(self, arguments: str) -> str:
        value = parse_object(arguments)
        renamed = map_strings(value, self.in_text)
        if renamed != value:
            arguments = dumps_text(renamed)
        return self.in_numbers(arguments)

    def _other(self, name: str) -> str:
        other = self._others.get(name, name)
        if other != name:
            self.met[name] = other
        return other


class Renaming:
    """The present names of things that the recording knows by others."""

    def __init__(self) -> None:
        self._learned: dict[str, str] = {}
        self._served: dict[str, str] = {}  # those that the agent has been given, and will have in its history

    def learn(self, agent: str | None, masker: Masker, pair: TextPair) -> None:
        for recorded_line, present_line in _counterparts(masker, pair):
            for pattern, replacement in (*quirks_of(agent).volatile, *conventions.VOLATILE):
                recorded = _names(pattern, replacement, recorded_line)
                present = _names(pattern, replacement, present_line)
                if len(recorded) == len(present):
                    pairs = map(_old_and_new, recorded, present)
                    self._learned |= {old: new for old, new in pairs if old != new}

    def apply(self, reply: Reply, folders: Mapping[str, str], notes: Notes) -> Reply:
        """The reply with the present names in its tool calls. `folders` are the present ones, by the recorded."""
        arguments = "".join(call.arguments for call in reply.message.calls)
        likely = {old: new for old, new in self._learned.items() if dumps_text(old)[1:-1] in arguments}
        names = Names({**likely, **folders})
        parts = [_renamed(part, names) for part in reply.parts]
        for old, new in names.met.items():
            what = "folder" if _FOLDER.fullmatch(old) else "name"
            notes.add("repaired", f"the recorded {what} {old} is {new} in tool calls")
        self._served |= names.met
        return Reply(parts, reply.end)

    def undo(self, story: Story, folders: Mapping[str, str]) -> Story:
        """The story with the recorded names."""
        names = Names({new: old for old, new in {**self._served, **folders}.items()})
        return tuple(entry._replace(text=names.in_numbers(names.in_text(entry.text))) for entry in story)


def _renamed(part: Content, names: Names) -> Content:
    if isinstance(part, ToolCall):
        return replace(part, arguments=names.in_arguments(part.arguments))
    return part


def _whole(name: str) -> str:
    """A pattern for a name that is not part of a longer one."""
    if _FOLDER.fullmatch(name):
        return folder_pattern(name).pattern
    return rf"(?:(?<![^\W_])|(?<=\\[nt])){re.escape(name)}(?![^\W_])"


def _counterparts(masker: Masker, pair: TextPair) -> Iterator[tuple[str, str]]:
    """Lines of the two texts that differ only in what is masked, and else those at the same position in a result."""
    recorded_lines = (pair.recorded or "").splitlines()
    present_lines = (pair.present or "").splitlines()
    recorded = _by_masked_form(masker, recorded_lines, but=set(present_lines))
    present = _by_masked_form(masker, present_lines, but=set(recorded_lines))
    paired: set[str] = set()
    for form, lines in recorded.items():
        if len(lines) == len(present[form]):
            yield from zip(lines, present[form], strict=True)
            paired.update(lines, present[form])
    if pair.place.kind == "results" and len(recorded_lines) == len(present_lines):
        unpaired = (set(recorded_lines) ^ set(present_lines)) - paired
        yield from (lines for lines in zip(recorded_lines, present_lines, strict=True) if unpaired.issuperset(lines))


def _by_masked_form(masker: Masker, lines: list[str], but: set[str]) -> defaultdict[str, list[str]]:
    by_form = defaultdict(list)
    for line in lines:
        if line not in but:
            by_form[masker.result(line)].append(line)
    return by_form


def _old_and_new(old: _Name, new: _Name) -> tuple[str, str]:
    """Two names in the same form, though by chance only one of two random ids may look like an id."""
    if old.stands_alone and new.stands_alone:
        return old.alone, new.alone
    return old.in_context, new.in_context


def _names(pattern: re.Pattern[str], replacement: str, line: str) -> list[_Name]:
    """What this mask hides in the line, if it hides names."""
    placeholder = _NAME_PLACEHOLDER.search(replacement)
    if placeholder is None:
        return []
    found = []
    for match in pattern.finditer(line):
        before, _, after = match.expand(replacement).partition(placeholder[0])
        name = match[0][len(before) : len(match[0]) - len(after)].strip()
        if placeholder[1] == "home":
            stands_alone = bool(_FOLDER.fullmatch(name))
        elif placeholder[1] == "project":  # often an ordinary word
            stands_alone = False
        else:
            stands_alone = name.isdigit() or bool(_UNMISTAKABLE_ID.fullmatch(name))
        found.append(_Name(name, match[0].lstrip("/"), stands_alone))
    return found
