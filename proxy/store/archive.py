"""Reading the store: sessions, calls, their bytes, and the requests that those bytes spell."""

from collections.abc import Iterable, Sequence
from typing import Any
from urllib.parse import parse_qsl

from cachetools import LRUCache
from sqlalchemy import ColumnElement, Row, Select, and_, func, literal, select
from xxhash import xxh3_64_hexdigest
from zstandard import ZstdError

from proxy.errors import NotFound, StoreError
from proxy.records import CLIENT_REQUEST, DETAIL, Call, Detail, Record, Session
from proxy.store import deltas, tables
from proxy.store.database import Database
from proxy.store.owner import is_gone
from proxy.store.rows import session_name, session_of, storable
from shims.jsonio import Malformed, loads_as, loads_bounded
from shims.model import Request
from shims.notes import Notes
from shims.registry import DIALECTS

_CACHED_BYTES = 32 * 2**20
_IN_LIMIT = 500  # values in one IN (...)

_calls, _sessions, _bodies = tables.calls.c, tables.sessions.c, tables.bodies.c


class Archive:
    """Cheap to make, and for one thread at a time. It remembers recent bodies, so reading in order is fast."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self._recent: LRUCache[deltas.BodyKey, bytes] = LRUCache(_CACHED_BYTES, lambda b: min(len(b), _CACHED_BYTES))

    def rows(self, query: Select[*tuple[Any, ...]]) -> Sequence[Row[*tuple[Any, ...]]]:
        with self.database.reading() as connection:
            return connection.execute(query).all()

    def sessions(self, *where: ColumnElement[bool], limit: int | None = None, offset: int = 0) -> list[Session]:
        """The most recently active first."""
        query = select(tables.sessions).where(*where).order_by(_sessions.last_at.desc(), _sessions.id.desc())
        return [session_of(row._mapping) for row in self.rows(query.limit(limit).offset(offset))]

    def session(self, reference: str) -> Session:
        """By name, by id, by a unique prefix of its name, or `last`."""
        name = session_name(reference)
        found = self.sessions(_sessions.name == name) or self.sessions(_sessions.id == name)
        if not found and reference == "last":
            found = self.sessions(limit=1)
        elif not found and name:
            found = self.sessions(func.substr(_sessions.name, 1, len(name)) == name, limit=4)
        if not found:
            raise NotFound(f"no session '{reference}' in {self.database.name}; `shimtap sessions` lists them")
        if len(found) > 1:
            raise NotFound(f"'{reference}' names several sessions: {', '.join(session.name for session in found)}")
        return found[0]

    def session_named(self, name: str) -> Session | None:
        """By its whole name."""
        return next(iter(self.sessions(_sessions.name == session_name(name))), None)

    def session_with_id(self, session_id: str) -> Session | None:
        return next(iter(self.sessions(_sessions.id == storable(session_id))), None)

    def calls(self, session: Session) -> list[Call]:
        """In the order in which they began."""
        return self.find_calls(_calls.session_id == session.id)

    def find_calls(self, *where: ColumnElement[bool], latest: int | None = None) -> list[Call]:
        """All that match, oldest first; or only the `latest` few, newest first."""
        query = select(tables.calls).where(*where).order_by(_calls.id.desc() if latest else _calls.id).limit(latest)
        names = tables.calls.c.keys()
        found = [Call(**dict(zip(names, row, strict=True))) for row in self.rows(query)]
        for call in found:
            if call.outcome == "pending" and is_gone(call.owner, call.started_at):
                call.outcome = "interrupted"
        return found

    def call(self, call_id: str) -> Call:
        for call in self.find_calls(_calls.id == storable(call_id)):
            return call
        raise NotFound(f"no call '{call_id}' in {self.database.name}")

    def detail(self, call: Call) -> Detail:
        return self.details([call])[call.id]

    def details(self, calls: Iterable[Call]) -> dict[str, Detail]:
        ids, found = [call.id for call in calls], {}
        for start in range(0, len(ids), _IN_LIMIT):
            wanted = _bodies.call_id.in_(ids[start : start + _IN_LIMIT])
            for row in self.rows(select(tables.bodies).where(wanted, _bodies.slot == DETAIL)):
                found[row.call_id] = loads_as(self._unpack(b"", [row]), Detail)
        return {call_id: found.get(call_id) or Detail() for call_id in ids}

    def body(self, call: Call, slot: str) -> bytes | None:
        """The exact bytes, or None if this leg never happened."""
        rows = self.rows(select(tables.bodies).where(_bodies.call_id == call.id, _bodies.slot == slot))
        return self._body(rows[0]) if rows else None

    def record(self, call: Call) -> Record:
        query = select(tables.bodies).where(_bodies.call_id == call.id, _bodies.slot != DETAIL)
        rows = sorted(self.rows(query), key=lambda row: row.slot)
        return Record(call, self.detail(call), {row.slot: self._body(row) for row in rows})

    def request(self, call: Call) -> Request | None:
        """The normalized request, with any conversation that it continues. None if it cannot be normalized."""
        request = decode_request(call, self.body(call, CLIENT_REQUEST))
        return request and (self.spelled_out(request) or request)

    def spelled_out(self, request: Request) -> Request | None:
        """Put the conversation that a request continues before its own messages. None if that is not stored."""
        links, seen = [], set()
        while request.continues and request.continues not in seen:
            seen.add(request.continues)
            found = self.find_calls(_calls.reply_id == storable(request.continues), latest=1)
            reply = self.detail(found[0]).reply if found else None
            earlier = reply and decode_request(found[0], self.body(found[0], CLIENT_REQUEST))
            if not (reply and earlier):
                return None
            links.append((request, reply.message))
            request = earlier
        for later, answer in reversed(links):
            request = later.after(request, answer)
        return request

    def _body(self, row: Row[Any]) -> bytes:
        base = b"" if row.base_call_id is None else self._recent.get((row.base_call_id, row.base_slot))
        body = self._unpack(b"", self._chain(row)) if base is None else self._unpack(base, [row])
        self._recent[row.call_id, row.slot] = body
        return body

    def _chain(self, row: Row[Any]) -> Sequence[Row[Any]]:
        """A body's row and those of all its bases, the oldest first."""
        links = (_bodies.call_id, _bodies.slot, _bodies.base_call_id, _bodies.base_slot)
        start = select(*links, literal(0).label("depth")).where(
            _bodies.call_id == row.call_id, _bodies.slot == row.slot
        )
        chain = start.cte(recursive=True)
        is_base = and_(_bodies.call_id == chain.c.base_call_id, _bodies.slot == chain.c.base_slot)
        chain = chain.union_all(select(*links, chain.c.depth + 1).join_from(chain, tables.bodies, is_base))
        is_link = and_(_bodies.call_id == chain.c.call_id, _bodies.slot == chain.c.slot)
        return self.rows(select(tables.bodies).join_from(chain, tables.bodies, is_link).order_by(chain.c.depth.desc()))

    def _unpack(self, base: bytes, chain: Sequence[Row[Any]]) -> bytes:
        body = bytearray(base)
        try:
            for row in chain:
                deltas.apply(body, deltas.Delta(None, row.head, row.tail, row.data))
            if chain and xxh3_64_hexdigest(body) == chain[-1].checksum:
                return bytes(body)
        except ZstdError:
            pass
        raise StoreError(f"a recorded body in {self.database.name} is damaged, or was pruned while being read")


def decode_request(call: Call, body: bytes | None) -> Request | None:
    """The wire is the record: the normalized request is read from the client's own bytes."""
    dialect = DIALECTS.get(call.client_dialect)
    path, _, query = call.path.partition("?")
    route = dialect and dialect.route(path, dict(parse_qsl(query)))
    if not (dialect and route and body):
        return None
    try:
        doc = loads_bounded(body)
        return dialect.decode(doc, route, Notes()) if isinstance(doc, dict) else None
    except Malformed:
        return None
