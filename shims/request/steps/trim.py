"""Make a long tool loop fit a small window, by replacing the oldest results with a marker.

What is trimmed follows from the history and the budget alone: the conversation is gone through turn by turn, and each
time that it passes the budget, half of the room is freed at once. So a longer history is trimmed as the shorter one
was until the next such step, and the server's prefix cache survives in between.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from msgspec.structs import replace

from shims.model import Message, Part, Request, Text, ToolResult
from shims.notes import Notes
from shims.request.steps.step import Tap
from shims.tokens import MESSAGE_TOKENS, part_tokens, request_tokens, text_tokens

_MARKER = (
    "[shimtap: this result of {size} characters was removed to fit the context window. "
    "If you still need it, call the tool again, for a smaller part if you can.]"
)
MARKER_TOKENS = text_tokens(_MARKER)

PartIndex = tuple[int, int]  # of a part: its message, and its position there


@dataclass(frozen=True, slots=True)
class Trim:
    """A request step that replaces these results."""

    results: frozenset[PartIndex]
    tokens: int  # of the request afterwards

    def __call__(self, request: Request, notes: Notes) -> Request:
        messages = list(request.messages)
        for number, position in self.results:
            parts = list(messages[number].parts)
            parts[position] = _marker_for(parts[position])
            messages[number] = replace(messages[number], parts=parts)
        count = f"{len(self.results)} oldest tool results" if len(self.results) > 1 else "oldest tool result"
        notes.add("trimmed", f"the {count}, to fit the context window")
        return replace(request, messages=messages)

    def edit(self, tap: Tap, before: Request, after: Request) -> None:
        markers = {
            ordinal: result.text for ordinal, (index, result) in enumerate(_results(after)) if index in self.results
        }
        tap.dialect.replace_results(tap.doc, markers)


def plan_trim(request: Request, budget: int) -> Trim:
    """The request comes within `budget` tokens if any trimming can make it so. The latest results are never touched."""
    size = request_tokens(replace(request, messages=[]))
    low_water = (budget + size) // 2
    savings: list[tuple[PartIndex, int]] = []  # for each result, the oldest first
    answered = 0  # of those results, how many the model has replied to
    trimmed = 0
    for number, message in enumerate(request.messages):
        size += MESSAGE_TOKENS
        if message.role == "assistant":
            answered = len(savings)
        for position, part in enumerate(message.parts):
            size += (tokens := part_tokens(part))
            if isinstance(part, ToolResult) and _is_larger_than_a_marker(part):
                savings.append(((number, position), tokens - MARKER_TOKENS))
        if size > budget and _ends_a_request(request.messages, number):
            while size > low_water and trimmed < answered:
                size -= savings[trimmed][1]
                trimmed += 1
    return Trim(frozenset(index for index, _ in savings[:trimmed]), size)


def _results(request: Request) -> Iterator[tuple[PartIndex, ToolResult]]:
    for number, message in enumerate(request.messages):
        for position, part in enumerate(message.parts):
            if isinstance(part, ToolResult):
                yield (number, position), part


def _ends_a_request(messages: list[Message], number: int) -> bool:
    return number + 1 == len(messages) or messages[number + 1].role == "assistant"


def _is_larger_than_a_marker(result: ToolResult) -> bool:
    """A record holds only how many results were trimmed, and reports find them again by this rule."""
    return bool(result.media) or len(result.text) > len(_MARKER)


def _marker_for(result: Part) -> Part:
    assert isinstance(result, ToolResult)
    return replace(result, content=[Text(_MARKER.format(size=len(result.text)))])
