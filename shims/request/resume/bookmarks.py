"""Parse only what is new in a request.

    {"system": ..., "messages": [ settled, settled, | open, open, new, new | ], "tools": ...}
    <------------------- head ---------------------> <------ parsed ------> <---- tail ---->

If a body has the head and the tail of an earlier one, byte for byte, only what lies between them is parsed.
"""

import re
from collections import deque
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import accumulate
from typing import Any

import msgspec

from shims.dialect import Route
from shims.jsonio import MAX_VALUES, Malformed, loads_bounded, most_values
from shims.request.resume.checkpoints import OPEN_ITEMS, Checkpoints

_LEAST_BYTES = 16_000  # a smaller body is parsed sooner than it is looked up
_MOST_BOOKMARKS = 64
_MOST_WEIGHT = 24_000_000
_VALUE_WEIGHT = 30  # a parsed value takes room beyond its text
_BETWEEN_ITEMS = re.compile(rb"[\s,]*")
_PROBE_BYTES = 64


@dataclass(frozen=True, slots=True)
class Parsed:
    doc: Any
    checkpoints: Checkpoints = field(default_factory=Checkpoints)  # of its conversation
    frame: object = field(default_factory=object)  # is the same for bodies with the same head and tail


@dataclass(frozen=True, slots=True)
class _Bookmark:
    route: Route
    head: memoryview
    tail: memoryview
    settled: Parsed  # without the open items
    size: int  # of the body
    values: int  # at most

    @property
    def weight(self) -> int:
        return self.size + _VALUE_WEIGHT * self.values

    def begins(self, body: bytes) -> bool:
        probe = self.head[-_PROBE_BYTES:]  # conversations often begin alike, and so are told apart from the end
        return body.startswith(probe, len(self.head) - len(probe)) and body.startswith(self.head)


class Bookmarks:
    """A bookmark for each recent conversation. Requests share what these hold, so nobody may change a `doc`."""

    def __init__(self) -> None:
        self._recent: deque[_Bookmark] = deque(maxlen=_MOST_BOOKMARKS)

    def parse(self, body: bytes, route: Route, history_field: str) -> Parsed:
        if len(body) < _LEAST_BYTES:
            return Parsed(loads_bounded(body))
        bookmark = self._take(body, route)
        if bookmark and (parsed := self._resumed(body, bookmark, history_field)):
            return parsed
        parsed = Parsed(loads_bounded(body), bookmark.settled.checkpoints if bookmark else Checkpoints())
        self._mark(body, route, parsed, history_field)
        return parsed

    def _take(self, body: bytes, route: Route) -> _Bookmark | None:
        for index, bookmark in enumerate(self._recent):
            if bookmark.begins(body) and bookmark.route == route:
                del self._recent[index]
                return bookmark
        return None

    def _resumed(self, body: bytes, bookmark: _Bookmark, history_field: str) -> Parsed | None:
        start, earlier = len(bookmark.head), bookmark.settled
        if not body.endswith(bookmark.tail, start):
            return None
        between = b"[%b]" % body[start : len(body) - len(bookmark.tail)]
        if bookmark.values + most_values(between) > MAX_VALUES:  # only the whole body can tell if it is over the limit
            return None
        try:
            raw_items = msgspec.json.decode(between, type=list[msgspec.Raw])
            [items] = loads_bounded(b"[%b]" % between)  # as deep as they lie in the body
        except (msgspec.DecodeError, Malformed, RecursionError):
            return None
        if not items:  # the head ends with a comma
            return None
        parsed = replace(earlier, doc=earlier.doc | {history_field: earlier.doc[history_field] + items})
        head, tail = _head_and_tail(body, start, raw_items)
        values = bookmark.values + most_values(body[start : len(head)])
        settled = _without_open(parsed, history_field, len(items))
        self._keep(_Bookmark(bookmark.route, head, tail, settled, len(body), values))
        return parsed

    def _mark(self, body: bytes, route: Route, parsed: Parsed, history_field: str) -> None:
        history = parsed.doc.get(history_field) if isinstance(parsed.doc, dict) else None
        if not isinstance(history, list) or len(history) <= OPEN_ITEMS or len(body) > _MOST_WEIGHT:
            return
        try:
            raw_items = _history_finder(history_field).decode(body).history
        except msgspec.DecodeError:  # it is stricter than our parser
            return
        first = bytes(raw_items[0])
        start = body.find(first)
        if body.find(first, start + 1) < 0:  # else it is not certain where the history begins
            head, tail = _head_and_tail(body, start, raw_items)
            settled = _without_open(parsed, history_field, len(history))
            self._keep(_Bookmark(route, head, tail, settled, len(body), most_values(body)))

    def _keep(self, bookmark: _Bookmark) -> None:
        if bookmark.weight > _MOST_WEIGHT:
            return
        self._recent.appendleft(bookmark)
        while sum(kept.weight for kept in self._recent) > _MOST_WEIGHT:
            self._recent.pop()


@cache
def _history_finder(history_field: str) -> msgspec.json.Decoder[Any]:
    shape = msgspec.defstruct("Body", [("history", list[msgspec.Raw])], rename={"history": history_field})
    return msgspec.json.Decoder(shape)


def _head_and_tail(body: bytes, start: int, items: list[msgspec.Raw]) -> tuple[memoryview, memoryview]:
    """The body before the open items and after them. `items` are the rest of the history, from `start` on."""

    def next_item(position: int) -> int:
        gap = _BETWEEN_ITEMS.match(body, position)
        return gap.end() if gap else position

    bounds = list(accumulate(map(len, items), lambda at, size: next_item(at + size), initial=next_item(start)))
    first_open = max(len(items) - OPEN_ITEMS, 0)
    return memoryview(body)[: bounds[first_open]], memoryview(body)[bounds[-1] :]


def _without_open(parsed: Parsed, history_field: str, parsed_items: int) -> Parsed:
    settled = parsed.doc[history_field][: -min(parsed_items, OPEN_ITEMS)]
    return replace(parsed, doc=parsed.doc | {history_field: settled})
