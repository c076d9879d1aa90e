"""How a request's context differs from the recorded one.

Texts are compared location by location. Where two differ, both are masked: secrets, folders, and what the agent's
patterns and --mask say varies between runs. They have drifted if they still differ. Outside tool results, the order of
lines does not count.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from proxy.agents import quirks_of
from proxy.agents.volatile import Masker, folder_pattern
from proxy.base.diff import unified
from proxy.base.records import Drift
from proxy.replay.keys import REMEMBERED_TEXTS, MatchKeys, TextLocation
from proxy.store.recording.masking import as_if_exported

_SHORT_DIFF_LINES = 40
_SHORT_DIFF_WIDTH = 400


class TextPair(NamedTuple):
    """What stands in one place in the recording and now. None if nothing does."""

    place: TextLocation
    recorded: str | None
    present: str | None


@dataclass(frozen=True, slots=True)
class Difference:
    """Drift in one place of one call."""

    call: int  # of the recording
    place: TextLocation
    diff: list[str]

    @classmethod
    def of(cls, call: int, pair: TextPair) -> "Difference":
        lines = list(unified((pair.recorded or "").splitlines(), (pair.present or "").splitlines(), context=1))
        if not lines:
            return cls(call, pair.place, ["only line ends differ"])
        return cls(call, pair.place, ["--- recorded", "+++ now", *lines])

    @property
    def short_diff(self) -> str:
        lines = [line[:_SHORT_DIFF_WIDTH] for line in self.diff[:_SHORT_DIFF_LINES]]
        if left_out := len(self.diff) - len(lines):
            lines.append(f"... and {left_out} more lines")
        return "\n".join(lines)

    def for_record(self) -> Drift:
        return Drift(self.place.label, self.short_diff)


def unequal_texts(recorded: MatchKeys, present: MatchKeys) -> Iterator[TextPair]:
    for place in recorded.context | present.context:
        pair = TextPair(place, recorded.context.get(place), present.context.get(place))
        if pair.recorded != pair.present:
            yield pair


class DriftFinder:
    """Tells drift from what differs between any two runs."""

    def __init__(self, agent: str | None, masker: Masker, homes: frozenset[str]) -> None:
        self.masker = masker
        self._inline_list = quirks_of(agent).inline_list
        self._homes = [folder_pattern(home) for home in sorted(homes, key=len, reverse=True)]
        self.drift_in = lru_cache(REMEMBERED_TEXTS)(self._drift_in)

    def _drift_in(self, pair: TextPair) -> TextPair | None:
        """The texts with their masks on, if they still differ."""
        recorded = self._masked(pair.place, pair.recorded)
        present = self._masked(pair.place, pair.present)
        if recorded == present:
            return None
        # Agents list skills and rules in any order, which is no difference.
        if pair.place.kind != "results" and self._unordered(recorded) == self._unordered(present):
            return None
        return TextPair(pair.place, recorded, present)

    def _masked(self, place: TextLocation, text: str | None) -> str | None:
        if text is None:
            return None
        mask = self.masker.result if place.kind == "results" else self.masker.text
        masked = mask(as_if_exported(text))
        for home in self._homes:
            masked = home.sub("<home>", masked)
        return masked

    def _unordered(self, text: str | None) -> list[str]:
        """The text's lines, sorted and without commas at their ends, since in JSON those depend on the order too."""
        text = text or ""
        if self._inline_list:
            text = self._inline_list.sub(lambda items: ", ".join(sorted(items[0].split(", "))), text)
        return sorted(line.removesuffix(",") for line in text.splitlines())
