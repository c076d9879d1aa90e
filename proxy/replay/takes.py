"""The old name, until the runner asks the player."""

from collections.abc import Iterator

from proxy.records import Record, Session
from proxy.replay import recording
from proxy.store.database import Database


def open_recording(reference: str, database: Database) -> tuple[Session, Iterator[Record]]:
    session, records = recording.open_recording(reference, database)
    return session, (record.whole() for record in records)
