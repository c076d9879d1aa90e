"""Parse only what is new in a request.

    {"system": ..., "messages": [ settled, settled, | open, open, new, new | ], "tools": ...}
    <------------------- head ---------------------> <------ parsed ------> <---- tail ---->

If a body has the head and the tail of an earlier one, byte for byte, only what lies between them is parsed.
"""

import re
from collections import deque
from dataclasses import dataclass
from functools import cache
from itertools import accumulate
from typing import Any, NamedTuple

import msgspec

from shims.dialect import Route
from shims.jsonio import Malformed, loads_bounded
from shims.model import Json
from shims.resume.checkpoints import OPEN_ITEMS, Checkpoints

_LEAST_BYTES = 16_000  # a smaller body is parsed sooner than it is looked up
_MOST_BOOKMARKS = 64
_MOST_WEIGHT = 24_000_000
_VALUE_WEIGHT = 30  # a parsed value takes room beyond its text
_BETWEEN_ITEMS = re.compile(rb"[\s,]*")
_PROBE_BYTES = 64


class Parsed(NamedTuple):
    doc: Any
    checkpoints: Checkpoints  # of requests that differ only in their open items


@dataclass(frozen=True, slots=True)
class _Bookmark:
    route: Route
    head: memoryview
    tail: memoryview
    doc: Json  # with the settled items alone
    checkpoints: Checkpoints
    size: int  # of the body
    values: int  # about how many

    @property
    def weight(self) -> int:
        return self.size + _VALUE_WEIGHT * self.values

    def fits(self, body: bytes, route: Route) -> bool:
        probe = self.head[-_PROBE_BYTES:]  # conversations often begin alike, and so are told apart from the end
        return (
            body.startswith(probe, len(self.head) - len(probe))
            and route == self.route
            and body.endswith(self.tail, len(self.head))
            and body.startswith(self.head)
        )


class Bookmarks:
    """One for each recent conversation. What they hold is shared between requests, so nobody may change a `doc`."""

    def __init__(self) -> None:
        self._recent: deque[_Bookmark] = deque(maxlen=_MOST_BOOKMARKS)

    def parse(self, body: bytes, route: Route, history_field: str) -> Parsed:
        if len(body) < _LEAST_BYTES:
            return Parsed(loads_bounded(body), Checkpoints())
        return self._resumed(body, route, history_field) or self._from_scratch(body, route, history_field)

    def _resumed(self, body: bytes, route: Route, history_field: str) -> Parsed | None:
        index = next((n for n, bookmark in enumerate(self._recent) if bookmark.fits(body, route)), None)
        if index is None:
            return None
        bookmark = self._recent[index]
        del self._recent[index]
        start = len(bookmark.head)
        between = b"[%b]" % body[start : len(body) - len(bookmark.tail)]
        try:
            raw_items = msgspec.json.decode(between, type=list[msgspec.Raw])
            [items] = loads_bounded(b"[%b]" % between)  # as deep as they lie in the body
        except (msgspec.DecodeError, Malformed, RecursionError):
            return None
        if not items:  # the head ends with a comma
            return None
        doc = bookmark.doc | {history_field: bookmark.doc[history_field] + items}
        head, tail = _head_and_tail(body, start, raw_items)
        values = bookmark.values + body.count(b",", start, len(head))
        settled = _without_open(doc, history_field, len(items))
        self._keep(_Bookmark(route, head, tail, settled, bookmark.checkpoints, len(body), values))
        return Parsed(doc, bookmark.checkpoints)

    def _from_scratch(self, body: bytes, route: Route, history_field: str) -> Parsed:
        parsed = Parsed(loads_bounded(body), Checkpoints())
        history = parsed.doc.get(history_field) if isinstance(parsed.doc, dict) else None
        if not isinstance(history, list) or len(history) <= OPEN_ITEMS or len(body) > _MOST_WEIGHT:
            return parsed
        try:
            raw_items = _history_finder(history_field).decode(body).history
        except msgspec.DecodeError:  # it is stricter than our parser
            return parsed
        first = bytes(raw_items[0])
        start = body.find(first)
        if body.find(first, start + 1) < 0:  # else it is not certain where the history begins
            head, tail = _head_and_tail(body, start, raw_items)
            settled = _without_open(parsed.doc, history_field, len(history))
            self._keep(_Bookmark(route, head, tail, settled, parsed.checkpoints, len(body), body.count(b",")))
        return parsed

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


def _without_open(doc: Json, history_field: str, parsed_items: int) -> Json:
    return doc | {history_field: doc[history_field][: -min(parsed_items, OPEN_ITEMS)]}
