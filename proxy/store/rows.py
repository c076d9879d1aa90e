"""Records as rows, and the writing of them."""

import logging
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

import msgspec
from sqlalchemy import Connection, select
from sqlalchemy.engine.interfaces import DBAPICursor

from proxy.base.records import CLIENT_REQUEST, CLIENT_RESPONSE, DETAIL, Call, Record, RecordedVariant, Run, Session
from proxy.store import tables
from proxy.store.bodies import BodyReader, Unreadable
from proxy.store.database import Database
from proxy.store.deltas import Base, BodyKey, Delta, Lane, Packer
from proxy.store.rope import Body, RopeRecord, checksum, shared_start
from proxy.store.statements import Statements
from shims.jsonio import Malformed, dumps, dumps_text, loads_as
from shims.model import Usage

log = logging.getLogger("shimtap")

Row = dict[str, Any]
Packed = tuple[BodyKey, Body, Delta]
Unwritten = tuple[Record | RopeRecord, Collection[str]]  # with the slots that were stored earlier

_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
_FREE_TEXT = (
    *("method", "path", "agent", "agent_version", "upstream"),
    *("requested_model", "model", "reply_id", "login", "tier"),
)
_MAX_COUNT = 2**40  # no real count is larger, and sums of these still fit a column
_WORTH_FETCHING = 2**18  # a smaller request is stored whole sooner than its base is read from the store
_BASES_BYTES = {"sqlite": 24 * 2**20, "postgresql": 256 * 2**20}  # a team has many more sessions going at once


def storable(text: str, limit: int = 600) -> str:
    """Text for a column: PostgreSQL refuses NUL and cannot index more, and both databases refuse a lone surrogate."""
    return _UNSTORABLE.sub("\ufffd", text[:limit])


def session_name(text: str) -> str:
    return storable(text, 200)


def session_row(session: Session) -> Row:
    row = msgspec.structs.asdict(session)
    row.update({key: storable(row[key]) for key in ("agent", "agent_version", "parent") if row[key]})
    row.update({key: row[key] and dumps_text(row[key]) for key in ("run", "variant")})
    return {**row, "tags": dumps_text(session.tags)}


def session_of(row: Mapping[Any, Any]) -> Session:
    session = Session(**{name: value for name, value in row.items() if name not in ("tags", "run", "variant")})
    try:
        session.tags = loads_as(row["tags"].encode(), dict[str, str])
        session.run = loads_as(row["run"].encode(), Run) if row["run"] else None
        session.variant = loads_as(row["variant"].encode(), RecordedVariant) if row["variant"] else None
    except Malformed:  # which must not hide the session's calls, or other sessions
        log.warning("the tags or the run of session %r are damaged in the store", session.name)
    return session


def call_row(call: Call) -> Row:
    row = msgspec.structs.asdict(call)
    row.update({key: storable(row[key]) for key in _FREE_TEXT if row[key]})
    row.update({key: None for key in Usage.__struct_fields__ if abs(row[key] or 0) > _MAX_COUNT})
    return row


