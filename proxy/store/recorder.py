"""The one thread that writes calls to the store.

Whatever has queued up goes into one transaction, so under load many calls share a commit. A caller waits for its
commit, but never for long: when the store is locked, full or unreachable, calls go on, their records wait in a bounded
backlog, and the thread keeps trying. What does not fit in the backlog is counted, never dropped in silence.
"""

import asyncio
import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice

from msgspec.structs import replace
from sqlalchemy import func, select
from sqlalchemy.exc import DataError, DBAPIError, IntegrityError
from sqlalchemy.exc import TimeoutError as PoolTimeout

from proxy.base.errors import StoreError
from proxy.base.records import Record, Session, keep_ids_after
from proxy.store import tables
from proxy.store.audit import Audit
from proxy.store.database import LOCK_WAIT_S, Database, cause
from proxy.store.rows import RowWriter

log = logging.getLogger("shimtap")

_BACKLOG_BYTES = 128 * 2**20
_BATCH_CALLS = 128  # keeps a transaction short, for the sake of other processes
_RETRY_S = 1.0
_WAIT_WHILE_FAILING_S = 0.1


@dataclass(slots=True)
class Entry:
    """A call on its way into the store. It may be written twice: as it begins, and when it has ended."""

    session: Session
    stored: set[str] = field(default_factory=set)  # slots
    on_settled: Callable[[], object] | None = None


@dataclass(frozen=True, slots=True)
class Health:
    error: str | None  # why recording is failing, if it is
    waiting: int  # ended calls that could not be written yet
    lost: int  # ended calls that never will be

    @property
    def missed(self) -> int:
        return self.waiting + self.lost


Batch = list[tuple[Entry, Record]]


