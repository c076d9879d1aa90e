"""Several event filters as one."""

from collections.abc import Iterable

from shims.model import Content, End, Request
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
