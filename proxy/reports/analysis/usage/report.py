"""Sums over sessions, by day, agent, model or whatever else is asked for."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from datetime import date, timedelta
from functools import cache
from itertools import groupby
from typing import Any, get_args

from proxy.base.days import day_of
from proxy.base.errors import NotFound
from proxy.base.pricing import check_priced
from proxy.base.records import Session
from proxy.base.settings import Settings
from proxy.base.wording import some_of
from proxy.reports.analysis.session.cost import Caveat, Cost
from proxy.reports.analysis.session.origin import folders
from proxy.reports.analysis.session.summary import known_sum
from proxy.reports.analysis.usage.ledger import TOKEN_KINDS, Entry, SlotFilter, ledgers
from proxy.store.archive import Archive
from proxy.store.selection import Selection, known_values
from proxy.store.spending import SPENDING_SOURCES

DEFAULT_DAYS = 7
FIRST_DAY_OF: dict[str, Callable[[date], date]] = {
    "day": lambda day: day,
    "week": lambda day: day - timedelta(day.weekday()),
    "month": lambda day: day.replace(day=1),
}
GROUPINGS = (*FIRST_DAY_OF, "agent", "model", "folder", "session", "purpose", "variant")
TAG_PREFIX = "tag:"  # for a tag whose name is that of a grouping or a figure

_CAVEATS: tuple[Caveat, ...] = get_args(Caveat)

_Spent = tuple[Session, Entry]
_Key = tuple[str | None, ...]


@dataclass
class Totals:
    """docs/reference/usage.md defines each field."""

    sessions: int
    model_calls: int
    input_tokens: int | None
    cached_tokens: int | None
    cache_write_tokens: int | None
    output_tokens: int | None
    reasoning_tokens: int | None
    total_tokens: int | None
    cost: float | None
    billed_cost: float | None
    pricing: Cost
    unpriced_models: list[str]
    incomplete_calls: int


FIGURES = [figure.name for figure in fields(Totals)]


@dataclass
class Row:
    by: dict[str, str | None]
    totals: Totals

    @property
    def document(self) -> dict[str, Any]:
        return self.by | vars(self.totals)


class UsageReport:
    """The calls that a selection takes, which can then be grouped in several ways."""

    def __init__(self, archive: Archive, selection: Selection, settings: Settings, price_as: str | None = None) -> None:
        check_priced(price_as, settings)
        self.archive, self.selection, self.settings, self.priced_as = archive, selection, settings, price_as
        sessions, wanted = selection.sessions(archive), SlotFilter(selection)
        entries = ledgers(archive, sessions, settings, price_as)
        taken = [(session, entry) for session in sessions for entry in entries[session.id] if wanted.takes(entry.slot)]
        self._spent = [(session, entry) for session, entry in taken if entry.source in SPENDING_SOURCES]
        self.sessions = list({session.id: session for session, _ in self._spent}.values())
        self.replayed_calls = sum(entry.calls for _, entry in taken if entry.source == "replay")
        self.offline_calls = sum(entry.calls for _, entry in taken if entry.source == "offline")
        self.total = _totals(self._spent)
        self.subscription_dollars = sum(entry.dollars for _, entry in self._spent if "subscription" in entry.caveats)

    def rows(self, by: Sequence[str]) -> list[Row]:
        """Periods come in order of time, and anything else by what it spent, the most first."""
        readers = {heading(name): self._reader(name) for name in by}
        groups: defaultdict[_Key, list[_Spent]] = defaultdict(list)
        for spent in self._spent:
            groups[tuple([read(*spent) for read in readers.values()])].append(spent)
        rows = [Row(dict(zip(readers, key, strict=True)), _totals(alike)) for key, alike in groups.items()]
        return _ordered(rows, list(readers))

    def _reader(self, name: str) -> Callable[[Session, Entry], str | None]:
        if name in FIRST_DAY_OF:
            period_at = cache(lambda at: period_of(day_of(at), name))
            return lambda _, entry: period_at(entry.slot.at)
        match name:
            case "agent":
                return lambda _, entry: entry.slot.agent
            case "model":
                return lambda _, entry: entry.slot.model
            case "purpose":
                return lambda _, entry: entry.purpose
            case "session":
                return lambda session, _: session.name
            case "variant":  # a study tags its runs, the baseline too, and `run --variant` does not
                return lambda session, _: session.tags.get(name) or (session.variant.name if session.variant else None)
            case "folder":
                worked_in = folders(self.archive, self.sessions, self.settings)
                return lambda session, _: worked_in.get(session.id)
        tag = name.removeprefix(TAG_PREFIX)
        # The whole store is asked, so that a daily command does not fail on a day when no session has the tag.
        if self.sessions and not Selection(tags=[tag]).sessions(self.archive, limit=1):
            known = some_of(groupings_with(known_values(self.archive)["tag"]), 20)
            raise NotFound(f"no session has a tag '{tag}'; they can be grouped by {known}")
        return lambda session, _: session.tags.get(tag)


def groupings_with(pairs: list[str]) -> list[str]:
    """All that sessions with these tags, each KEY=VALUE, can be grouped by."""
    tags = sorted({pair.partition("=")[0] for pair in pairs})
    return [*GROUPINGS, *(TAG_PREFIX + tag if tag in GROUPINGS else tag for tag in tags)]


def recent_unless_asked(selection: Selection, by: Sequence[str]) -> Selection:
    """The last days, if there is neither a filter nor a grouping."""
    if by or selection != Selection():
        return selection
    return replace(selection, since=date.today() - timedelta(DEFAULT_DAYS - 1))


def heading(name: str) -> str:
    """A grouping's key in a row."""
    return TAG_PREFIX + name if name in FIGURES else name


