"""Figures as people read them, the same in a terminal and on a page. What is unknown is a dash, never a zero."""

from collections.abc import Sequence
from datetime import datetime

UNKNOWN = "-"


def number(value: float | None) -> str:
    return UNKNOWN if value is None else f"{value:,.0f}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def duration(ms: float | None) -> str:
    if ms is None:
        return UNKNOWN
    if ms < 120_000:
        return f"{ms:.0f} ms" if ms < 1000 else f"{ms / 1000:.1f} s"
    return f"{ms / 60_000:.0f} min" if ms < 7_200_000 else f"{ms / 3_600_000:.1f} h"


def dollars(cost: float | None) -> str:
    if cost is None:
        return UNKNOWN
    return f"${cost:,.2f}" if cost >= 1 or cost == 0 else f"${cost:.4f}" if cost >= 0.0001 else "<$0.0001"


def local_time(moment: datetime) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M}"


def percent(share: float | None) -> str:
    return UNKNOWN if share is None else "<1%" if 0 < share < 0.005 else f"{share:.0%}"


def size(count: float | None) -> str:
    if count is None:
        return UNKNOWN
    return f"{count:.0f} B" if count < 1e3 else f"{count / 1e3:.1f} kB" if count < 1e6 else f"{count / 1e6:,.1f} MB"


def some_of(names: Sequence[object], limit: int = 5) -> str:
    rest = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(map(str, names[:limit])) + rest


def agent_name(agent: str | None, version: str | None) -> str:
    return " ".join(filter(None, [agent, version]))


def purpose_name(purpose: str) -> str:
    longer = {"main": "main turn", "classifier": "routing classifier", "next_speaker": "next-speaker check"}
    return longer.get(purpose, purpose.replace("_", " "))
