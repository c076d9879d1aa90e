"""Where a thread stopped sending the prefix that the provider had cached.

Each answered call is compared with the one before it in its thread. If the provider reports nearly all of that one as
cached, nothing broke. Otherwise the first difference between the two requests is named as the cause. If there is none,
and the count of cached tokens fell sharply all the same, the provider itself missed.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal, NamedTuple

from proxy.base.wording import duration, some_of
from proxy.reports.analysis.text_diff import first_change, message_text
from proxy.reports.analysis.timeline import Step, Timeline, shared_length
from proxy.reports.analysis.timeline.contents import CATEGORIES
from shims.jsonio import dumps_text
from shims.model import Tool, ToolResult

_STILL_CACHED = 0.9  # providers cache whole blocks, so a hit is a little short of the previous request
_MISSED = 0.5

Cause = Literal["destination", "tools", "text", "history", "trim", "provider"]


class _Change(NamedTuple):
    cause: Cause
    what: str
    intact: int = 0  # the estimated tokens ahead of it


@dataclass
class CacheBreak:
    before: Step
    step: Step
    cause: Cause
    what: str
    tokens: int  # of the previous request, that had to be read again


def cache_breaks(timeline: Timeline) -> list[CacheBreak]:
    """Compaction breaks the prefix on purpose, and is left out."""
    pairs = [(before, step) for before, step in _answered_pairs(timeline) if not _compacted(timeline, before, step)]
    found = [broken for before, step in pairs if (broken := _break(before, step))]
    return sorted(found, key=lambda broken: broken.step.number)


def _answered_pairs(timeline: Timeline) -> Iterator[tuple[Step, Step]]:
    for thread in timeline.threads:
        answered = [step for step in thread.steps if step.answered and not step.is_damaged]
        yield from pairwise(answered)


def _compacted(timeline: Timeline, before: Step, step: Step) -> bool:
    return any(other.call.purpose == "compaction" for other in timeline.steps[before.number : step.number - 1])


def _break(before: Step, step: Step) -> CacheBreak | None:
    cached = step.call.cached_tokens
    whole = round(sum(before.estimates.values()) * before.scale)
    if cached and cached >= _STILL_CACHED * whole:
        return None
    if change := _first_difference(before, step):
        read_again = max(whole - round(change.intact * before.scale), 0)
        return CacheBreak(before, step, change.cause, change.what, read_again)
    was_cached = before.call.cached_tokens or 0
    if cached is not None and cached < _MISSED * was_cached and step.length >= before.length:
        pause = duration(max(step.call.started_at - before.ended_at, 0))
        what = f"the request only grew, but the provider missed after {pause}"
        return CacheBreak(before, step, "provider", what, was_cached - cached)
    return None


def _first_difference(before: Step, step: Step) -> _Change | None:
    """Providers cache tools, then system text, then messages."""
    if before.call.model != step.call.model:
        return _Change("destination", f"the model changed from {before.call.model} to {step.call.model}")
    if before.call.upstream != step.call.upstream and before.call.source == step.call.source:
        return _Change("destination", f"the upstream changed from {before.call.upstream} to {step.call.upstream}")
    old, new = before.preamble, step.preamble
    if old is not new:
        if change := _tool_change(*([tool for tool in each.tools if not tool.deferred] for each in (old, new))):
            return _Change("tools", change)
        if (old_text := "\n".join(old.system)) != (new_text := "\n".join(new.system)):
            how = first_change(old_text, new_text)
            return _Change("text", f"in the system prompt, {how}", sum(old.tool_sizes.values()))
    shared = shared_length(before, step)
    if shared == min(before.length, step.length):
        if step.call.trimmed > before.call.trimmed:
            return _Change("trim", "old tool results were trimmed to fit the window", old.sizes.total())
        return None
    was, now = before.transcript.turns[shared].message, step.transcript.turns[shared].message
    kind = "tool result" if any(isinstance(part, ToolResult) for part in was.parts) else was.role
    texts = message_text(was), message_text(now)
    how = first_change(*texts) if texts[0] != texts[1] else first_change(dumps_text(was), dumps_text(now))
    intact = old.sizes.total() + sum(before.transcript.size(name, shared) for name in CATEGORIES)
    cause: Cause = "history" if kind in ("tool result", "assistant") else "text"
    return _Change(cause, f"in message {shared + 1} ({kind}), {how}", intact)


def _tool_change(before: list[Tool], after: list[Tool]) -> str | None:
    if before == after:
        return None
    old, new = {tool.name: tool for tool in before}, {tool.name: tool for tool in after}
    changes = {
        "gained": [name for name in new if name not in old],
        "lost": [name for name in old if name not in new],
        "changed in": [name for name in new if name in old and old[name] != new[name]],
    }
    listed = "; ".join(f"the tool list {verb} {some_of(names, 3)}" for verb, names in changes.items() if names)
    return listed or "the tools came in another order"
