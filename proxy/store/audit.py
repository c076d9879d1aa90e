"""Keep damage from spreading to new calls.

A request is packed against a base in memory, so it would rest on the stored base even if that had been damaged since.
Reading the base back first would delay the call. So that is done afterwards, while the recorder has nothing else to do,
and a request whose base cannot be read is stored again, whole. Those after it rest on it, and are repaired with it.
"""

import logging
import time
from dataclasses import dataclass

import zstandard
from cachetools import LRUCache

from proxy.store import tables
from proxy.store.bodies import BodyReader, Unreadable
from proxy.store.database import Database
from proxy.store.deltas import BodyKey
from proxy.store.rope import Body, checksum
from proxy.store.rows import Packed

log = logging.getLogger("shimtap")

_HELD_BYTES = 8 * 2**20
_QUIET_S = 0.025  # how long the recorder must have had nothing to write
_AT_EXIT_S = 0.5
_REST_FACTOR = 50  # so checking takes a fiftieth of the time at most

_bodies = tables.bodies.c


@dataclass(frozen=True, slots=True)
class _Unchecked:
    key: BodyKey
    body: Body
    base: BodyKey


class Audit:
    """For the recorder's thread."""

    def __init__(self, database: Database) -> None:
        self._database = database
        # For the newest request of each chain, the oldest one that has not been checked.
        self._unchecked: LRUCache[BodyKey, _Unchecked] = LRUCache(_HELD_BYTES, _weight)
        self._rest_until = 0.0

    def note(self, written: list[Packed]) -> None:
        for key, body, delta in written:
            if delta.base and delta.base[0] != key[0]:
                self._unchecked[key] = self._unchecked.pop(delta.base, _Unchecked(key, body, delta.base))

    @property
    def due_in(self) -> float | None:
        """Seconds until `check_one`, or None if there is nothing to check."""
        return max(self._rest_until - time.monotonic(), _QUIET_S) if self._unchecked else None

    def check_one(self) -> None:
        _, request = self._unchecked.popitem()
        began = time.thread_time()
        try:
            BodyReader(self._database).read(request.base)
        except Unreadable:
            self._store_whole(request)
        self._rest_until = time.monotonic() + _REST_FACTOR * (time.thread_time() - began)

    def finish(self) -> None:
        deadline = time.monotonic() + _AT_EXIT_S
        while self._unchecked and time.monotonic() < deadline:
            self.check_one()

    def _store_whole(self, request: _Unchecked) -> None:
        call_id, slot = request.key
        whole = dict.fromkeys(("base_call_id", "base_slot", "twin_start", "twin_end"), None)
        statement = tables.bodies.update().values(
            head=0, tail=0, data=zstandard.compress(bytes(request.body), 1), **whole
        )
        is_same = _bodies.checksum == checksum(request.body)
        with self._database.explained(), self._database.writing() as connection:
            changed = connection.execute(statement.where(_bodies.call_id == call_id, _bodies.slot == slot, is_same))
        if changed.rowcount:  # or else its session has been pruned
            log.warning("the stored request of call %s is damaged; later calls no longer rest on it", request.base[0])


def _weight(request: _Unchecked) -> int:
    return min(len(request.body) + 1024, _HELD_BYTES // 4)
