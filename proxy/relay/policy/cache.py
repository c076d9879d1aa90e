"""The workarounds that were learned: in memory for the calls, and in the store for other runs and instances."""

import asyncio
import logging
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from cachetools import LRUCache

from proxy.base.errors import StoreError
from proxy.base.records import now_ms
from proxy.store.database import Database
from proxy.store.workarounds import ModelKey, read_workarounds, write_workarounds
from shims.errors.workarounds.changes import Scope
from shims.errors.workarounds.learned import LearnedWorkaround
from shims.model import Request

log = logging.getLogger("shimtap")

_REREAD_S = 30  # how soon another instance's workarounds, or `doctor --forget`, take effect
_FIRST_READ_WAIT_S = 0.5
_KEYS = 2000
_PER_KEY = 64


class WorkaroundCache:
    """Learned workarounds. Only the first call waits for the store, briefly; without a store they stay in memory."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._learned: LRUCache[ModelKey, list[LearnedWorkaround]] = LRUCache(_KEYS)
        self._calls_since_test: LRUCache[tuple[ModelKey, LearnedWorkaround], int] = LRUCache(_KEYS)
        self._store_thread = ThreadPoolExecutor(
            1, "shimtap-workarounds"
        )  # one, so that reads and writes keep their order
        self._reading: asyncio.Task[None] | None = None
        self._read_at = 0.0
        self._first_wait_ends = 0.0
        self._unread_changes: set[ModelKey] = set()  # made since the latest read began

    async def about(self, key: ModelKey) -> list[LearnedWorkaround]:
        now = time.monotonic()
        if self._reading is None or (self._reading.done() and now - self._read_at > _REREAD_S):
            self._first_wait_ends = self._first_wait_ends or now + _FIRST_READ_WAIT_S
            self._read_at = now
            self._reading = asyncio.create_task(self._read())
        if now < self._first_wait_ends and not self._reading.done():
            await asyncio.wait([self._reading], timeout=self._first_wait_ends - now)
        return self.current(key)

    def due_for_test(
        self, key: ModelKey, learned: Sequence[LearnedWorkaround], request: Request
    ) -> LearnedWorkaround | None:
        """Count a call that has these, and return the one that it is to go without."""
        due = None
        for each in learned:
            if not each.can_be_tested_by(request):
                continue
            calls = self._calls_since_test.get((key, each), 0)
            if due is None and calls >= each.retest_after:
                due = each
                self._calls_since_test[key, each] = 0
            else:
                self._calls_since_test[key, each] = calls + 1
        return due

    def revise(
        self, key: ModelKey, added: Sequence[LearnedWorkaround], disproved: Sequence[LearnedWorkaround] = ()
    ) -> None:
        replaced = {each.identity for each in (*added, *disproved)}
        kept = [each for each in self.current(key) if each.identity not in replaced]
        learned = _within_limit([*added, *kept])
        self._learned[key] = learned
        self._unread_changes.add(key)
        self._store_thread.submit(self._write, key, learned)

    async def close(self) -> None:
        await asyncio.to_thread(self._store_thread.shutdown)

    def current(self, key: ModelKey) -> list[LearnedWorkaround]:
        now = now_ms()
        return [each for each in self._learned.get(key, ()) if each.expires_at > now]

    async def _read(self) -> None:
        self._unread_changes.clear()
        try:
            stored = await asyncio.wrap_future(self._store_thread.submit(read_workarounds, self._database))
        except StoreError:
            return  # the recorder reports a store that is down
        changed = {key: self.current(key) for key in self._unread_changes}
        self._learned.clear()
        self._learned.update(stored | changed)

    def _write(self, key: ModelKey, learned: list[LearnedWorkaround]) -> None:
        try:
            write_workarounds(self._database, key, learned)
        except StoreError as error:
            log.warning("what was learned of %s is not kept: %s", key.model, error)


def _within_limit(newest_first: list[LearnedWorkaround]) -> list[LearnedWorkaround]:
    """Drop the workarounds of single conversations first, so that they cannot crowd out what all calls need."""
    by_worth = sorted(newest_first, key=lambda each: each.scope is Scope.CONVERSATION)
    dropped = set(by_worth[_PER_KEY:])
    return [each for each in newest_first if each not in dropped]
