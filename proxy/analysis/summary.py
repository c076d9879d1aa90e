"""A session in one row."""

import statistics
from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from operator import attrgetter
from typing import Any

from pydantic import BaseModel
from sqlalchemy import select

from proxy.records import Call, NamedBy, Session
from proxy.store import tables
from proxy.store.archive import Archive

_SESSIONS_PER_QUERY = 200
_TOKENS = ("input_tokens", "cached_tokens", "cache_write_tokens", "output_tokens", "reasoning_tokens")
_COUNTS = ("tool_calls", "plan_calls", "subagents")
# A list of sessions covers many thousands of calls, so it reads only these columns, and as plain rows.
_COLUMNS = ("kind", "session_id", "purpose", "model", "outcome", "source", "ttfb_ms", "total_ms", *_COUNTS, *_TOKENS)
_OF_RUN = ("command", "folder", "exit_code", "wall_ms", "peak_memory_bytes", "check_passed")

_row_of = attrgetter(*_COLUMNS)


class Summary(BaseModel):
    """Token totals sum the known values, and are null if there are none; `calls_without_usage` counts the rest."""

    session: str
    id: str
    named_by: NamedBy
    parent: str | None
    tags: dict[str, str]
    started_at: datetime
    agent: str | None
    agent_version: str | None
    models: list[str]  # those of main turns first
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
    cache_hit_rate: float | None
    ttfb_ms: float | None
    total_ms: float
    command: list[str] | None
    folder: str | None
    exit_code: int | None
    wall_ms: float | None
    peak_memory_bytes: int | None
    check_passed: bool | None

    @property
    def failed_calls(self) -> int:
        return self.model_calls - self.outcomes.get("ok", 0) - self.outcomes.get("pending", 0)


def summarize(session: Session, calls: list[Call]) -> Summary:
    return _summary(session, [_row_of(call) for call in calls])


def summaries(archive: Archive, sessions: list[Session]) -> list[Summary]:
    rows: dict[str, list[Sequence[Any]]] = {session.id: [] for session in sessions}
    ids, calls = list(rows), tables.calls.c
    for start in range(0, len(ids), _SESSIONS_PER_QUERY):
        wanted = calls.session_id.in_(ids[start : start + _SESSIONS_PER_QUERY])
        for row in archive.rows(select(*(calls[name] for name in _COLUMNS)).where(wanted)):
            rows[row[1]].append(row)
    found = [_summary(session, rows[session.id]) for session in sessions]
    # Only the whole call tells whether it is still pending or its process has died.
    return [
        summarize(session, archive.calls(session)) if "pending" in summary.outcomes else summary
        for session, summary in zip(sessions, found, strict=True)
    ]


def _known_sum(values: Iterable[int | None]) -> int | None:
    known = [value for value in values if value is not None]
    return sum(known) if known else None


def _summary(session: Session, rows: list[Sequence[Any]]) -> Summary:
    made = [row for row in rows if row[0] == "generate"]
    column: dict[str, Sequence[Any]] = dict.fromkeys(_COLUMNS, ())
    column.update(zip(_COLUMNS, zip(*made, strict=True), strict=False))
    tokens: dict[str, Any] = {name: _known_sum(column[name]) for name in _TOKENS}
    counts: dict[str, Any] = {name: sum(column[name]) for name in _COUNTS}
    waits = [wait for wait in column["ttfb_ms"] if wait is not None]
    served = Counter(zip(column["purpose"], column["model"], strict=True))
    by_rank = sorted(served.most_common(), key=lambda entry: entry[0][0] != "main")
    of_run: dict[str, Any] = {name: getattr(session.run, name, None) for name in _OF_RUN}
    cached, total = tokens["cached_tokens"], tokens["input_tokens"]
    return Summary(
        session=session.name,
        id=session.id,
        named_by=session.named_by,
        parent=session.parent,
        tags=session.tags,
        started_at=datetime.fromtimestamp(session.started_at / 1000, UTC),
        agent=session.agent,
        agent_version=session.agent_version,
        models=[model for model in dict.fromkeys(model for (_, model), _ in by_rank) if model],
        requests=len(rows),
        model_calls=len(made),
        outcomes=Counter(column["outcome"]),
        replayed_calls=column["source"].count("replay"),
        calls_without_usage=list(zip(column["input_tokens"], column["output_tokens"], strict=True)).count((None, None)),
        planned=counts["plan_calls"] + counts["subagents"] > 0,
        total_tokens=_known_sum([total, tokens["output_tokens"]]),
        cache_hit_rate=round(cached / total, 4) if total and cached is not None else None,
        ttfb_ms=round(statistics.median(waits), 1) if waits else None,
        total_ms=round(sum(filter(None, column["total_ms"])), 1),
        **counts,
        **tokens,
        **of_run,
    )
