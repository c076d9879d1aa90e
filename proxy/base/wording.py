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
    if ms < 1000:
        return f"{ms:.0f} ms"
    if ms < 120_000:
        return f"{ms / 1000:.1f} s"
    if ms < 7_200_000:
        return f"{ms / 60_000:.0f} min"
    return f"{ms / 3_600_000:.1f} h"


def dollars(cost: float | None) -> str:
    if cost is None:
        return UNKNOWN
    if cost >= 1 or cost == 0:
        return f"${cost:,.2f}"
    return f"${cost:.4f}" if cost >= 0.0001 else "<$0.0001"


def local_time(moment: datetime) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M %Z}"


def percent(share: float | None) -> str:
    if share is None:
        return UNKNOWN
    return "<1%" if 0 < share < 0.005 else f"{share:.0%}"


def p_value(chance: float) -> str:
    return "p < 0.001" if chance < 0.001 else f"p = {chance:.2g}"


def size(count: float | None) -> str:
    if count is None:
        return UNKNOWN
    if count < 1e3:
        return f"{count:.0f} B"
    return f"{count / 1e3:.1f} kB" if count < 1e6 else f"{count / 1e6:,.1f} MB"


def exact(value: float | None) -> str:
    """A setting such as a seed, with every digit."""
    return UNKNOWN if value is None else str(value).removesuffix(".0")


def sentence(text: str) -> str:
    """The text with a capital first letter. A name such as num_ctx or shimtap keeps its spelling."""
    first = text.partition(" ")[0].rstrip(",;:")
    is_word = first.isalpha() and first.islower() and first != "shimtap"
    return text[0].upper() + text[1:] if is_word else text


def some_of(names: Sequence[object], limit: int = 5) -> str:
    rest = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(map(str, names[:limit])) + rest


def listed(items: Sequence[str]) -> str:
    *rest, last = items
    return f"{', '.join(rest)} and {last}" if rest else last


def agent_name(agent: str | None, version: str | None) -> str:
    return " ".join(filter(None, [agent, version]))


def purpose_name(purpose: str) -> str:
    longer = {"main": "main turn", "classifier": "routing classifier", "next_speaker": "next-speaker check"}
    return longer.get(purpose, purpose.replace("_", " "))
