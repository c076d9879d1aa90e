"""A bound on the requests that are in memory at once."""

from collections.abc import Iterator
from contextlib import contextmanager

from proxy.base.call_errors import CallFailed
from shims.model import Failure

_SMALL_REQUEST = 2**20  # these have room of their own, so that large ones cannot crowd them out
_RETRY_AFTER_S = 2
_BYTES_PER_VALUE = 16  # a parsed JSON value takes as much memory as so many bytes of ordinary text do


class InFlight:
    """Counts bytes as they arrive, so a client cannot take room by announcing what it never sends."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.held = 0

    @contextmanager
    def share(self) -> Iterator["Share"]:
        share = Share(self)
        try:
            yield share
        finally:
            share.resize(0)


class Share:
    """What one request holds of the room."""

    def __init__(self, all_calls: InFlight) -> None:
        self._all = all_calls
        self._size = 0

    def check(self, size: int) -> None:
        """Raise `CallFailed` if there is no room to grow to this size. A request that is alone always has room."""
        others, limit = self._all.held - self._size, self._all.limit
        room = limit + limit // 4 if size <= _SMALL_REQUEST else limit
        if others and size > self._size and others + size > room:
            message = f"shimtap has {limit >> 20} MiB of requests in flight, its limit (SHIMTAP_MAX_IN_FLIGHT_MB)"
            raise CallFailed(Failure(503, message, retry_after=_RETRY_AFTER_S))

    def resize(self, size: int) -> None:
        self.check(size)
        self._all.held += size - self._size
        self._size = size

    def hold_parsed(self, body: bytes) -> None:
        """Tiny values weigh more than their text. Counting them takes time, so it is done only when room is scarce."""
        values = sum(map(body.count, (b",", b"[", b"{"))) if self._all.held > self._all.limit // 16 else 0
        self.resize(max(len(body), min(values * _BYTES_PER_VALUE, self._all.limit // 4)))
