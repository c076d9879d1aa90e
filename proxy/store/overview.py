"""Queries that look over many sessions at once, and read no body."""

from collections.abc import Iterator

from msgspec import Struct
from sqlalchemy import and_, case, func, select
from xxhash import xxh3_64_hexdigest

from proxy.base.records import Call, Outcome, Purpose, Session, Source
from proxy.store import tables
from proxy.store.archive import Archive
from proxy.store.owner import is_gone
from proxy.store.rows import storable

_IDS_PER_QUERY = 200

_calls, _sessions = tables.calls.c, tables.sessions.c


class CallFigures(Struct, gc=False):
    """The fields of a `Call` that a summary needs. A list of sessions covers thousands of calls, and reads no more."""

    id: str
    session_id: str
    started_at: int
    owner: str | None
    kind: str
    purpose: Purpose
    model: str | None
    outcome: Outcome
    status: int | None
    source: Source
    login: str | None
    fallback: bool
    repairs: int
    trimmed: int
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


def continued_sessions(archive: Archive, calls: list[Call]) -> dict[str, str]:
    """By call id, for the calls whose parent is in another session: that session's name."""
    parents = select(_calls.id, _sessions.id, _sessions.name).join_from(tables.calls, tables.sessions)
    homes: dict[str | None, tuple[str, str]] = {}
    for ids in _batches([call.parent_id for call in calls if call.parent_id]):
        homes.update({row[0]: (row[1], row[2]) for row in archive.rows(parents.where(_calls.id.in_(ids)))})
    found = {}
    for call in calls:
        session_id, name = homes.get(call.parent_id, (call.session_id, ""))
        if session_id != call.session_id:
            found[call.id] = name
    return found


def prompt_samples(archive: Archive, agent: str | None, sessions: list[Session] | None) -> Iterator[tuple[Call, int]]:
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
    if sessions:
        candidates = candidates.where(_calls.session_id.in_([session.id for session in sessions]))
    rows = candidates.subquery().c
    groups = select(func.min(rows.id), func.max(rows.started_at))
    groups = groups.group_by(rows.opening, *(rows[name] for name in alike))
    last_at: dict[str, int] = {row[0]: row[1] for row in archive.rows(groups)}
    for ids in _batches(sorted(last_at)):
        for call in archive.find_calls(_calls.id.in_(ids)):
            yield call, last_at[call.id]


def change_mark(archive: Archive, session_id: str = "") -> str:
    """Changes when a call begins or ends, its process dies, or a run ends, in one session or in any. Cheap to poll."""
    of_calls = [_calls.session_id == storable(session_id)] if session_id else []
    of_sessions = [_sessions.id == storable(session_id)] if session_id else []
    probes = (
        select(func.max(_calls.id)).where(*of_calls),
        select(func.count(_sessions.id)).where(*of_sessions),
        select(func.sum(_sessions.last_at)).where(*of_sessions),
        select(func.sum(func.length(_sessions.run))).where(*of_sessions),
    )
    totals = archive.rows(select(*(probe.scalar_subquery() for probe in probes)))[0]
    unfinished = select(_calls.id, _calls.owner, _calls.started_at).where(_calls.owner.is_not(None), *of_calls)
    in_flight = [(call_id, is_gone(owner, began)) for call_id, owner, began in archive.rows(unfinished)]
    return xxh3_64_hexdigest(repr([*totals, *sorted(in_flight)]).encode())


def _batches(ids: list[str]) -> Iterator[list[str]]:
    return (ids[start : start + _IDS_PER_QUERY] for start in range(0, len(ids), _IDS_PER_QUERY))
