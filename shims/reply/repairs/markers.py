"""Spot the start of a written tool call in text that arrives in pieces."""

import re
from collections.abc import Collection
from enum import Enum, auto

from shims.reply.repairs.quoting import Quoting
from shims.reply.repairs.text_forms import BARE_JSON, FORMS

_MARKERS = sorted({marker for form in FORMS.values() for marker in form.markers}, key=len, reverse=True)
_FIRST_CHARACTER = re.compile("|".join({re.escape(marker[0]) for marker in _MARKERS}))
_LONGEST = len(_MARKERS[0])
_AFTER_A_MARKER = ("{", "[", "<", "function")  # or a tool's name. Anything else is prose about the marker
_MAX_GAP = 64  # of white space, inside an opening


class _Verdict(Enum):
    NO = auto()
    TOO_SOON = auto()
    YES = auto()


class MarkerWatch:
    """Lets text through up to the first call that is not quoted, holding back only what may be the start of one."""

    def __init__(self, tools: Collection[str], *, whole_reply: bool) -> None:
        """With `whole_reply`, a bare JSON object at the very start may be a call too."""
        self.has_found = False
        self._followers = (*_AFTER_A_MARKER, *(name.lower() for name in tools))
        self._may_be_bare = whole_reply
        self._quoting = Quoting()
        self._held = ""

    @staticmethod
    def any_call_in(text: str) -> bool:
        """Whether a call of any tool begins anywhere, quoted or not."""
        starts = (match.start() for match in _FIRST_CHARACTER.finditer(text))
        at_markers = [start for start in starts if text.startswith(tuple(_MARKERS), start)]
        return any(re.compile(form.head).match(text, start) for start in at_markers for form in FORMS.values())

    def feed(self, piece: str) -> str:
        """The text that is now known to come before any call."""
        text = self._held + piece if self._held else piece
        if self._may_be_bare:
            if (verdict := _opens_bare(text)) is not _Verdict.NO:
                return self._hold_from(0, text, verdict)
            self._may_be_bare = False
        read = 0
        for match in _FIRST_CHARACTER.finditer(text):
            start = match.start()
            if (verdict := self._opens_at(text, start)) is not _Verdict.NO:
                self._quoting.feed(text[read:start])
                read = start
                if not self._is_quoted(verdict):
                    return self._hold_from(start, text, verdict)
        self._quoting.feed(text[read:])
        self._held = ""
        return text

    def flush(self) -> str:
        """Give up what is held."""
        held, self._held = self._held, ""
        self._quoting.feed(held)
        self._may_be_bare = self._may_be_bare and not held.strip()
        return held

    def _is_quoted(self, verdict: _Verdict) -> bool:
        return self._quoting.is_in_code_or_quote() or (verdict is _Verdict.YES and self._quoting.begins_quotation())

    def _hold_from(self, start: int, text: str, verdict: _Verdict) -> str:
        self.has_found = verdict is _Verdict.YES
        self._held = text[start:]
        return text[:start]

    def _opens_at(self, text: str, start: int) -> _Verdict:
        ahead = text[start : start + _LONGEST]
        marker = next((marker for marker in _MARKERS if ahead.startswith(marker)), None)
        if marker is None:
            return _begins_with(ahead, _MARKERS)
        after = start + len(marker)
        gap = text[after : after + _MAX_GAP]
        after += len(gap) - len(gap.lstrip())
        return _begins_with(text[after : after + 200].lower(), self._followers)


def _opens_bare(text: str) -> _Verdict:
    opening = text[:_MAX_GAP]
    verdict = _begins_with("".join(opening.split()), BARE_JSON.markers)
    return _Verdict.NO if verdict is _Verdict.TOO_SOON and len(opening) == _MAX_GAP else verdict


def _begins_with(text: str, openings: Collection[str]) -> _Verdict:
    if text.startswith(tuple(openings)):
        return _Verdict.YES
    return _Verdict.TOO_SOON if any(opening.startswith(text) for opening in openings) else _Verdict.NO
