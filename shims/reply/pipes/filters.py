"""Event filters that repair nothing."""

from collections.abc import Iterable

from shims.model import Content, End, Request, Text
from shims.notes import Notes
from shims.reply.pipes.pipe import FilterFactory


class FilterChain:
    """Each filter gets what the one before it lets through."""

    def __init__(self, factories: Iterable[FilterFactory], request: Request, notes: Notes) -> None:
        self._filters = [make(request, notes) for make in factories]

    def feed(self, events: list[Content]) -> list[Content]:
        for event_filter in self._filters:
            events = event_filter.feed(events)
        return events

    def close(self, events: list[Content], end: End) -> tuple[list[Content], End]:
        for event_filter in self._filters:
            passed = event_filter.feed(events)
            held, end = event_filter.close(end)
            events = passed + held
        return events, end


class OnlyCalls:
    """An event filter that leaves a reply's text out."""

    def __init__(self, request: Request, notes: Notes) -> None:
        self._notes = notes

    def feed(self, events: list[Content]) -> list[Content]:
        kept: list[Content] = [event for event in events if not isinstance(event, Text)]
        if len(kept) < len(events):
            self._notes.add("dropped", "the text of the second reply, since the client had that of the first")
        return kept

    def close(self, end: End) -> tuple[list[Content], End]:
        return [], end
