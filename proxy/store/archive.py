"""Reading the store: sessions, calls, their bytes, and the requests that those bytes spell."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeVar
from urllib.parse import parse_qsl

from sqlalchemy import ColumnElement, Row, Select, func, select

from proxy.base.errors import DamagedBody, NotFound
from proxy.base.records import CLIENT_REQUEST, DAMAGED, DETAIL, EDITED_REQUEST, Call, Caution, Detail, Record, Session
from proxy.store import tables
from proxy.store.bodies import BodyReader, BodyRow, Unreadable
from proxy.store.database import Database
from proxy.store.owner import is_gone
from proxy.store.rope import Rope, RopeRecord
from proxy.store.rows import session_name, session_of, storable
from shims.jsonio import Malformed, loads_as, loads_bounded
from shims.model import Request
from shims.notes import Notes
from shims.registry import DIALECTS

T = TypeVar("T")
Progress = Callable[[Sequence[Any]], Iterable[Any]]  # gives the sessions or calls back, and sees how far it has come

_CALLS_AT_ONCE = 32
_IN_LIMIT = 500  # values in one IN (...)

_calls, _sessions = tables.calls.c, tables.sessions.c


def batches(values: Sequence[T]) -> Iterator[Sequence[T]]:
    """The values in batches as large as one query takes."""
    return (values[start : start + _IN_LIMIT] for start in range(0, len(values), _IN_LIMIT))


class Archive:
    """Cheap to make, and for one thread at a time. It remembers recent bodies, so reading in order is fast."""

    def __init__(self, database: Database, progress: Progress = iter) -> None:
        self.database = database
        self.progress = progress  # for a report that must read many sessions
        self._bodies = BodyReader(database)

    def rows(self, query: Select[*tuple[Any, ...]]) -> Sequence[Row[*tuple[Any, ...]]]:
        with self.database.reading() as connection:
            return connection.execute(query).all()

    def sessions(self, *where: ColumnElement[bool], limit: int | None = None, offset: int = 0) -> list[Session]:
        """The most recently active first."""
        query = select(tables.sessions).where(*where).order_by(_sessions.last_at.desc(), _sessions.id.desc())
        return [session_of(row._mapping) for row in self.rows(query.limit(limit).offset(offset))]

    def session(self, reference: str) -> Session:
        """Find a session by name, by id, by a unique prefix of its name, or as `last`."""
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
        """Find a session by its whole name."""
        return next(iter(self.sessions(_sessions.name == session_name(name))), None)

    def sessions_named(self, names: Sequence[str]) -> dict[str, Session]:
        """The sessions of these names that are in the store, by name."""
        stored = [session_name(name) for name in names]
        found = {each.name: each for batch in batches(stored) for each in self.sessions(_sessions.name.in_(batch))}
        return {name: found[own] for name, own in zip(names, stored, strict=True) if own in found}

    def session_with_id(self, session_id: str) -> Session | None:
        return next(iter(self.sessions(_sessions.id == storable(session_id))), None)

    def calls(self, session: Session) -> list[Call]:
        """A session's calls, in the order in which they began."""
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
        """The calls' details by call id. A damaged one holds only a warning that says so."""
        by_id = {call.id: call for call in calls}
        ids, found = list(by_id), {}
        for batch in batches(ids):
            for row in self._bodies.rows_of(batch, DETAIL):
                found[row.call_id] = self._detail(by_id[row.call_id], row)
        return {call_id: found.get(call_id) or Detail() for call_id in ids}

    def body(self, call: Call, slot: str) -> bytes | None:
        """The exact bytes, or None if this leg never happened. Raises `DamagedBody`."""
        rope = self.rope(call, slot)
        return None if rope is None else bytes(rope)

    def rope(self, call: Call, slot: str) -> Rope | None:
        """As `body`, but with no copy of what it shares with the bodies that were read before it."""
        rows = self._bodies.rows_of([call.id], slot)
        return self._unpack(call, rows[0]) if rows else None

    def bodies(self, calls: Sequence[Call], slots: Mapping[str, str]) -> Iterator[tuple[Call, bytes]]:
        """One body of each call, whose slot is given by the call's id. One that is absent or damaged is left out."""
        for some in batches(calls):
            batch = {call.id: call for call in some}
            for slot in {slots[call_id] for call_id in batch}:
                for row in self._bodies.rows_of([each for each in batch if slots[each] == slot], slot):
                    with suppress(Unreadable):
                        yield batch[row.call_id], bytes(self._bodies.unpack(row).body)

    def record(self, call: Call) -> Record:
        """Raises `DamagedBody`."""
        record, damage = self._record(call, self._bodies.rows_of([call.id]))
        if damage:
            raise damage[0]
        return record.whole()

    def records(self, calls: Sequence[Call]) -> Iterator[RopeRecord]:
        """The records of many calls, in batches. A damaged body is left out, and its call has a warning."""
        for start in range(0, len(calls), _CALLS_AT_ONCE):
            batch, rows = calls[start : start + _CALLS_AT_ONCE], defaultdict(list)
            for row in self._bodies.rows_of(call.id for call in batch):
                rows[row.call_id].append(row)
            for call in batch:
                record, damage = self._record(call, rows[call.id])
                record.detail.warnings += [Caution(DAMAGED, str(error)) for error in damage]
                yield record

    def request_body(self, call: Call) -> bytes | None:
        """What the model was asked, in the client's dialect: its own bytes, or those with a variant's edits."""
        return self.body(call, EDITED_REQUEST) or self.body(call, CLIENT_REQUEST)

    def request(self, call: Call) -> Request | None:
        """The normalized request, with any conversation that it continues. None if it cannot be normalized."""
        request = decode_request(call, self.request_body(call))
        return request and (self.spelled_out(request) or request)

    def spelled_out(self, request: Request) -> Request | None:
        """Put the conversation that a request continues before its own messages. None if that is not stored."""
        links, seen = [], set()
        while request.continues and request.continues not in seen:
            seen.add(request.continues)
            found = self.find_calls(_calls.reply_id == storable(request.continues), latest=1)
            reply = self.detail(found[0]).reply if found else None
            earlier = reply and decode_request(found[0], self.request_body(found[0]))
            if not (reply and earlier):
                return None
            links.append((request, reply.message))
            request = earlier
        for later, answer in reversed(links):
            request = later.after(request, answer)
        return request

    def _record(self, call: Call, rows: list[BodyRow]) -> tuple[RopeRecord, list[DamagedBody]]:
        record, damage = RopeRecord(call, Detail(), {}), []
        for row in sorted(rows, key=lambda row: (row.slot != DETAIL, row.slot)):  # bases before what rests on them
            if row.slot == DETAIL:
                record.detail = self._detail(call, row)
                continue
            try:
                record.bodies[row.slot] = self._unpack(call, row)
            except DamagedBody as error:
                damage.append(error)
        return record, damage

    def _detail(self, call: Call, row: BodyRow) -> Detail:
        try:
            return loads_as(bytes(self._bodies.unpack(row).body), Detail)
        except (Unreadable, Malformed):
            return Detail(warnings=[Caution(DAMAGED, self._describe_damage(call, DETAIL))])

    def _unpack(self, call: Call, row: BodyRow) -> Rope:
        try:
            return self._bodies.unpack(row).body
        except Unreadable:
            raise DamagedBody(self._describe_damage(call, row.slot)) from None

    def _describe_damage(self, call: Call, slot: str) -> str:
        if session := self.session_with_id(call.session_id):
            return f"the {slot.replace('_', ' ')} of call {call.id} in session '{session.name}' is damaged in the store"
        return f"the session of call {call.id} was pruned while it was being read"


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