def period_of(day: date, period: str) -> str:
    """A month as 2026-03, and a week as the date of its Monday."""
    first = FIRST_DAY_OF[period](day).isoformat()
    return first[:7] if period == "month" else first


def days_of(period: str, value: str) -> tuple[date, date]:
    """The first and the last."""
    if period == "month":
        first = date.fromisoformat(f"{value}-01")
        return first, (first + timedelta(31)).replace(day=1) - timedelta(1)
    first = date.fromisoformat(value)
    return first, first + timedelta(6 if period == "week" else 0)


def _totals(spent: list[_Spent]) -> Totals:
    entries = [entry for _, entry in spent]
    columns = list(zip(*(entry.tokens for entry in entries), strict=True)) or [()] * len(TOKEN_KINDS)
    tokens = dict(zip(TOKEN_KINDS, map(known_sum, columns), strict=True))
    bills = [entry.billed for entry in entries if entry.billed is not None]
    cost = _cost(entries)
    return Totals(
        sessions=len({session.id for session, _ in spent}),
        model_calls=sum(entry.calls for entry in entries),
        **tokens,
        total_tokens=known_sum([tokens["input_tokens"], tokens["output_tokens"]]),
        cost=cost.without_estimate,
        billed_cost=round(sum(bills), 10) if bills else None,
        pricing=cost,
        unpriced_models=sorted({entry.slot.model or "unnamed" for entry in entries if _lacks_price(entry)}),
        incomplete_calls=sum(entry.incomplete_calls for entry in entries),
    )


def _lacks_price(entry: Entry) -> bool:
    return bool(entry.unpriced_calls or entry.relatives)


def _cost(entries: list[Entry]) -> Cost:
    dollars = round(sum(entry.dollars for entry in entries), 10)
    caveats = {caveat for entry in entries for caveat in entry.caveats}
    if any(entry.unpriced_calls for entry in entries):
        caveats.add("unpriced")
    if any(entry.incomplete_calls > entry.unpriced_calls for entry in entries):
        caveats.add("incomplete")
    if not dollars and caveats & {"unpriced", "incomplete"} and not caveats & {"local", "billed"}:
        return Cost()  # no part of it is known
    relatives = sorted({relative for entry in entries for relative in entry.relatives})
    return Cost(dollars, [caveat for caveat in _CAVEATS if caveat in caveats], relatives)


def _ordered(rows: list[Row], by: list[str]) -> list[Row]:
    if not by or len(rows) < 2:
        return rows
    name, *rest = by
    rows = sorted(rows, key=lambda row: (row.by[name] is None, row.by[name] or ""))
    groups = [list(alike) for _, alike in groupby(rows, lambda row: row.by[name])]
    if name not in FIRST_DAY_OF:
        groups.sort(key=_weight, reverse=True)
    return [row for group in groups for row in _ordered(group, rest)]


def _weight(rows: list[Row]) -> tuple[float, int]:
    return sum(row.totals.pricing.dollars or 0 for row in rows), sum(row.totals.total_tokens or 0 for row in rows)
