"""The queries that trace a request to earlier calls."""

from collections.abc import Collection, Iterable, Iterator
from typing import Literal

from sqlalchemy import ColumnElement, bindparam, func, select

from proxy.base.records import Call, Detail, Session, first_id_at
from proxy.store import tables
from proxy.store.archive import Archive
from proxy.store.database import Database
from proxy.store.rows import storable

_VALUES_PER_QUERY = 500
_IDENTICAL_CALLS = 256

_calls, _sessions = tables.calls.c, tables.sessions.c
_THREADS = select(_calls.thread).where(_calls.thread.in_(bindparam("threads"))).distinct()


class ConversationQueries:
    """For one thread at a time. A `session` is the name of the one whose calls are preferred."""

    def __init__(self, database: Database) -> None:
        self.archive = Archive(database)

    def recorded_threads(self, threads: Collection[str]) -> set[str]:
        found: set[str] = set()
        for batch in _batches(threads):
            with self.archive.database.reading() as connection:
                found.update(connection.scalars(_THREADS, {"threads": batch}))
        return found

    def with_thread(self, thread: str, session: str | None) -> list[tuple[Call, Session]]:
        own = session and self.archive.find_calls(_calls.thread == thread, _in(session), latest=_IDENTICAL_CALLS)
        return self._with_sessions(own or self.archive.find_calls(_calls.thread == thread, latest=_IDENTICAL_CALLS))

    def followed(self, calls: list[Call]) -> set[str]:
        """The ids of those that a later call has gone on from."""
        if len(calls) < 2:  # there is no choice to make
            return set()
        query = select(_calls.parent_id).where(
            _calls.session_id.in_({call.session_id for call in calls}),
            _calls.parent_id.in_([call.id for call in calls]),
            _calls.outcome.in_(("ok", "pending")),
        )
        return {parent_id for (parent_id,) in self.archive.rows(query)}

    def latest_with(
        self, key: Literal["handle", "answer"], values: Collection[str], session: str | None
    ) -> dict[str, tuple[Call, Detail, Session]]:
        found = self._latest_with(key, values, _in(session)) if session else {}
        found |= self._latest_with(key, [value for value in values if value not in found])
        details = self.archive.details(found.values())
        calls = self._with_sessions(found.values())
        return {getattr(call, key): (call, details[call.id], its_session) for call, its_session in calls}

    def with_reply_id(self, reply_id: str) -> Call | None:
        """None if an upstream has given this id to several replies. A replay only repeats one."""
        has_it = _calls.reply_id == storable(reply_id)
        if len(self.archive.find_calls(has_it, _calls.source == "live", latest=2)) > 1:
            return None
        return next(iter(self.archive.find_calls(has_it, latest=1)), None)

    def of_client(self, client: str | None, since_ms: int, latest: int) -> list[Call]:
        """The newest first."""
        return self.archive.find_calls(_calls.id > first_id_at(since_ms), _calls.client == client, latest=latest)

    def _latest_with(self, key: str, values: Collection[str], *where: ColumnElement[bool]) -> dict[str, Call]:
        found: dict[str, Call] = {}
        for batch in _batches(values):
            latest = select(func.max(_calls.id)).where(_calls[key].in_(batch), *where).group_by(_calls[key])
            found |= {getattr(call, key): call for call in self.archive.find_calls(_calls.id.in_(latest))}
        return found

    def _with_sessions(self, calls: Collection[Call]) -> list[tuple[Call, Session]]:
        sessions = {
            session.id: session
            for batch in _batches({call.session_id for call in calls})
            for session in self.archive.sessions(_sessions.id.in_(batch))
        }
        return [(call, sessions[call.session_id]) for call in calls if call.session_id in sessions]


def _in(session: str) -> ColumnElement[bool]:
    return _calls.session_id == select(_sessions.id).where(_sessions.name == session).scalar_subquery()


def _batches(values: Iterable[str]) -> Iterator[list[str]]:
    listed = list(values)
    return (listed[start : start + _VALUES_PER_QUERY] for start in range(0, len(listed), _VALUES_PER_QUERY))
