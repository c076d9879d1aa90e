"""Queries that look over many sessions at once, and read no body."""

from collections.abc import Iterator

from sqlalchemy import and_, case, func, select
from xxhash import xxh3_64_hexdigest

from proxy.base.records import Call, Session
from proxy.store import tables
from proxy.store.archive import Archive, batches
from proxy.store.owner import is_gone
from proxy.store.rows import storable

_calls, _sessions = tables.calls.c, tables.sessions.c


def first_main_call(archive: Archive, session: Session) -> Call | None:
    main = select(_calls.id).where(_calls.session_id == session.id, _calls.purpose == "main")
    first = main.order_by(_calls.id).limit(1).correlate(None).scalar_subquery()
    return next(iter(archive.find_calls(_calls.id == first)), None)


def continued_session(archive: Archive, call: Call) -> str | None:
    """The name of the session that holds a call's parent, unless that is its own."""
    if not call.parent_id:
        return None
    home = select(_sessions.name).join_from(tables.calls, tables.sessions).where(_calls.id == call.parent_id)
    return next((name for (name,) in archive.rows(home.where(_sessions.id != call.session_id))), None)


def prompt_samples(archive: Archive, session: Session) -> Iterator[tuple[Call, int]]:
    """Calls that between them hold a session's every prompt, each with the last time that a call like it was made.

    There is one for each preamble, and each that opens a conversation which may hold system text.
    """
    may_hold_system_text = and_(_calls.parent_id.is_(None), _calls.turns > 1)
    opening = case((may_hold_system_text, _calls.thread)).label("opening")
    alike = ("preamble", "purpose", "agent", "agent_version", "requested_model", "client_dialect")
    candidates = select(_calls.id, _calls.started_at, opening, *(_calls[name] for name in alike))
    candidates = candidates.where(_calls.kind == "generate", _calls.preamble.is_not(None))
    rows = candidates.where(_calls.session_id == session.id).subquery().c
    groups = select(func.min(rows.id), func.max(rows.started_at))
    groups = groups.group_by(rows.opening, *(rows[name] for name in alike))
    last_at: dict[str, int] = {row[0]: row[1] for row in archive.rows(groups)}
    for ids in batches(sorted(last_at)):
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
