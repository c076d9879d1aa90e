"""The queries of the circuit breaker."""

from sqlalchemy import select

from proxy.base.records import Call, Outcome
from proxy.store import tables
from proxy.store.archive import Archive, batches

SPENDING_SOURCES = ("live", "offline")

_calls, _sessions = tables.calls.c, tables.sessions.c


def spending_outcomes(archive: Archive, session: str) -> dict[str, Outcome]:
    """The outcome of each of a session's model calls that counts against its limits, by call id."""
    session_id = select(_sessions.id).where(_sessions.name == session).scalar_subquery()
    query = select(_calls.id, _calls.outcome).where(
        _calls.session_id == session_id, _calls.kind == "generate", _calls.source.in_(SPENDING_SOURCES)
    )
    return {row.id: row.outcome for row in archive.rows(query)}


def calls_with_ids(archive: Archive, ids: list[str]) -> list[Call]:
    return [call for batch in batches(ids) for call in archive.find_calls(_calls.id.in_(batch))]
