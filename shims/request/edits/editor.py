"""What a variant's edits make of the texts and tools of one request."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase

from shims.model import Request, Tool
from shims.notes import Notes
from shims.request.edits.edits import Edits, drop_label, replace_label
from shims.tokens import text_tokens
from shims.wire.texts import TextKind

Span = tuple[int, int]

_CUT = "\n[shimtap: {size} characters were cut here]\n"
_EMPTIED = "[removed]"  # a user's turn cannot be left out, or be empty


@dataclass(frozen=True, slots=True)
class Finders:
    """Where the texts of one agent hold what an edit looks for."""

    context: Callable[[str], Iterable[Span]]  # in a user's text: what the agent put there
    deferred_tools: Callable[[str], Mapping[Span, str]]  # the name in each entry of a list of tools to load


class Editor:
    """Edits one request. It must be given each text once and in order, to know where the system prompt ends."""

    def __init__(self, edits: Edits, request: Request, finders: Finders, notes: Notes) -> None:
        self._edits = edits
        self._request = request
        self._finders = finders
        self._notes = notes
        self._end_of_prompt = next(filter(None, reversed(request.system)), None)
        self._has_begun_prompt = False
        self._has_appended = False

    def dropped_tools(self) -> set[str]:
        """A tool that the request's tool choice names stays, since the client counts on it."""
        request = self._request
        chosen = request.tool_choice.names if request.tool_choice else ()
        offered = {tool.name: _own_name(tool) for tool in request.tools} | {name: name for name in request.hosted_tools}
        dropped: set[str] = set()
        for pattern in self._edits.drop_tools:
            names = [name for name, own in offered.items() if fnmatchcase(name, pattern) or fnmatchcase(own, pattern)]
            if kept := [name for name in names if name in chosen]:
                text = f"the variant did not drop {', '.join(kept)}, which the request's tool choice names"
                self._notes.caution("tool_kept", text)
            if gone := [name for name in names if name not in chosen]:
                self._note(drop_label(pattern), f"dropped {', '.join(gone)}")
                dropped.update(gone)
        return dropped

    def texts(self, kind: TextKind, texts: list[str]) -> list[str]:
        """The new forms of the texts of one message or result. This is the `TextChange` that a dialect calls."""
        if kind == "result":
            return self._result(texts)
        if kind == "user":
            return self._user_texts(texts)
        if kind == "prompt" and self._edits.system_prompt is not None:
            return self._in_place_of_prompt(texts)
        changed = [self._agents_text(text) for text in texts]
        if kind == "prompt" and self._end_of_prompt in texts:
            changed += self._appended()
        return changed

    def missing_prompt(self) -> str:
        """The system prompt for a request that has none. One that continues another has that one's."""
        if self._end_of_prompt or self._request.continues:
            return ""
        return "\n\n".join(filter(None, [*self._new_prompt(), *self._appended()]))

    def _in_place_of_prompt(self, texts: list[str]) -> list[str]:
        if self._has_begun_prompt or not (self._end_of_prompt and any(texts)):
            return [""] * len(texts)
        self._has_begun_prompt = True
        return [*self._new_prompt(), *[""] * (len(texts) - 1), *self._appended()]

    def _new_prompt(self) -> list[str]:
        prompt = self._edits.system_prompt
        if prompt is None:
            return []
        self._note("system_prompt", f"{len(prompt):,} characters in place of the agent's")
        return [self._agents_text(prompt)]

    def _appended(self) -> list[str]:
        text = self._edits.append_system
        if self._has_appended or not text:
            return []
        self._has_appended = True
        self._note("append_system", f"{len(text):,} characters after the system prompt")
        return [text]

    def _user_texts(self, texts: list[str]) -> list[str]:
        if not (self._edits.replace or self._edits.drop_tools):
            return texts
        changed = [_changed_within(text, self._finders.context(text), self._agents_text) for text in texts]
        if any(texts) and not any(changed):
            changed[0] = _EMPTIED
        return changed

    def _agents_text(self, text: str) -> str:
        if self._edits.drop_tools:
            text = self._without_dropped_tools(text)
        return self._replaced(text)

    def _without_dropped_tools(self, text: str) -> str:
        listed = self._finders.deferred_tools(text)
        gone: set[Span] = set()
        for pattern in self._edits.drop_tools:
            if names := {span: name for span, name in listed.items() if fnmatchcase(name, pattern)}:
                self._note(drop_label(pattern), f"dropped {', '.join(names.values())}")
                gone.update(names)
        return _changed_within(text, sorted(gone), lambda entry: "")

    def _replaced(self, text: str) -> str:
        changed = text
        for position, each in enumerate(self._edits.replace):
            pieces = _with_any_line_ends(each.old).split(changed)
            if pieces[1:]:
                changed = each.new.join(pieces)
                self._note(replace_label(position), f"{len(each.new):,} characters in place of {len(each.old):,}")
        return _unless_blank(changed, text)

    def _result(self, texts: list[str]) -> list[str]:
        limit, whole = self._edits.max_result_tokens, "\n".join(texts)
        if not limit or text_tokens(whole) <= limit:
            return texts
        self._note("max_result_tokens", f"cut the middle out of tool results of more than {limit:,} tokens")
        return [_cut(whole, limit), *[""] * (len(texts) - 1)]

    def _note(self, label: str, what: str) -> None:
        self._notes.add("edited", f"{label}: {what}")


def _own_name(tool: Tool) -> str:
    return tool.name.removeprefix(f"{tool.namespace}__") if tool.namespace else tool.name


def _with_any_line_ends(old: str) -> re.Pattern[str]:
    """An agent sends a context file as it was saved."""
    return re.compile(r"\r?\n".join(map(re.escape, re.split(r"\r?\n", old))))


def _changed_within(text: str, spans: Iterable[Span], change: Callable[[str], str]) -> str:
    pieces, position = [], 0
    for start, end in spans:
        pieces += [text[position:start], change(text[start:end])]
        position = end
    return _unless_blank("".join([*pieces, text[position:]]), text)


def _unless_blank(changed: str, text: str) -> str:
    return changed if changed == text or changed.strip() else ""


def _cut(text: str, limit: int) -> str:
    """Cut out the middle of a text, so that its start and its end get half of the tokens each."""
    room = (limit - text_tokens(_CUT.format(size=len(text)))) // 2 - 2  # each joint can begin another token
    start = _longest_within(room, len(text) // 2, lambda length: text[:length])
    end = _longest_within(room, len(text) // 2, lambda length: text[len(text) - length :])
    return f"{start}{_CUT.format(size=len(text) - len(start) - len(end))}{end}"


def _longest_within(room: int, length: int, piece: Callable[[int], str]) -> str:
    while length and (tokens := text_tokens(piece(length))) > room:
        length = length * max(room, 0) // tokens
    return piece(length)