class RowWriter:
    """Writes within its caller's transaction. After a rollback, `forget` must be called."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._packer = Packer(_BASES_BYTES[database.engine.dialect.name])
        self._sql = Statements(database.engine.dialect.name)

    def forget(self) -> None:
        self._packer.forget()

    def join(self, cursor: DBAPICursor, session: Session) -> str:
        """The id of the session with this name, which is made if there is none."""
        cursor.execute(self._sql.join_session, session_row(session))
        [(session_id,)] = cursor.fetchall()
        return str(session_id)

    def describe(self, connection: Connection, session: Session) -> None:
        """Store what is known of a session apart from its calls."""
        row = session_row(session)
        session_id, known = self.join(connection.connection.cursor(), session), {"tags": row["tags"], "run": row["run"]}
        connection.execute(tables.sessions.update().where(tables.sessions.c.id == session_id).values(known))

    def put(self, cursor: DBAPICursor, records: list[Unwritten]) -> list[Packed]:
        """Returns the bodies that were written."""
        packed = [body for record, done in records for body in self._pack(record, done)]
        if not self._stands(cursor, packed, records):  # pruned, replaced by an import, or lost in a failover
            self.forget()
            packed = [body for record, _ in records for body in self._pack(record, ())]
        cursor.executemany(self._sql.put_call, [call_row(record.call) for record, _ in records])
        cursor.executemany(self._sql.put_body, [_body_row(*body) for body in packed])
        return packed

    def _stands(self, cursor: DBAPICursor, packed: list[Packed], records: list[Unwritten]) -> bool:
        """Whether the store still has every earlier body that these rest on or leave out."""
        needed = {delta.base: delta.base_body for _, _, delta in packed if delta.base}
        needed |= {(r.call.id, slot): body for r, done in records for slot, body in r.bodies.items() if slot in done}
        for key, _, _ in packed:
            needed.pop(key, None)
        if not needed:
            return True
        ids = {f"id{n}": call_id for n, call_id in enumerate({call_id for call_id, _ in needed})}
        cursor.execute(self._sql.checksums(len(ids)), ids)
        found = {(call_id, slot): stored for call_id, slot, stored in cursor.fetchall()}
        return all(found.get(key) == checksum(body) for key, body in needed.items())

    def _pack(self, record: Record | RopeRecord, done: Collection[str]) -> list[Packed]:
        call, detail = record.call, dumps(record.detail)
        packed: list[Packed] = [((call.id, DETAIL), detail, self._packer.alone(detail))]
        for slot, body in record.bodies.items():
            if slot in done:
                continue
            key, leg = (call.id, slot), slot.partition(".")[0]
            if leg.endswith("request"):
                delta = self._pack_request(call, (call.session_id, leg), key, body)
            elif slot != CLIENT_RESPONSE and _is_same(body, record.bodies.get(CLIENT_RESPONSE)):
                delta = self._packer.against(Base((call.id, CLIENT_RESPONSE), body), body, len(body))
            elif record.detail.reply:  # the detail has the same text, and is final once it has a reply
                delta = self._packer.against(Base((call.id, DETAIL), detail), body, 0)
            else:
                delta = self._packer.alone(body)
            packed.append((key, body, delta))
        return packed

    def _pack_request(self, call: Call, lane: Lane, key: BodyKey, body: Body) -> Delta:
        if call.parent_id and len(body) >= _WORTH_FETCHING:
            self._fetch_base(lane, (call.parent_id, key[1]), len(body))
        from_clients = self._packer.held((call.session_id, CLIENT_REQUEST)) if key[1] != CLIENT_REQUEST else []
        twin = next((base for base in from_clients if base.key[0] == call.id), None)
        return self._packer.in_lane(lane, key, body, twin)[0]

    def _fetch_base(self, lane: Lane, parent: BodyKey, size: int) -> None:
        """After a restart, or with more large sessions than memory holds, the base is only in the store."""
        if any(base.key == parent or len(base.body) > size / 2 for base in self._packer.held(lane)):
            return
        with self._database.reading() as connection:
            session_id = connection.scalar(select(tables.calls.c.session_id).where(tables.calls.c.id == parent[0]))
        if session_id == lane[0]:  # no body may rest on one of another session
            with suppress(Unreadable):
                stored = BodyReader(self._database).read(parent)
                self._packer.hold(lane, Base(parent, stored.body, stored.depth))


def _is_same(body: Body, other: Body | None) -> bool:
    return other is not None and len(body) == len(other) == shared_start(body, other)


def _body_row(key: BodyKey, body: Body, delta: Delta) -> Row:
    (call_id, slot), (base_call_id, base_slot) = key, delta.base or (None, None)
    return {
        "call_id": call_id,
        "slot": slot,
        "base_call_id": base_call_id,
        "base_slot": base_slot,
        "head": delta.head,
        "tail": delta.tail,
        "twin_start": delta.twin and delta.twin[0],
        "twin_end": delta.twin and delta.twin[1],
        "checksum": checksum(body),
        "data": delta.data,
    }
