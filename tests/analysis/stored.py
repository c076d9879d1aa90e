"""Change what a store holds, for the cases that a scripted upstream is slow or unable to bring about."""

import sqlite3
from contextlib import closing

from msgspec.structs import replace

from proxy.base.records import new_id
from proxy.store.archive import Archive
from proxy.store.database import Database
from proxy.store.importing import import_session


def copy_session(lab, source, name, change=lambda records: None, **facts):
    """`change` may alter the list of records, and `facts` are fields of the new session."""
    with closing(Database(str(lab.proxy.db))) as database:
        archive = Archive(database)
        original = archive.session(source)
        session = replace(original, id=new_id(), name=name, **facts)
        records = [archive.record(call) for call in archive.calls(original)]
        ids = {record.call.id: new_id() for record in records}
        for record in records:
            call = record.call
            record.call = replace(call, id=ids[call.id], parent_id=ids.get(call.parent_id), session_id=session.id)
        change(records)
        import_session(archive, session, records)


def with_facts(**facts):
    """A change that gives every call these fields."""

    def change(records):
        for record in records:
            record.call = replace(record.call, **facts)

    return change


def damage(lab, session, number, slot="client_request"):
    call_id = lab.call_id(session, number)
    with closing(sqlite3.connect(lab.proxy.db)) as connection, connection:
        connection.execute("UPDATE bodies SET data = x'00ff00' WHERE call_id = ? AND slot = ?", (call_id, slot))
    return call_id