class Recorder:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._rows = RowWriter(database)
        self._audit = Audit(database)
        keep_ids_after(_newest_call_id(database))
        self._changed = threading.Condition()
        self._queue: dict[str, tuple[Entry, Record]] = {}  # by call id, so that an end replaces an unwritten beginning
        self._queued_bytes = 0
        self._fresh = False
        self._closing = False
        self._error: str | None = None
        self._lost = 0
        self._thread = threading.Thread(target=self._work, name="recorder", daemon=True)
        self._thread.start()

    def put(self, entry: Entry, record: Record) -> None:
        """Queue the state of a call. `record` must not change afterwards."""
        self._enqueue(entry, record)
        self._wake()

    def put_soon(self, entry: Entry, record: Record) -> None:
        """As `put`, but the thread is woken only after the loop's other ready calls have queued theirs."""
        self._enqueue(entry, record)
        asyncio.get_running_loop().call_soon(self._wake)

    def _enqueue(self, entry: Entry, record: Record) -> None:
        with self._changed:
            if earlier := self._queue.get(record.call.id):
                self._queued_bytes -= _size(earlier[1])
            self._queue[record.call.id] = (entry, record)
            self._queued_bytes += _size(record)
            if self._error and self._queued_bytes > _BACKLOG_BYTES:
                self._dequeue([(entry, record)], lost=True)

    def _wake(self) -> None:
        with self._changed:
            self._fresh = True
            self._changed.notify()

    async def commit(self, entry: Entry, record: Record) -> None:
        """Queue an ended call, and return when it is committed or the store has had its chance."""
        loop = asyncio.get_running_loop()
        settled = asyncio.Event()

        def give_up() -> None:
            with self._changed:
                if record.call.id in self._queue and not self._error and patience > _WAIT_WHILE_FAILING_S:
                    self._report_failing("the store does not answer")
            settled.set()

        entry.on_settled = lambda: loop.call_soon_threadsafe(settled.set)
        self.put_soon(entry, record)
        patience = _WAIT_WHILE_FAILING_S if self._error else LOCK_WAIT_S + 1
        timer = loop.call_later(patience, give_up)
        try:
            await settled.wait()
        finally:
            timer.cancel()

    @property
    def health(self) -> Health:
        with self._changed:
            waiting = sum(_has_ended(record) for _, record in self._queue.values()) if self._error else 0
            return Health(self._error, waiting, self._lost)

    def close(self) -> None:
        """Make a last attempt at what is queued."""
        with self._changed:
            self._closing = True
            self._changed.notify()
        self._thread.join(3 * LOCK_WAIT_S)
        if self._thread.is_alive():
            self._report_failing("the store does not answer")
        if missed := self.health.missed:
            log.error("%d calls were not recorded", missed)

    def _work(self) -> None:
        closing = False
        while not closing:
            with self._changed:
                patience = _RETRY_S if self._queue else self._audit.due_in
                is_woken = self._changed.wait_for(lambda: self._fresh or self._closing, patience)
                closing, self._fresh = self._closing, False
            if is_woken or self._queue:
                self._drain()
            else:
                self._check(self._audit.check_one)
        if not self._error:
            self._check(self._audit.finish)

    def _check(self, step: Callable[[], None]) -> None:
        try:
            step()
        except Exception as error:  # if the store is failing, the next write will say so
            log.debug("a stored request could not be checked: %s", error)

    def _drain(self) -> None:
        """Write until the queue is empty or the store fails. A failing store is tried with one call first."""
        size = 1 if self._error else _BATCH_CALLS
        while True:
            with self._changed:
                batch = list(islice(self._queue.values(), size))
                is_all = len(batch) == len(self._queue)
            if not (batch and self._attempt(batch)):
                return
            if is_all and self._error:
                self._error = None
                log.warning("recording works again; %d calls were lost", self._lost)
            size = _BATCH_CALLS

    def _attempt(self, batch: Batch) -> bool:
        """False if the store is failing, in which case the batch stays queued."""
        try:
            self._write(batch)
        except Exception as error:
            if _is_store_fault(error):
                self._report_failing(cause(error))
                with self._changed:
                    _settle(list(self._queue.values()))
                return False
            if len(batch) > 1:  # the fault is in some record, which must not take the others with it
                return all(self._attempt([item]) for item in batch)
            log.error("call %s cannot be recorded: %s", batch[0][1].call.id, cause(error))
            self._dequeue(batch, lost=True)
        else:
            self._dequeue(batch, lost=False)
        return True

    def _write(self, batch: Batch) -> None:
        sessions: dict[str, Session] = {}
        for entry, _ in batch:
            sessions[entry.session.name] = _merged(sessions.get(entry.session.name, entry.session), entry.session)
        try:
            with self._database.writing_on_driver() as cursor:
                # In one order, so that two instances cannot deadlock.
                ids = {name: self._rows.join(cursor, sessions[name]) for name in sorted(sessions)}
                for entry, record in batch:
                    record.call.session_id = ids[entry.session.name]
                written = self._rows.put(cursor, [(record, entry.stored) for entry, record in batch])
        except BaseException:
            self._rows.forget()
            raise
        self._audit.note(written)
        for entry, record in batch:
            entry.stored = set(record.bodies)

    def _dequeue(self, batch: Batch, *, lost: bool) -> None:
        with self._changed:
            for _, record in batch:
                if self._queue.get(record.call.id, (None, None))[1] is record:
                    del self._queue[record.call.id]
                    self._queued_bytes -= _size(record)
                    self._lost += lost and _has_ended(record)
            _settle(batch)

    def _report_failing(self, reason: str) -> None:
        was_failing, self._error = self._error, reason
        if not was_failing:
            log.error("recording is failing (%s); calls go on, and are written when it works again", reason)


def _newest_call_id(database: Database) -> str:
    with database.reading() as connection:
        return connection.scalar(select(func.max(tables.calls.c.id))) or ""


def _merged(first: Session, other: Session) -> Session:
    return replace(
        first if first.agent else other,
        named_by=first.named_by,
        started_at=min(first.started_at, other.started_at),
        last_at=max(first.last_at, other.last_at),
    )


def _settle(batch: Batch) -> None:
    for entry, record in batch:
        if _has_ended(record) and (settle := entry.on_settled):
            entry.on_settled = None
            with suppress(RuntimeError):  # the loop has closed
                settle()


def _is_store_fault(error: Exception) -> bool:
    """Whether the same record could be written later: the store is locked, full, unreachable, read-only or damaged."""
    of_the_store = isinstance(error, DBAPIError | PoolTimeout | StoreError | OSError)
    return of_the_store and not isinstance(error, DataError | IntegrityError)


def _size(record: Record) -> int:
    return sum(map(len, record.bodies.values())) + 4096


def _has_ended(record: Record) -> bool:
    return record.call.outcome != "pending"
