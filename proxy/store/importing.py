"""Put a session into a store: all of it, or none."""

from collections.abc import Iterable
from dataclasses import dataclass

from msgspec.structs import replace

from proxy.records import Record, Session
from proxy.store.archive import Archive
from proxy.store.rows import RowWriter, session_name


@dataclass(frozen=True, slots=True)
class Imported:
    session: str
    added: int
    already_there: int


def import_session(archive: Archive, session: Session, records: Iterable[Record]) -> Imported:
    """Calls that the store has already are left as they are, so importing twice changes nothing."""
    database = archive.database
    name = session_name(session.name)
    if present := archive.session_with_id(session.id):
        name = present.name
        session = replace(session, last_at=max(session.last_at, present.last_at))
    elif archive.session_named(name):  # another session has taken the name
        name = f"{name[:180]}-{session.id[-6:]}"
    session = replace(session, name=name)
    known = {call.id for call in archive.calls(session)}

    rows, added, skipped = RowWriter(database.engine.dialect.name), 0, 0
    with database.explained(), database.writing() as connection:
        session_id = rows.join(connection, session)
        if not (present and present.run):
            rows.describe(connection, session)
        for record in records:
            if record.call.id in known:
                skipped += 1
                continue
            outcome = "interrupted" if record.call.outcome == "pending" else record.call.outcome
            record.call = replace(record.call, session_id=session_id, outcome=outcome, owner=None)
            rows.put(connection, [(record, ())])
            added += 1
    return Imported(name, added, skipped)
