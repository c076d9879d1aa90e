"""Geometry for the usage page's charts: a column for each period, in parts by model."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, timedelta

from proxy.reports.analysis.usage.report import Row, Totals, days_of, period_of
from proxy.web.charts import HEIGHT, WIDTH, round_step

TONES = ("system", "tools", "results", "replies", "user")  # classes of viewer.css that set a colour
OTHER_TONE = "side"

_WIDEST_COLUMN = 100
_LABEL_WIDTH = 44
_MOST_COLUMNS = 400


@dataclass
class Column:
    period: str
    label: str  # empty where labels would overlap
    left: float
    width: float
    value: float
    parts: list[tuple[str, float, float]]  # each with its tone, top and height


@dataclass
class UsageChart:
    columns: list[Column]
    ticks: list[tuple[float, float]]  # each with its place and value


def fitting_period(first: date, last: date) -> str:
    days = (last - first).days
    if days <= 62:
        return "day"
    return "week" if days <= 366 else "month"


def periods_between(first: date, last: date, period: str) -> list[str]:
    """Periods with no calls are included, so that the axis is one of time."""
    found: list[str] = []
    while last >= first and len(found) < _MOST_COLUMNS:
        found.append(period_of(last, period))
        last = days_of(period, found[-1])[0] - timedelta(1)
    return found[::-1]


def usage_chart(
    rows: list[Row], periods: list[str], tones: dict[str | None, str], value_of: Callable[[Totals], float | None]
) -> UsageChart | None:
    """`rows` are by period and model."""
    stacks = {period: dict.fromkeys((*TONES, OTHER_TONE), 0.0) for period in periods}
    for row in rows:
        period, model = row.by.values()
        if period in stacks:
            stacks[period][tones.get(model, OTHER_TONE)] += value_of(row.totals) or 0
    peak = max(sum(stack.values()) for stack in stacks.values())
    if not peak:
        return None
    step = round_step(peak / 4 * 1e6) / 1e6  # so that a step can be less than a dollar
    steps = int(-(-peak // step))
    scale = HEIGHT / (steps * step)
    pitch = min(WIDTH / len(periods), _WIDEST_COLUMN)
    labelled = int(-(-_LABEL_WIDTH // pitch))

    columns = []
    for position, (period, stack) in enumerate(stacks.items()):
        parts, below = [], 0.0
        for tone, value in stack.items():
            below += value
            if value:
                parts.append((tone, round(HEIGHT - below * scale, 2), round(value * scale, 2)))
        label = "" if position % labelled else _label(period)
        columns.append(Column(period, label, round(position * pitch, 2), round(pitch, 2), below, parts))
    return UsageChart(columns, [(round(HEIGHT - n * step * scale, 1), n * step) for n in range(steps + 1)])


def _label(period: str) -> str:
    """A month with its year, and a day without."""
    return period[5:] if period.count("-") == 2 else period
