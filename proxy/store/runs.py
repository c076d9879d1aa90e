"""What `run` knows of a session apart from its calls: its tags, its command and the result."""

from proxy.base.records import Session
from proxy.store.archive import Archive
from proxy.store.database import Database
from proxy.store.rows import RowWriter


def record_run(database: Database, session: Session) -> None:
    """A second run under one name goes on with that session, so `session` gains the tags that it had."""
    if earlier := Archive(database).session_named(session.name):
        session.tags = earlier.tags | session.tags
    with database.explained(), database.writing() as connection:
        RowWriter(database).describe(connection, session)
