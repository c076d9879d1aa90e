"""The one thread that writes calls to the store.

Whatever has queued up goes into one transaction, so under load many calls share a commit. A caller waits for its
commit, but never for long: when the store is locked, full or away, calls go on, their records wait in a bounded
backlog, and the thread keeps trying. What does not fit in the backlog is counted, never dropped in silence.
"""

import asyncio
import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from sqlalchemy.exc import InterfaceError, OperationalError

from proxy.store.database import LOCK_WAIT_S, Database, cause
from proxy.store.records import Record, Session
from proxy.store.rows import RowWriter

log = logging.getLogger("shimtap")

_BACKLOG_BYTES = 128 * 2**20
_RETRY_S = 1.0
_WAIT_WHILE_FAILING_S = 0.1


@dataclass(slots=True)
class Entry:
    """A call on its way into the store. It may be written twice: as it begins, and when it has ended."""

    session: Session
    stored: set[str] = field(default_factory=set)  # slots, in the session with the id below
    stored_in: str = ""
    on_settled: Callable[[], object] | None = None


@dataclass(frozen=True, slots=True)
class Health:
    error: str | None  # why recording is failing, if it is
    waiting: int  # ended calls that could not be written yet
    lost: int  # ended calls that never will be

    @property
    def missed(self) -> int:
        return self.waiting + self.lost


class Recorder:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._rows = RowWriter(database.engine.dialect.name)
        self._changed = threading.Condition()
        self._queue: dict[str, tuple[Entry, Record]] = {}  # by call id, so that an end replaces an unwritten beginning
        self._fresh = False
        self._closing = False
        self._error: str | None = None
        self._lost = 0
        self._thread = threading.Thread(target=self._work, name="recorder", daemon=True)
        self._thread.start()

    def put(self, entry: Entry, record: Record) -> None:
        """Queue the state of a call. `record` must not change afterwards."""
        with self._changed:
            self._queue[record.call.id] = (entry, record)
            self._fresh = True
            self._changed.notify()

    async def commit(self, entry: Entry, record: Record) -> None:
        """Queue an ended call, and return when it is committed or the store has had its chance."""
        loop = asyncio.get_running_loop()
        settled = asyncio.Event()
        entry.on_settled = lambda: loop.call_soon_threadsafe(settled.set)
        self.put(entry, record)
        timer = loop.call_later(_WAIT_WHILE_FAILING_S if self._error else LOCK_WAIT_S + 1, self._give_up, settled)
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
        if missed := self.health.missed:
            log.error("%d calls were not recorded", missed)

    def _give_up(self, settled: asyncio.Event) -> None:
        self._report_failing(self._error or "the store does not answer")
        settled.set()

    def _work(self) -> None:
        closing = False
        while not closing:
            with self._changed:
                self._changed.wait_for(lambda: self._fresh or self._closing, _RETRY_S if self._queue else None)
                batch, closing, self._fresh = list(self._queue.values()), self._closing, False
            if batch:
                self._attempt(batch)
            del batch  # it would otherwise stay in memory for as long as the proxy is idle

    def _attempt(self, batch: list[tuple[Entry, Record]]) -> None:
        try:
            self._write(batch)
        except (OperationalError, InterfaceError, OSError) as error:
            self._report_failing(cause(error))
            self._shed_backlog()
        except Exception as error:  # the fault is in some record, which must not take the others with it
            if len(batch) > 1:
                for item in batch:
                    self._attempt([item])
            else:
                log.error("call %s cannot be recorded: %s", batch[0][1].call.id, cause(error))
                self._dequeue(batch, lost=True)
        else:
            self._dequeue(batch, lost=False)
            if self._error:
                self._error = None
                log.warning("recording works again; %d calls were lost", self._lost)
        for entry, record in batch:
            if _has_ended(record) and (settle := entry.on_settled):
                entry.on_settled = None
                with suppress(RuntimeError):  # the loop has closed
                    settle()

    def _write(self, batch: list[tuple[Entry, Record]]) -> None:
        try:
            with self._database.writing() as connection:
                sessions = {entry.session.name: entry.session for entry, _ in batch}
                # In one order, so that two instances cannot deadlock.
                ids = {name: self._rows.join(connection, sessions[name]) for name in sorted(sessions)}
                for entry, record in batch:
                    record.call.session_id = ids[entry.session.name]
                    if entry.stored_in != record.call.session_id:  # new, or pruned since the call began
                        entry.stored = set()
                self._rows.put(connection, [(record, entry.stored) for entry, record in batch])
        except BaseException:
            self._rows.forget()
            raise
        for entry, record in batch:
            entry.stored, entry.stored_in = set(record.bodies), record.call.session_id

    def _dequeue(self, batch: list[tuple[Entry, Record]], *, lost: bool) -> None:
        with self._changed:
            for _, record in batch:
                if self._queue.get(record.call.id, (None, None))[1] is record:
                    del self._queue[record.call.id]
                    self._lost += lost and _has_ended(record)

    def _shed_backlog(self) -> None:
        with self._changed:
            newest_first, size = list(reversed(self._queue.values())), 0
        for position, (_, record) in enumerate(newest_first):
            size += sum(map(len, record.bodies.values())) + 4096
            if size > _BACKLOG_BYTES:
                self._dequeue(newest_first[position:], lost=True)
                return

    def _report_failing(self, reason: str) -> None:
        was_failing, self._error = self._error, reason
        if not was_failing:
            log.error("recording is failing (%s); calls go on, and are written when it works again", reason)


def _has_ended(record: Record) -> bool:
    return record.call.outcome != "pending"
