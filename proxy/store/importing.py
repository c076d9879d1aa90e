"""Put a session into a store: all of it, or none.

It is written in short transactions, so that a proxy on the same store goes on recording. If the import fails, what it
wrote is deleted. If it is killed, importing the file again adds the rest.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from msgspec.structs import replace
from sqlalchemy import exists, select

from proxy.base.records import Record, Session
from proxy.store import tables
from proxy.store.archive import Archive
from proxy.store.database import Database
from proxy.store.owner import this_process
from proxy.store.rope import Rope, RopeRecord
from proxy.store.rows import RowWriter, session_name

_BATCH_CALLS = 100
_BATCH_BYTES = 8 * 2**20

_calls, _sessions = tables.calls.c, tables.sessions.c


@dataclass(frozen=True, slots=True)
class Imported:
    session: str
    added: int
    already_there: int


def import_session(
    archive: Archive, session: Session, records: Iterable[Record | RopeRecord], *, keep_running: bool = False
) -> Imported:
    """Calls that the store has already are left as they are, so importing twice changes nothing.

    A call that had not ended never will in this store. With `keep_running` it runs for as long as this process does.
    """
    database, rows = archive.database, RowWriter(archive.database)
    present = archive.session_with_id(session.id)
    session = replace(session, name=present.name if present else _free_name(archive, session))
    added: list[list[str]] = []
    skipped = 0
    try:
        for batch in _batches(records):
            known = {row.id for row in archive.rows(select(_calls.id).where(_calls.id.in_(r.call.id for r in batch)))}
            new = [record for record in batch if record.call.id not in known]
            skipped += len(known)
            if new:
                added.append([record.call.id for record in new])
                _write(database, rows, session, new, keep_running)
        with database.in_turn() as connection:
            rows.join(connection.connection.cursor(), session)
            if not (present and present.run):
                rows.describe(connection, session)
    except BaseException:
        _undo(database, added, None if present else session)
        raise
    return Imported(session.name, sum(map(len, added)), skipped)


def _free_name(archive: Archive, session: Session) -> str:
    name = session_name(session.name)
    return f"{name[:180]}-{session.id[-6:]}" if archive.session_named(name) else name


def _batches(records: Iterable[Record | RopeRecord]) -> Iterator[list[Record | RopeRecord]]:
    batch: list[Record | RopeRecord] = []
    size = 0
    for record in records:
        batch.append(record)
        size += sum(body.own_size if isinstance(body, Rope) else len(body) for body in record.bodies.values())
        if len(batch) == _BATCH_CALLS or size >= _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _write(
    database: Database, rows: RowWriter, session: Session, records: list[Record | RopeRecord], keep_running: bool
) -> None:
    with database.in_turn() as connection:
        cursor = connection.connection.cursor()
        session_id = rows.join(cursor, session)
        for record in records:
            record.call = replace(record.call, session_id=session_id, owner=None)
            if record.call.outcome == "pending" and keep_running:
                record.call.owner = this_process()
            elif record.call.outcome == "pending":
                record.call.outcome = "interrupted"
        rows.put(cursor, [(record, ()) for record in records])


def _undo(database: Database, added: list[list[str]], new_session: Session | None) -> None:
    for call_ids in reversed(added):
        with database.in_turn() as connection:
            connection.execute(tables.calls.delete().where(_calls.id.in_(call_ids)))
    if added and new_session:
        is_empty = ~exists().where(_calls.session_id == new_session.id)
        with database.in_turn() as connection:
            connection.execute(tables.sessions.delete().where(_sessions.id == new_session.id, is_empty))
