"""Records as rows, and the writing of them."""

import re
from collections.abc import Collection, Mapping
from typing import Any

import msgspec
from sqlalchemy import Connection
from xxhash import xxh3_64_hexdigest

from proxy.records import CLIENT_REQUEST, CLIENT_RESPONSE, DETAIL, Call, Record, Run, Session
from proxy.store import tables
from proxy.store.deltas import Base, BodyKey, Delta, Packer
from proxy.store.statements import Statements
from shims.jsonio import dumps, dumps_text, loads, loads_as
from shims.model import Usage

Row = dict[str, Any]
Packed = tuple[BodyKey, bytes, Delta]

_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
_FREE_TEXT = ("method", "path", "agent", "agent_version", "upstream", "requested_model", "model", "reply_id", "login")
_MAX_COUNT = 2**40  # no real count is larger, and sums of these still fit a column
_BASES_BYTES = {"sqlite": 24 * 2**20, "postgresql": 256 * 2**20}  # a team has many more sessions going at once


def storable(text: str, limit: int = 600) -> str:
    """Text for a column: PostgreSQL refuses NUL and cannot index more, and both databases refuse a lone surrogate."""
    return _UNSTORABLE.sub("\ufffd", text[:limit])


def session_name(text: str) -> str:
    return storable(text, 200)


def session_row(session: Session) -> Row:
    row = msgspec.structs.asdict(session)
    row.update({key: storable(row[key]) for key in ("agent", "agent_version", "parent") if row[key]})
    return {**row, "tags": dumps_text(session.tags), "run": session.run and dumps_text(session.run)}


def session_of(row: Mapping[Any, Any]) -> Session:
    run = loads_as(row["run"].encode(), Run) if row["run"] else None
    return Session(**{**row, "tags": loads(row["tags"]), "run": run})


def call_row(call: Call) -> Row:
    row = msgspec.structs.asdict(call)
    row.update({key: storable(row[key]) for key in _FREE_TEXT if row[key]})
    row.update({key: None for key in Usage.__struct_fields__ if abs(row[key] or 0) > _MAX_COUNT})
    return row


class RowWriter:
    """Writes within its caller's transaction. After a rollback, `forget` must be called."""

    def __init__(self, database: str) -> None:
        self._packer = Packer(_BASES_BYTES[database])
        self._sql = Statements(database)

    def forget(self) -> None:
        self._packer.forget()

    def join(self, connection: Connection, session: Session) -> str:
        """The id of the session with this name, which is made if there is none."""
        session_id: str = connection.exec_driver_sql(self._sql.join_session, session_row(session)).scalar_one()
        return session_id

    def describe(self, connection: Connection, session: Session) -> None:
        """Store what is known of a session apart from its calls."""
        row = session_row(session)
        session_id, known = self.join(connection, session), {"tags": row["tags"], "run": row["run"]}
        connection.execute(tables.sessions.update().where(tables.sessions.c.id == session_id).values(known))

    def put(self, connection: Connection, records: list[tuple[Record, Collection[str]]]) -> None:
        """Each record comes with the slots that were stored earlier."""
        packed = [body for record, done in records for body in self._pack(record, done)]
        if not self._stands(connection, packed, records):  # pruned, replaced by an import, or lost in a failover
            self.forget()
            packed = [body for record, _ in records for body in self._pack(record, ())]
        connection.exec_driver_sql(self._sql.put_call, [call_row(record.call) for record, _ in records])
        connection.exec_driver_sql(self._sql.put_body, [_body_row(*body) for body in packed])

    def _stands(
        self, connection: Connection, packed: list[Packed], records: list[tuple[Record, Collection[str]]]
    ) -> bool:
        """Whether the store still has every earlier body that these rest on or leave out."""
        needed = {delta.base: delta.base_body for _, _, delta in packed if delta.base}
        needed |= {(r.call.id, slot): body for r, done in records for slot, body in r.bodies.items() if slot in done}
        for key, _, _ in packed:
            needed.pop(key, None)
        if not needed:
            return True
        ids = {f"id{n}": call_id for n, call_id in enumerate({call_id for call_id, _ in needed})}
        rows = connection.exec_driver_sql(self._sql.checksums(len(ids)), ids)
        found = {(call_id, slot): checksum for call_id, slot, checksum in rows}
        return all(found.get(key) == xxh3_64_hexdigest(body) for key, body in needed.items())

    def _pack(self, record: Record, done: Collection[str]) -> list[Packed]:
        call, detail = record.call, dumps(record.detail)
        packed = [((call.id, DETAIL), detail, self._packer.alone(detail))]
        client_request: Base | None = None
        for slot, body in record.bodies.items():
            if slot in done:
                continue
            key, leg = (call.id, slot), slot.partition(".")[0]
            if leg.endswith("request"):
                delta, base = self._packer.in_lane((call.session_id, leg), key, body, client_request)
                client_request = base if slot == CLIENT_REQUEST else client_request
            elif slot != CLIENT_RESPONSE and body == record.bodies.get(CLIENT_RESPONSE):
                delta = self._packer.against(Base((call.id, CLIENT_RESPONSE), body), body, len(body))
            elif record.detail.reply:  # the detail has the same text, and is final once it has a reply
                delta = self._packer.against(Base((call.id, DETAIL), detail), body, 0)
            else:
                delta = self._packer.alone(body)
            packed.append((key, body, delta))
        return packed


def _body_row(key: BodyKey, body: bytes, delta: Delta) -> Row:
    (call_id, slot), (base_call_id, base_slot) = key, delta.base or (None, None)
    return {
        "call_id": call_id,
        "slot": slot,
        "base_call_id": base_call_id,
        "base_slot": base_slot,
        "head": delta.head,
        "tail": delta.tail,
        "checksum": xxh3_64_hexdigest(body),
        "data": delta.data,
    }
