"""A session in one row."""

import statistics
from collections import Counter
from datetime import UTC, datetime
from typing import Any

from pydantic import BaseModel

from proxy.store import tables
from proxy.store.archive import Archive
from proxy.store.records import Call, NamedBy, Session

_SESSIONS_PER_QUERY = 200


class Summary(BaseModel):
    """Token totals sum the known values, and are null if there are none; `calls_without_usage` counts the rest."""

    session: str
    named_by: NamedBy
    parent: str | None
    tags: dict[str, str]
    started_at: datetime
    agent: str | None
    agent_version: str | None
    models: list[str]
    requests: int
    model_calls: int
    outcomes: dict[str, int]
    replayed_calls: int
    calls_without_usage: int
    tool_calls: int
    plan_calls: int
    subagents: int
    planned: bool
    input_tokens: int | None
    cached_tokens: int | None
    cache_write_tokens: int | None
    output_tokens: int | None
    reasoning_tokens: int | None
    total_tokens: int | None
    ttfb_ms: float | None
    total_ms: float
    command: list[str] | None
    folder: str | None
    exit_code: int | None
    wall_ms: float | None
    peak_memory_bytes: int | None
    check_passed: bool | None


def _known_sum(values: list[int | None]) -> int | None:
    known = [value for value in values if value is not None]
    return sum(known) if known else None


def summarize(session: Session, calls: list[Call]) -> Summary:
    made = [call for call in calls if call.kind == "generate"]
    kinds = ("input_tokens", "cached_tokens", "cache_write_tokens", "output_tokens", "reasoning_tokens")
    tokens: dict[str, Any] = {kind: _known_sum([getattr(call, kind) for call in made]) for kind in kinds}
    plan_calls, subagents = sum(call.plan_calls for call in made), sum(call.subagents for call in made)
    waits = [call.ttfb_ms for call in made if call.ttfb_ms is not None]
    of_run = ("command", "folder", "exit_code", "wall_ms", "peak_memory_bytes", "check_passed")
    return Summary(
        session=session.name,
        named_by=session.named_by,
        parent=session.parent,
        tags=session.tags,
        started_at=datetime.fromtimestamp(session.started_at / 1000, UTC),
        agent=session.agent,
        agent_version=session.agent_version,
        models=[model for model, _ in Counter(call.model for call in made if call.model).most_common()],
        requests=len(calls),
        model_calls=len(made),
        outcomes=Counter(call.outcome for call in made),
        replayed_calls=sum(call.source == "replay" for call in made),
        calls_without_usage=sum(call.input_tokens is None and call.output_tokens is None for call in made),
        tool_calls=sum(call.tool_calls for call in made),
        plan_calls=plan_calls,
        subagents=subagents,
        planned=plan_calls + subagents > 0,
        total_tokens=_known_sum([tokens["input_tokens"], tokens["output_tokens"]]),
        ttfb_ms=round(statistics.median(waits), 1) if waits else None,
        total_ms=round(sum(call.total_ms or 0 for call in made), 1),
        **tokens,
        **{name: getattr(session.run, name, None) for name in of_run},
    )


def summaries(archive: Archive, sessions: list[Session]) -> list[Summary]:
    calls: dict[str, list[Call]] = {session.id: [] for session in sessions}
    ids = list(calls)
    for start in range(0, len(ids), _SESSIONS_PER_QUERY):
        for call in archive.find_calls(tables.calls.c.session_id.in_(ids[start : start + _SESSIONS_PER_QUERY])):
            calls[call.session_id].append(call)
    return [summarize(session, calls[session.id]) for session in sessions]
