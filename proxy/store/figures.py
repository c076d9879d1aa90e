"""The rows that keep what was worked out from a session's calls. `reports/analysis/kept.py` decides when they hold."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from sqlalchemy import func, select

from proxy.base.errors import StoreError
from proxy.store import tables
from proxy.store.archive import Archive, batches
from proxy.store.owner import is_gone
from proxy.store.rows import storable

_calls, _sessions, _figures = tables.calls.c, tables.sessions.c, tables.figures.c


class Figures(NamedTuple):
    stamp: str
    data: bytes


@dataclass
class CallState:
    """Changes whenever a session's calls do. A call that has ended is never written again."""

    calls: int
    last_call: str | None
    continues: str | None  # the name of the session that holds the parent of its first main call
    recordings: list[str] = field(default_factory=list)  # the ids of the session that it replays, and so on back
    killed: list[str] = field(default_factory=list)  # calls whose process died
    is_busy: bool = False  # a call is in flight


def call_states(archive: Archive, session_ids: Sequence[str]) -> dict[str, CallState]:
    """The state of each session's calls by session id, for the sessions that are still there."""
    own = _calls.session_id == _sessions.id
    parents, homes = tables.calls.alias(), tables.sessions.alias()
    parent_id = select(_calls.parent_id).where(own, _calls.purpose == "main").order_by(_calls.id).limit(1)
    is_parent = parents.c.id == parent_id.correlate(tables.sessions).scalar_subquery()
    probes = (
        select(func.count(_calls.id)).where(own),
        select(func.max(_calls.id)).where(own),
        select(homes.c.name).join_from(parents, homes).where(is_parent),
    )
    query = select(_sessions.id, *(probe.scalar_subquery() for probe in probes))
    states = {}
    for ids in batches(session_ids):
        states.update({row[0]: CallState(*row[1:]) for row in archive.rows(query.where(_sessions.id.in_(ids)))})
    for session_id, recordings in _recordings(archive, list(states)).items():
        states[session_id].recordings = recordings
    unfinished = select(_calls.id, _calls.session_id, _calls.owner, _calls.started_at).where(_calls.owner.is_not(None))
    for call_id, session_id, owner, started_at in sorted(map(tuple, archive.rows(unfinished))):
        if session_id not in states:
            continue
        if is_gone(owner, started_at):
            states[session_id].killed.append(call_id)
        else:
            states[session_id].is_busy = True
    return states


def _recordings(archive: Archive, session_ids: Sequence[str]) -> dict[str, list[str]]:
    """A replay's estimates are scaled by the calls of its recording, for as long as that is in the store."""
    recorded = tables.sessions.alias()
    query = select(_sessions.id, recorded.c.id).join(recorded, recorded.c.name == _sessions.parent)
    parents: dict[str, str] = {}
    unread = session_ids
    while unread:
        found = {row[0]: row[1] for ids in batches(unread) for row in archive.rows(query.where(_sessions.id.in_(ids)))}
        parents |= found
        unread = list(set(found.values()) - parents.keys())

    def line_of(session_id: str) -> list[str]:
        line: list[str] = []
        while session_id in parents and parents[session_id] not in line:  # an import's names can make a ring
            session_id = parents[session_id]
            line.append(session_id)
        return line

    return {session_id: line_of(session_id) for session_id in session_ids if session_id in parents}


def read_figures(archive: Archive, kind: str, session_ids: Sequence[str]) -> dict[str, Figures]:
    query = select(_figures.session_id, _figures.stamp, _figures.data).where(_figures.kind == storable(kind))
    rows = (row for ids in batches(session_ids) for row in archive.rows(query.where(_figures.session_id.in_(ids))))
    return {session_id: Figures(stamp, data) for session_id, stamp, data in rows}


def write_figures(archive: Archive, kind: str, by_session: dict[str, Figures]) -> None:
    """Keep figures if that is possible. If the store is busy, full or read-only, they are derived again later."""
    if not by_session:
        return
    kind = storable(kind)
    rows = [{"session_id": key, "kind": kind, **figures._asdict()} for key, figures in sorted(by_session.items())]
    with suppress(StoreError), archive.database.writing_if_free() as connection:
        connection.execute(tables.figures.delete().where(_figures.kind == kind, _figures.session_id.in_(by_session)))
        connection.execute(tables.figures.insert(), rows)
