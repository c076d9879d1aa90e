"""Delete whole sessions and give their space back, while other processes go on recording.

No body rests on one in another session, so a session goes in one short transaction of its own. A call that is in
flight when its session goes is recorded whole, in a new session of the same name.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from sqlalchemy import func, select

from proxy.base.records import Session
from proxy.store import tables
from proxy.store.archive import Archive
from proxy.store.database import Database

_CALL_ROW_BYTES, _BODY_ROW_BYTES = 800, 180  # with their index entries, apart from the packed bytes
_EMPTY_FILE_BYTES = 24 * 4096
_PAGES_AT_ONCE = 2048

_calls, _sessions, _bodies = tables.calls.c, tables.sessions.c, tables.bodies.c


@dataclass(frozen=True, slots=True)
class Rule:
    """A session goes if any of these says so."""

    sessions: Sequence[Session] = ()
    idle_since: int | None = None
    max_bytes: int | None = None


@dataclass(frozen=True, slots=True)
class Share:
    session: Session
    calls: int
    bytes: int  # an estimate, since pages are shared


@dataclass(slots=True)
class Pruned:
    bytes_before: int
    bytes_after: int
    deleted: list[Share] = field(default_factory=list)


def prune(archive: Archive, rule: Rule, *, dry_run: bool = False) -> Pruned:
    database = archive.database
    shares, size = _measure(archive)
    result = Pruned(max(size, _file_bytes(database)), size)
    doomed = _choose(archive, rule, shares, size)
    if dry_run:
        return Pruned(result.bytes_before, size - sum(share.bytes for share in doomed), doomed)
    # The shares are estimates, so the size is measured again until it fits.
    while deleted := [share for share in doomed if _delete(database, share.session, rule)]:
        result.deleted += deleted
        shares, result.bytes_after = _measure(archive)
        doomed = _choose(archive, Rule(max_bytes=rule.max_bytes), shares, result.bytes_after)
    _release(database)
    result.bytes_after = _file_bytes(database) or result.bytes_after
    return result


def size_of(archive: Archive) -> tuple[list[Share], int]:
    """Each session's share, and the bytes of the whole store."""
    shares, size = _measure(archive)
    return shares, max(size, _file_bytes(archive.database))


def _choose(archive: Archive, rule: Rule, shares: list[Share], size: int) -> list[Share]:
    """The sessions to delete: those named, and then the longest idle, sparing any with a call in flight."""
    named = {session.id for session in rule.sessions}
    busy = {call.session_id for call in archive.find_calls(_calls.owner.is_not(None)) if call.outcome == "pending"}
    doomed = [share for share in shares if share.session.id in named]
    size -= sum(share.bytes for share in doomed)
    for share in shares:
        too_old = rule.idle_since is not None and share.session.last_at < rule.idle_since
        too_large = rule.max_bytes is not None and size > rule.max_bytes
        if (too_old or too_large) and share.session.id not in named and share.session.id not in busy:
            doomed.append(share)
            size -= share.bytes
    return doomed


def _measure(archive: Archive) -> tuple[list[Share], int]:
    """Each session's share of the store, the longest idle first, and the size that is in use."""
    sessions = archive.sessions()[::-1]
    packed = func.sum(func.length(_bodies.data) + _BODY_ROW_BYTES)
    query = select(_calls.session_id, func.count(_calls.id.distinct()), packed).join_from(tables.calls, tables.bodies)
    found = {
        session_id: (calls, int(size) + calls * _CALL_ROW_BYTES)
        for session_id, calls, size in archive.rows(query.group_by(_calls.session_id))
    }
    # PostgreSQL's files keep their size and are filled again, so there the rows are what counts.
    size = shared = estimate = sum(size for _, size in found.values())
    if archive.database.path:
        pages, free, page_size = (
            _pragma(archive.database, name) for name in ("page_count", "freelist_count", "page_size")
        )
        size = (pages - free) * page_size
        shared = max(size - _EMPTY_FILE_BYTES, 0)
    counted = ((session, *found.get(session.id, (0, 0))) for session in sessions)
    return [Share(session, calls, own * shared // (estimate or 1)) for session, calls, own in counted], size


def _delete(database: Database, session: Session, rule: Rule) -> bool:
    statement = tables.sessions.delete().where(_sessions.id == session.id)
    if all(named.id != session.id for named in rule.sessions):  # spared if it has had a call since it was chosen
        statement = statement.where(_sessions.last_at == session.last_at)
    with database.in_turn() as connection:
        return connection.execute(statement).rowcount > 0


def _release(database: Database) -> None:
    if not database.path:
        with database.reading() as connection:
            # VACUUM runs outside a transaction, where no limit on waiting for a lock holds.
            connection.execution_options(isolation_level="AUTOCOMMIT")
            connection.exec_driver_sql("VACUUM (SKIP_LOCKED) bodies, calls, figures, sessions")
        return
    for _ in range(0, _pragma(database, "freelist_count"), _PAGES_AT_ONCE):
        with database.in_turn() as connection:
            for _ in range(min(_PAGES_AT_ONCE, connection.exec_driver_sql("PRAGMA freelist_count").scalar_one())):
                connection.exec_driver_sql("PRAGMA incremental_vacuum(1)")  # the driver steps a pragma only once
    with database.reading() as connection:
        # Writers wait while this waits for readers. If it gives up, a later checkpoint shrinks the file.
        connection.exec_driver_sql("PRAGMA busy_timeout=500").close()
        connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").close()
        connection.invalidate()


def _pragma(database: Database, name: str) -> int:
    with database.reading() as connection:
        return int(connection.exec_driver_sql(f"PRAGMA {name}").scalar_one())


def _file_bytes(database: Database) -> int:
    files = [database.path, database.path.with_name(f"{database.path.name}-wal")] if database.path else []
    return sum(file.stat().st_size for file in files if file.exists())
