"""What one session spent, summed as far as every way of grouping and filtering allows.

Calls are summed by the quarter of an hour. Every time zone's midnight is the start of one, so a kept ledger holds for a
reader in any zone.
"""

from collections import defaultdict
from typing import NamedTuple

from msgspec import Struct

from proxy.base.days import end_ms, start_ms
from proxy.base.pricing import call_cost, is_billed
from proxy.base.records import Call, Session
from proxy.base.settings import Settings
from proxy.reports.analysis.kept import kept
from proxy.reports.analysis.session.cost import Caveat, is_undercounted, with_caveats
from proxy.reports.analysis.session.summary import agent_of, known_sum
from proxy.store.archive import Archive
from proxy.store.selection import Selection

TOKEN_KINDS = ("input_tokens", "cached_tokens", "cache_write_tokens", "output_tokens", "reasoning_tokens")

_QUARTER_MS = 15 * 60 * 1000


class Slot(NamedTuple):
    """All that a selection asks of a call."""

    at: int
    agent: str | None
    model: str | None

    @classmethod
    def of(cls, call: Call, session: Session) -> "Slot":
        return cls(call.started_at // _QUARTER_MS * _QUARTER_MS, call.agent or agent_of(session), call.model)


class SlotFilter:
    """A selection chooses whole sessions. This chooses among their calls."""

    def __init__(self, selection: Selection) -> None:
        self._start = start_ms(selection.since) if selection.since else float("-inf")
        self._end = end_ms(selection.until) if selection.until else float("inf")
        self._agents, self._models = selection.agents, selection.models

    def takes(self, slot: Slot) -> bool:
        if self._agents and slot.agent not in self._agents:
            return False
        if self._models and slot.model not in self._models:
            return False
        return self._start <= slot.at < self._end


class Entry(Struct, array_like=True, gc=False):
    """The model calls of one slot that share a purpose, a source and a kind of login."""

    slot: Slot
    purpose: str
    source: str
    calls: int
    incomplete_calls: int
    unpriced_calls: int  # with no price, or with no usage to price
    tokens: tuple[int | None, ...]  # of each of `TOKEN_KINDS`
    dollars: float  # for the other calls, estimates included
    billed: float | None  # the part of that which the provider gave
    caveats: tuple[Caveat, ...]
    relatives: tuple[str, ...]


def ledgers(
    archive: Archive, sessions: list[Session], settings: Settings, price_as: str | None
) -> dict[str, list[Entry]]:
    """Each session's entries, by session id."""

    def derive(session: Session) -> list[Entry]:
        alike: defaultdict[tuple[Slot, str, str, str | None], list[Call]] = defaultdict(list)
        for call in archive.calls(session):
            if call.kind == "generate":
                alike[Slot.of(call, session), call.purpose, call.source, call.login].append(call)
        return [_entry(slot, calls, settings, price_as) for (slot, *_), calls in alike.items()]

    return kept(archive, sessions, settings, f"ledger {price_as or ''}", list[Entry], derive)


def _entry(slot: Slot, calls: list[Call], settings: Settings, price_as: str | None) -> Entry:
    costs = [call_cost(call, settings, price_as, estimate=True) for call in calls]
    dollars = sum(filter(None, costs))
    bills = [call.billed_cost or 0 for call in calls if is_billed(call, price_as)]
    cost = with_caveats(dollars, calls, settings, price_as)
    return Entry(
        slot=slot,
        purpose=calls[0].purpose,
        source=calls[0].source,
        calls=len(calls),
        incomplete_calls=sum(call.source == "live" and is_undercounted(call) for call in calls),
        unpriced_calls=costs.count(None),
        tokens=tuple(known_sum(getattr(call, kind) for call in calls) for kind in TOKEN_KINDS),
        dollars=dollars,
        billed=sum(bills) if bills else None,
        caveats=tuple(cost.caveats),
        relatives=tuple(cost.relatives),
    )
