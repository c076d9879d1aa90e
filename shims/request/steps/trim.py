"""Make a long tool loop fit a small window, by replacing the oldest results with a marker.

What is trimmed follows from the history and the budget alone: the conversation is gone through turn by turn, and each
time that it passes the budget, half of the room is freed at once. So a longer history is trimmed as the shorter one
was until the next such step, and the server's prefix cache survives in between.

Sizes are in characters, which need no tokenizer and are cheap to add up.
"""

from dataclasses import dataclass

from msgspec.structs import replace

from shims.jsonio import dumps
from shims.model import Media, Message, Part, Request, Text, ToolCall, ToolResult
from shims.notes import Notes

_MEDIA_SIZE = 4000
_PART_SIZE = 40  # what a chat template puts round a part
_MARKER = (
    "[shimtap: this result of {size} characters was removed to fit the context window. "
    "If you still need it, call the tool again, for a smaller part if you can.]"
)
_MARKER_SIZE = len(_MARKER) + _PART_SIZE

PartIndex = tuple[int, int]  # of a part: its message, and its position there


@dataclass(frozen=True, slots=True)
class Trim:
    """A request step that replaces these results."""

    results: frozenset[PartIndex]
    size: int  # of the request afterwards

    def __call__(self, request: Request, notes: Notes) -> Request:
        messages = list(request.messages)
        for number, position in self.results:
            parts = list(messages[number].parts)
            parts[position] = _marker_for(parts[position])
            messages[number] = replace(messages[number], parts=parts)
        count = f"{len(self.results)} oldest tool results" if len(self.results) > 1 else "oldest tool result"
        notes.add("trimmed", f"the {count}, to fit the context window")
        return replace(request, messages=messages)


def plan_trim(request: Request, budget: int) -> Trim:
    """The size is within the budget if any trimming can make it so. The latest results are never touched."""
    size = sum(map(len, request.system)) + len(dumps(request.tools))
    low_water = (budget + size) // 2
    savings: list[tuple[PartIndex, int]] = []  # for each result, the oldest first
    answered = 0  # of those results, how many the model has replied to
    trimmed = 0
    for number, message in enumerate(request.messages):
        if message.role == "assistant":
            answered = len(savings)
        for position, part in enumerate(message.parts):
            size += (part_size := _size(part))
            if isinstance(part, ToolResult) and part_size > _MARKER_SIZE:
                savings.append(((number, position), part_size - _MARKER_SIZE))
        if size > budget and _ends_a_request(request.messages, number):
            while size > low_water and trimmed < answered:
                size -= savings[trimmed][1]
                trimmed += 1
    return Trim(frozenset(place for place, _ in savings[:trimmed]), size)


def _ends_a_request(messages: list[Message], number: int) -> bool:
    return number + 1 == len(messages) or messages[number + 1].role == "assistant"


def _size(part: Part) -> int:
    match part:
        case ToolResult():
            return sum(map(_size, part.content))
        case Media():
            return _MEDIA_SIZE
        case ToolCall():
            return len(part.name) + len(part.arguments) + _PART_SIZE
    return len(part.text) + _PART_SIZE


def _marker_for(result: Part) -> Part:
    assert isinstance(result, ToolResult)
    return replace(result, content=[Text(_MARKER.format(size=len(result.text)))])
