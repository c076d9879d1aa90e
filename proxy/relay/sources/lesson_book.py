"""The lessons of all upstreams: in memory for the calls, and in the store for other runs and instances."""

import asyncio
import logging
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from cachetools import LRUCache

from proxy.base.errors import StoreError
from proxy.base.records import now_ms
from proxy.store.database import Database
from proxy.store.workarounds import Subject, read_lessons, write_lessons
from shims.errors.workarounds.changes import Scope
from shims.errors.workarounds.lessons import Lesson, scope_of

log = logging.getLogger("shimtap")

_REREAD_S = 30  # how soon another instance's lessons, or `doctor --forget`, take effect
_FIRST_READ_WAIT_S = 0.5
_SUBJECTS = 2000
_LESSONS_PER_SUBJECT = 64


class LessonBook:
    """Only the first call waits for the store, and not for long. Without it, lessons last as long as the process."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._lessons: LRUCache[Subject, list[Lesson]] = LRUCache(_SUBJECTS)
        self._store_thread = ThreadPoolExecutor(1, "shimtap-lessons")  # one, so that reads and writes keep their order
        self._reading: asyncio.Task[None] | None = None
        self._read_at = 0.0
        self._first_wait_ends = 0.0
        self._unread_changes: set[Subject] = set()  # made since the latest read began

    async def about(self, subject: Subject) -> list[Lesson]:
        now = time.monotonic()
        if self._reading is None or (self._reading.done() and now - self._read_at > _REREAD_S):
            self._first_wait_ends = self._first_wait_ends or now + _FIRST_READ_WAIT_S
            self._read_at = now
            self._reading = asyncio.create_task(self._read())
        if now < self._first_wait_ends and not self._reading.done():
            await asyncio.wait([self._reading], timeout=self._first_wait_ends - now)
        return self._current(subject)

    def revise(self, subject: Subject, learnt: Sequence[Lesson], unlearnt: Sequence[Lesson]) -> list[Lesson]:
        """Returns the proofs that are news."""
        before = self._current(subject)
        known = {(lesson.workarounds, lesson.audience) for lesson in before if lesson.proven}
        renewed = {(lesson.workarounds, lesson.audience) for lesson in learnt}
        kept = [each for each in before if each not in unlearnt and (each.workarounds, each.audience) not in renewed]
        lessons = _within_limit([*learnt, *kept])
        self._lessons[subject] = lessons
        self._unread_changes.add(subject)
        self._store_thread.submit(self._write, subject, lessons)
        return [lesson for lesson in learnt if lesson.proven and (lesson.workarounds, lesson.audience) not in known]

    async def close(self) -> None:
        await asyncio.to_thread(self._store_thread.shutdown)

    def _current(self, subject: Subject) -> list[Lesson]:
        now = now_ms()
        return [lesson for lesson in self._lessons.get(subject, ()) if lesson.expires_at > now]

    async def _read(self) -> None:
        self._unread_changes.clear()
        try:
            stored = await asyncio.wrap_future(self._store_thread.submit(read_lessons, self._database))
        except StoreError:
            return  # the recorder reports a store that is down
        changed = {subject: self._current(subject) for subject in self._unread_changes}
        self._lessons.clear()
        self._lessons.update(stored | changed)

    def _write(self, subject: Subject, lessons: list[Lesson]) -> None:
        try:
            write_lessons(self._database, subject, lessons)
        except StoreError as error:
            log.warning("what was learnt of %s is not kept: %s", subject.model, error)


def _within_limit(newest_first: list[Lesson]) -> list[Lesson]:
    """Those of single conversations go first, so that many conversations cannot crowd out what all of them need."""
    by_worth = sorted(newest_first, key=lambda lesson: scope_of(lesson) is Scope.CONVERSATION)
    dropped = set(by_worth[_LESSONS_PER_SUBJECT:])
    return [lesson for lesson in newest_first if lesson not in dropped]
