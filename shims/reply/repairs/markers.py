"""Spot the start of a written tool call, in text that is whole or that arrives in pieces."""

import re
from collections.abc import Collection
from enum import Enum, auto

from shims.reply.repairs.placement import Placement
from shims.reply.repairs.text_forms import BARE_JSON, FORMS

_MARKERS = sorted({marker for form in FORMS.values() for marker in form.markers}, key=len, reverse=True)
_MARKER = re.compile("|".join(map(re.escape, _MARKERS)))
_FIRST_CHARACTER = re.compile(f"[{re.escape(''.join({marker[0] for marker in _MARKERS}))}]")
_HALF_MARKERS = frozenset(marker[:size] for marker in _MARKERS for size in range(1, len(marker)))
_LONGEST = len(_MARKERS[0])
_AFTER_A_MARKER = ("{", "[", "<", "function")  # or a tool's name. Anything else is prose about the marker
_MAX_GAP = 64  # of white space, inside an opening
_MAX_NAME = 200


class _Verdict(Enum):
    NO = auto()
    TOO_SOON = auto()
    YES = auto()


class MarkerWatch:
    """Lets text through up to the first call that is in its place, holding back only what may be the start of one."""

    def __init__(self, tools: Collection[str], *, whole_reply: bool) -> None:
        """With `whole_reply`, a bare JSON object at the very start may be a call too."""
        self.has_found = False
        self._tools = tools
        self._may_be_bare = whole_reply
        self._placement = Placement()
        self._held = ""

    def lets_pass(self, piece: str) -> bool:
        """A short cut for text that has nothing like a marker. If this is false, the piece has yet to be fed."""
        if self._held or self._may_be_bare or _FIRST_CHARACTER.search(piece):
            return False
        self._placement.feed(piece)
        return True

    def feed(self, piece: str) -> str:
        """The text that is now known to come before any call."""
        text = self._held + piece
        start, verdict = 0, _opens_bare(text) if self._may_be_bare else _Verdict.NO
        if verdict is _Verdict.NO:
            self._may_be_bare = False
            start, verdict = self._first_opening(text, 0)
        self.has_found = verdict is _Verdict.YES
        self._held = text[start:]
        return text[:start]

    def flush(self) -> str:
        """Give up what is held."""
        held, self._held = self._held, ""
        self._placement.feed(held)
        self._may_be_bare = self._may_be_bare and not held.strip()
        return held

    def next_call(self, text: str, position: int) -> int | None:
        """Where the next call begins after one that is not taken, in text that is whole."""
        self._placement.skip_call()
        start, verdict = self._first_opening(text, position)
        return start if verdict is _Verdict.YES else None

    def _first_opening(self, text: str, position: int) -> tuple[int, _Verdict]:
        """Where a call begins or may yet begin. The text before that is done with."""
        for marker in _MARKER.finditer(text, position):
            verdict = self._is_followed_by_a_call(text, marker.end())
            if verdict is _Verdict.NO:
                continue
            self._placement.feed(text[position : marker.start()])
            position = marker.start()
            if verdict is _Verdict.TOO_SOON or self._placement.allows_call():
                return position, verdict
        start = _start_of_half_a_marker(text, position)
        self._placement.feed(text[position:start])
        return start, _Verdict.TOO_SOON

    def _is_followed_by_a_call(self, text: str, position: int) -> _Verdict:
        gap = text[position : position + _MAX_GAP]
        position += len(gap) - len(gap.lstrip())
        following = text[position : position + _MAX_NAME].lower()
        return _begins_with(following, [*_AFTER_A_MARKER, *map(str.lower, self._tools)])


def any_call_in(text: str) -> bool:
    """Whether a call of any tool begins anywhere, in its place or not."""
    starts = (marker.start() for marker in _MARKER.finditer(text))
    return any(re.compile(form.head).match(text, start) for start in starts for form in FORMS.values())


def _start_of_half_a_marker(text: str, position: int) -> int:
    """The length of the text, if it does not end in one."""
    for first in _FIRST_CHARACTER.finditer(text, max(position, len(text) - _LONGEST)):
        if text[first.start() :] in _HALF_MARKERS:
            return first.start()
    return len(text)


def _opens_bare(text: str) -> _Verdict:
    opening = text[:_MAX_GAP]
    verdict = _begins_with("".join(opening.split()), BARE_JSON.markers)
    return _Verdict.NO if verdict is _Verdict.TOO_SOON and len(opening) == _MAX_GAP else verdict


def _begins_with(text: str, openings: Collection[str]) -> _Verdict:
    if text.startswith(tuple(openings)):
        return _Verdict.YES
    return _Verdict.TOO_SOON if any(opening.startswith(text) for opening in openings) else _Verdict.NO
