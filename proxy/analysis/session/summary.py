"""A session in one row."""

import statistics
from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

from pydantic import BaseModel

from proxy.records import Call, NamedBy, Run, Session
from proxy.store.archive import Archive
from proxy.store.overview import CallFigures, call_figures

_Calls = Sequence[Call | CallFigures]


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


def summaries(archive: Archive, sessions: list[Session]) -> list[Summary]:
    calls = call_figures(archive, sessions)
    return [summarize(session, calls[session.id]) for session in sessions]


def summarize(session: Session, calls: _Calls) -> Summary:
    made = [call for call in calls if call.kind == "generate"]
    input_tokens = _known_sum(call.input_tokens for call in made)
    cached_tokens = _known_sum(call.cached_tokens for call in made)
    output_tokens = _known_sum(call.output_tokens for call in made)
    plan_calls = sum(call.plan_calls for call in made)
    subagents = sum(call.subagents for call in made)
    run = session.run or Run(command=[], folder="")
    return Summary(
        session=session.name,
        id=session.id,
        named_by=session.named_by,
        parent=session.parent,
        tags=session.tags,
        started_at=datetime.fromtimestamp(session.started_at / 1000, UTC),
        agent=session.agent,
        agent_version=session.agent_version,
        models=_models(made),
        requests=len(calls),
        model_calls=len(made),
        outcomes=Counter(call.outcome for call in made),
        replayed_calls=sum(call.source == "replay" for call in made),
        calls_without_usage=sum(call.input_tokens is None and call.output_tokens is None for call in made),
        tool_calls=sum(call.tool_calls for call in made),
        plan_calls=plan_calls,
        subagents=subagents,
        planned=plan_calls + subagents > 0,
        input_tokens=input_tokens,
        cached_tokens=cached_tokens,
        cache_write_tokens=_known_sum(call.cache_write_tokens for call in made),
        output_tokens=output_tokens,
        reasoning_tokens=_known_sum(call.reasoning_tokens for call in made),
        total_tokens=_known_sum([input_tokens, output_tokens]),
        cache_hit_rate=_share(cached_tokens, input_tokens),
        ttfb_ms=_known_median(call.ttfb_ms for call in made),
        total_ms=round(sum(call.total_ms or 0 for call in made), 1),
        command=run.command or None,
        folder=run.folder or None,
        exit_code=run.exit_code,
        wall_ms=run.wall_ms,
        peak_memory_bytes=run.peak_memory_bytes,
        check_passed=run.check_passed,
    )


def _models(calls: _Calls) -> list[str]:
    """Those of main turns first, and the most used first."""
    uses = Counter((call.purpose != "main", call.model) for call in calls)
    ranked = sorted(uses, key=lambda key: (key[0], -uses[key]))
    return list(dict.fromkeys(model for _, model in ranked if model))


def _known_sum(values: Iterable[int | None]) -> int | None:
    known = [value for value in values if value is not None]
    return sum(known) if known else None


def _known_median(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return round(statistics.median(known), 1) if known else None


def _share(part: int | None, whole: int | None) -> float | None:
    if part is None or not whole:
        return None
    return round(part / whole, 4)
