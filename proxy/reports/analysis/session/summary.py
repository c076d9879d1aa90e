"""A session in one row."""

import statistics
from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from pathlib import PurePath

from pydantic import BaseModel

from proxy.agents import AGENTS
from proxy.base.records import Call, NamedBy, Run, Session
from proxy.base.settings import Settings
from proxy.reports.analysis.kept import kept
from proxy.reports.analysis.session.allowance import AllowanceUse, allowance, draws_on_allowance
from proxy.reports.analysis.session.cost import Cost, cost_of, is_undercounted
from proxy.reports.analysis.session.origin import SessionStart, origin_of, read_origin
from proxy.reports.analysis.timeline import Timeline
from proxy.store.archive import Archive
from proxy.store.selection import FAILED_OUTCOMES
from proxy.store.studies import SCORED, UNSCORED


class Summary(BaseModel):
    """A session in one row. docs/reference/analysis.md defines each field."""

    session: str
    id: str
    named_by: NamedBy
    parent: str | None
    tags: dict[str, str]
    variant: str | None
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
    cost: float | None
    pricing: Cost  # the cost or an estimate of it, with its caveats
    ttfb_ms: float | None
    total_ms: float
    command: list[str] | None
    folder: str | None
    exit_code: int | None
    wall_ms: float | None
    peak_memory_bytes: int | None
    check_passed: bool | None
    verdict: str | None  # of the study whose run it is
    timed_out: bool
    incomplete_calls: int
    repairs: int
    trims: int
    fallbacks: int
    login: str | None
    allowance: dict[str, AllowanceUse]
    first_prompt: str | None
    continues: str | None

    @property
    def failed_calls(self) -> int:
        return sum(self.outcomes.get(outcome, 0) for outcome in FAILED_OUTCOMES)

    @property
    def cancelled_calls(self) -> int:
        return self.outcomes.get("cancelled", 0)


def summaries(archive: Archive, sessions: list[Session], settings: Settings) -> list[Summary]:
    def derive(session: Session) -> Summary:
        calls = archive.calls(session)
        cost = cost_of(calls, settings)
        return summarize(session, calls, cost, read_origin(archive, session), _read_allowance(archive, calls))

    return list(kept(archive, sessions, settings, "summary", Summary, derive).values())


def summary_of(timeline: Timeline, cost: Cost) -> Summary:
    drawing = [(step.call, step.detail) for step in timeline.steps if draws_on_allowance(step.call)]
    calls = [step.call for step in timeline.steps]
    return summarize(timeline.session, calls, cost, origin_of(timeline), allowance(drawing))


def summarize(
    session: Session,
    calls: Sequence[Call],
    cost: Cost,
    origin: SessionStart | None = None,
    used: dict[str, AllowanceUse] | None = None,
) -> Summary:
    """Sum a session up from its calls' own fields. What has to be read from their bodies is handed in."""
    origin = origin or SessionStart()
    made = [call for call in calls if call.kind == "generate"]
    input_tokens = known_sum(call.input_tokens for call in made)
    cached_tokens = known_sum(call.cached_tokens for call in made)
    output_tokens = known_sum(call.output_tokens for call in made)
    plan_calls = sum(call.plan_calls for call in made)
    subagents = sum(call.subagents for call in made)
    run = session.run or Run(command=[], folder="")
    return Summary(
        session=session.name,
        id=session.id,
        named_by=session.named_by,
        parent=session.parent,
        tags=session.tags,
        variant=session.variant.name if session.variant else None,
        started_at=datetime.fromtimestamp(session.started_at / 1000, UTC),
        agent=agent_of(session),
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
        cache_write_tokens=known_sum(call.cache_write_tokens for call in made),
        output_tokens=output_tokens,
        reasoning_tokens=known_sum(call.reasoning_tokens for call in made),
        total_tokens=known_sum([input_tokens, output_tokens]),
        cache_hit_rate=_share(cached_tokens, input_tokens),
        cost=cost.without_estimate,
        pricing=cost,
        ttfb_ms=_known_median(call.ttfb_ms for call in made),
        total_ms=round(sum(call.total_ms or 0 for call in made), 1),
        command=run.command or None,
        folder=run.folder or origin.folder,
        exit_code=run.exit_code,
        wall_ms=run.wall_ms,
        peak_memory_bytes=run.peak_memory_bytes,
        check_passed=_check_passed(run),
        verdict=run.verdict,
        timed_out=run.timed_out_s is not None,
        incomplete_calls=sum(map(is_undercounted, made)),
        repairs=sum(call.repairs for call in made),
        trims=sum(call.trimmed > 0 for call in made),
        fallbacks=sum(map(was_answered_by_fallback, made)),
        login=" + ".join(sorted({call.login for call in made if call.login})) or None,
        allowance=used or {},
        first_prompt=origin.first_prompt,
        continues=origin.continues,
    )


def agent_of(session: Session) -> str | None:
    """In an older store, a run that died before its first call is known by its command alone."""
    if session.agent or not (session.run and session.run.command):
        return session.agent
    program = PurePath(session.run.command[0]).stem.lower()
    return program if program in AGENTS else None


def was_answered_by_fallback(call: Call) -> bool:
    """An older store also marks a call whose fallbacks all failed."""
    return bool(call.fallback) and call.outcome != "error"


def _check_passed(run: Run) -> bool | None:
    """A check counts only as far as the run's study lets it: not after a crash or a limit, nor in an unscored run."""
    if run.verdict in UNSCORED:
        return None
    if run.verdict in SCORED:
        return run.check_passed and run.verdict == "passed"
    return run.check_passed


def _read_allowance(archive: Archive, calls: list[Call]) -> dict[str, AllowanceUse]:
    drawing = list(filter(draws_on_allowance, calls))
    return allowance([(call, archive.detail(call)) for call in drawing[:1] + drawing[-1:]])


def _models(calls: Sequence[Call]) -> list[str]:
    """The calls' models, with those of main turns first, and then the most used first."""
    uses = Counter((call.purpose != "main", call.model) for call in calls)
    ranked = sorted(uses, key=lambda key: (key[0], -uses[key]))
    return list(dict.fromkeys(model for _, model in ranked if model))


def known_sum(values: Iterable[int | None]) -> int | None:
    known = [value for value in values if value is not None]
    return sum(known) if known else None


def _known_median(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return round(statistics.median(known), 1) if known else None


def _share(part: int | None, whole: int | None) -> float | None:
    if part is None or not whole:
        return None
    return round(part / whole, 4)
