"""Queries that look over many sessions at once, and read no body."""

from collections.abc import Iterator

from msgspec import Struct
from sqlalchemy import and_, case, func, select

from proxy.records import Call, Outcome, Purpose, Session, Source
from proxy.store import tables
from proxy.store.archive import Archive
from proxy.store.owner import is_gone
from proxy.store.rows import storable

_IDS_PER_QUERY = 200

_calls, _sessions = tables.calls.c, tables.sessions.c


class CallFigures(Struct, gc=False):
    """The fields of a `Call` that a summary needs. A list of sessions covers thousands of calls, and reads no more."""

    session_id: str
    started_at: int
    owner: str | None
    kind: str
    purpose: Purpose
    model: str | None
    outcome: Outcome
    source: Source
    ttfb_ms: float | None
    total_ms: float | None
    tool_calls: int
    plan_calls: int
    subagents: int
    input_tokens: int | None
    cached_tokens: int | None
    cache_write_tokens: int | None
    output_tokens: int | None
    reasoning_tokens: int | None


def call_figures(archive: Archive, sessions: list[Session]) -> dict[str, list[CallFigures]]:
    """By session id."""
    found: dict[str, list[CallFigures]] = {session.id: [] for session in sessions}
    columns = select(*(_calls[name] for name in CallFigures.__struct_fields__))
    for ids in _batches(list(found)):
        for row in archive.rows(columns.where(_calls.session_id.in_(ids))):
            call = CallFigures(*row)
            if call.outcome == "pending" and is_gone(call.owner, call.started_at):
                call.outcome = "interrupted"
            found[call.session_id].append(call)
    return found


def first_main_calls(archive: Archive, sessions: list[Session]) -> dict[str, Call]:
    """By session id, for the sessions that have one."""
    main = select(_calls.id).where(_calls.session_id == _sessions.id, _calls.purpose == "main")
    first = main.order_by(_calls.id).limit(1).correlate(tables.sessions).scalar_subquery()
    found: dict[str, Call] = {}
    for ids in _batches([session.id for session in sessions]):
        firsts = select(first).where(_sessions.id.in_(ids))
        found.update({call.session_id: call for call in archive.find_calls(_calls.id.in_(firsts))})
    return found


def prompt_samples(archive: Archive, agent: str | None) -> Iterator[tuple[Call, int]]:
    """Calls that between them hold every prompt, each with the last time that a call like it was made.

    There is one for each preamble of each session, and each that opens a conversation which may hold system text.
    """
    may_hold_system_text = and_(_calls.parent_id.is_(None), _calls.turns > 1)
    opening = case((may_hold_system_text, _calls.thread)).label("opening")
    alike = ("session_id", "preamble", "purpose", "agent", "agent_version", "requested_model", "client_dialect")
    candidates = select(_calls.id, _calls.started_at, opening, *(_calls[name] for name in alike))
    candidates = candidates.where(_calls.kind == "generate", _calls.preamble.is_not(None))
    if agent:
        candidates = candidates.where(_calls.agent == storable(agent))
    rows = candidates.subquery().c
    groups = select(func.min(rows.id), func.max(rows.started_at))
    groups = groups.group_by(rows.opening, *(rows[name] for name in alike))
    last_at: dict[str, int] = {row[0]: row[1] for row in archive.rows(groups)}
    for ids in _batches(sorted(last_at)):
        for call in archive.find_calls(_calls.id.in_(ids)):
            yield call, last_at[call.id]


def change_mark(archive: Archive, session_id: str = "") -> str:
    """Changes when a call begins or ends, or a run ends, in one session or in any. Cheap to poll."""
    latest_call = select(func.max(_calls.id))
    in_flight = select(func.count()).where(_calls.owner.is_not(None))
    sessions = select(func.count(_sessions.id))
    runs = select(func.sum(func.length(_sessions.run)))
    if session_id:
        of_calls, of_sessions = _calls.session_id == storable(session_id), _sessions.id == storable(session_id)
        latest_call, in_flight = latest_call.where(of_calls), in_flight.where(of_calls)
        sessions, runs = sessions.where(of_sessions), runs.where(of_sessions)
    probes = (probe.scalar_subquery() for probe in (latest_call, in_flight, sessions, runs))
    return "-".join(map(str, archive.rows(select(*probes))[0]))


def _batches(ids: list[str]) -> Iterator[list[str]]:
    return (ids[start : start + _IDS_PER_QUERY] for start in range(0, len(ids), _IDS_PER_QUERY))
