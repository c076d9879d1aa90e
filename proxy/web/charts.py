"""Geometry for the SVG charts. templates/charts.html draws them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from proxy.reports.analysis.session.report import CallEntry
from proxy.reports.analysis.timeline.contents import CATEGORIES, Category
from proxy.reports.rendering.phrases import with_counts_together

WIDTH, HEIGHT = 400, 150  # of the context chart's plot
_WIDEST_COLUMN = 80
_LONGEST_IDLE_MS = 1000


@dataclass
class Segment:
    name: str
    start: float
    length: float


@dataclass
class ContextChart:
    areas: dict[Category, str]  # SVG paths
    cached: str
    columns: list[tuple[CallEntry, float, float]]  # each with its left edge and width
    ticks: list[tuple[float, str]]
    labelled: int  # every so many columns show their number


@dataclass
class Waterfall:
    rows: list[tuple[int, list[CallEntry], list[Segment]]]  # a call, or a run of token counts, with its depth
    span_ms: float
    idle_ms: float  # left out


def stacked(parts: Mapping[str, float], whole: float) -> list[Segment]:
    """The segments of a stacked bar, in hundredths of `whole`."""
    segments = []
    start = 0.0
    for name, value in parts.items():
        if value and whole:
            segments.append(Segment(name, round(start, 2), round(100 * value / whole, 2)))
            start += 100 * value / whole
    return segments


def context_chart(calls: list[CallEntry]) -> ContextChart | None:
    calls = [entry for entry in calls if any(entry.breakdown.values())]
    if not calls:
        return None
    peak = max(sum(entry.breakdown.values()) for entry in calls)
    step = round_step(peak / 4)
    top = step * math.ceil(peak / step)
    pitch = min(WIDTH / len(calls), _WIDEST_COLUMN)
    gap = pitch * 0.18 if pitch > 4 else 0

    def y(tokens: float) -> float:
        return round(HEIGHT * (1 - tokens / top), 1)

    areas: dict[Category, list[str]] = {name: [] for name in CATEGORIES}
    cached = []
    for position, entry in enumerate(calls):
        left = f"{position * pitch + gap / 2:.2f}"
        right = f"{(position + 1) * pitch - gap / 2:.2f}"
        below = 0
        for name, tokens in entry.breakdown.items():
            if tokens:
                areas[name].append(f"M{left} {y(below)}V{y(below + tokens)}H{right}V{y(below)}z")
            below += tokens
        if entry.cached_tokens:
            cached.append(f"M{left} {HEIGHT}V{y(min(entry.cached_tokens, below))}H{right}V{HEIGHT}z")
    return ContextChart(
        areas={name: "".join(paths) for name, paths in areas.items()},
        cached="".join(cached),
        columns=[(entry, round(position * pitch, 2), round(pitch, 2)) for position, entry in enumerate(calls)],
        ticks=[(y(tokens), short(tokens)) for tokens in range(0, top + 1, step)],
        labelled=round_step(30 / pitch),
    )


def waterfall(nested: list[tuple[int, CallEntry]]) -> Waterfall:
    """Time in which nothing ran, as while the user was away, is cut short so that the rest can be seen."""
    starts = {}
    idle = busy_until = 0.0
    for entry in sorted((entry for _, entry in nested), key=lambda entry: entry.start_ms):
        idle += max(entry.start_ms - busy_until - _LONGEST_IDLE_MS, 0)
        starts[entry.number] = entry.start_ms - idle
        busy_until = max(busy_until, entry.start_ms + (entry.total_ms or 0) + (entry.tool_ms or 0))
    span = max(busy_until - idle, 1)
    rows = []
    for depth, entries in with_counts_together(nested):
        segments = [segment for entry in entries for segment in _segments(entry, starts[entry.number], span)]
        rows.append((depth, entries, segments))
    return Waterfall(rows, span, idle)


def _segments(entry: CallEntry, start: float, span: float) -> list[Segment]:
    total = entry.total_ms or 0
    waiting = min(entry.ttft_ms or 0, total)
    parts = {"before": start, "wait": waiting, "reply": total - waiting, "tool": entry.tool_ms or 0}
    return [segment for segment in stacked(parts, span) if segment.name != "before"]


def round_step(at_least: float) -> int:
    magnitude: int = 10 ** max(math.floor(math.log10(at_least)), 0)
    return next(factor * magnitude for factor in (1, 2, 5, 10) if factor * magnitude >= at_least)


def short(tokens: float) -> str:
    if tokens >= 1e9:
        return f"{tokens / 1e9:g}B"
    if tokens >= 1e6:
        return f"{tokens / 1e6:g}M"
    return f"{tokens / 1e3:g}k" if tokens >= 1000 else f"{tokens:g}"
