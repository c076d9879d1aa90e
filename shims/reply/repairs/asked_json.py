"""Take the wrapping off JSON that a request asked for: thoughts before it, a code fence, or words around it."""

import re
from enum import Enum, auto

from shims.jsonio import Malformed, dumps_text, is_json
from shims.model import Content, End, Reasoning, Request, Text, ToolCall
from shims.notes import Notes
from shims.reply.repairs import thoughts
from shims.reply.repairs.loose_json import loose_value
from shims.wire.json_extent import JsonExtent

_FENCED = re.compile(r"\s*```\w*\n(.*)```\s*", re.DOTALL)
_OPENERS = {"object": "{", "array": "["}


class _State(Enum):
    UNDECIDED = auto()
    HOLDING = auto()  # the reply did not begin as the value, so all of it waits for the end
    IN_VALUE = auto()
    AFTER_VALUE = auto()
    CALLING = auto()  # a reply that calls a tool is not the answer yet


class AskedJson:
    """An event filter. A stream that begins as the value passes as it comes."""

    def __init__(self, request: Request, notes: Notes) -> None:
        schema = (request.output and request.output.schema) or {}
        self._openers = _OPENERS.get(str(schema.get("type")), "{[")
        self._notes = notes
        self._state = _State.UNDECIDED if request.stream else _State.HOLDING
        self._extent = JsonExtent()
        self._held: list[Content] = []

    def feed(self, events: list[Content]) -> list[Content]:
        return [passed for event in events for passed in self._filtered(event)]

    def _filtered(self, event: Content) -> list[Content]:
        if isinstance(event, ToolCall):
            self._state = _State.CALLING
        if self._state is _State.CALLING:
            return [*self._release(), event]
        if not isinstance(event, Text):
            return self._hold(event) if self._held else [event]
        if self._state is _State.UNDECIDED and (first := event.text.lstrip()[:1]):
            self._state = _State.IN_VALUE if first in self._openers else _State.HOLDING
        if self._state is not _State.IN_VALUE:
            return self._hold(event)
        end = self._extent.end_in(event.text)
        if end is None:
            return [*self._release(), event]
        self._state = _State.AFTER_VALUE
        passed = [*self._release(), Text(event.text[:end], event.phase)]
        if rest := event.text[end:]:
            self._hold(Text(rest, event.phase))
        return passed

    def close(self, end: End) -> tuple[list[Content], End]:
        text = "".join([event.text for event in self._held if isinstance(event, Text)])
        others: list[Content] = [event for event in self._held if not isinstance(event, Text)]
        if end.stop != "end" or not text.strip():
            return self._held, end
        if self._state is _State.AFTER_VALUE:
            if any(opener in text for opener in self._openers):  # it may be a second answer
                return self._held, end
            self._notes.repair("the words after the JSON that was asked for were left out")
            return others, end
        unwrapped = None if is_json(text) else self._unwrapped(text)
        if unwrapped is None:
            return self._held, end
        self._notes.repair("the JSON that was asked for was taken out of what surrounded it")
        return [*unwrapped, *others], end

    def _unwrapped(self, text: str) -> list[Content] | None:
        """The thought, if there is one, and the value. None unless there is exactly one value."""
        thought, *answer = thoughts.END.split(text, 1)
        if answer and (value := self._only_value(answer[0])):
            thought = thoughts.START.sub("", thought, 1).strip()
            return [Reasoning(thought, "tags"), Text(value)] if thought else [Text(value)]
        value = None if answer or thoughts.START.match(text.lstrip()) else self._only_value(text)
        return [Text(value)] if value else None

    def _only_value(self, text: str) -> str | None:
        if fenced := _FENCED.fullmatch(text):
            text = fenced[1]
        if is_json(text):
            return text.strip()
        values, position = [], 0
        opener = re.compile(f"[{re.escape(self._openers)}]")
        while start := opener.search(text, position):
            end = JsonExtent().end_in(text, start.start())
            if end is None:
                return None
            if value := _as_json(text[start.start() : end]):
                values.append(value)
            position = end
        return values[0] if len(values) == 1 else None

    def _hold(self, event: Content) -> list[Content]:
        self._held.append(event)
        return []

    def _release(self) -> list[Content]:
        held, self._held = self._held, []
        return held


def _as_json(text: str) -> str | None:
    try:
        return text if is_json(text) else dumps_text(loose_value(text))
    except Malformed:
        return None
