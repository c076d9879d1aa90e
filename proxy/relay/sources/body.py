"""The body of a response, from a network or known in advance."""

import asyncio
import time
from collections import deque
from collections.abc import Iterable
from typing import Protocol

from proxy.base.call_errors import CallFailed
from proxy.relay.call.record import CallRecord
from shims.model import Failure
from shims.wire.framing import shape_of

MAX_REPLY_BYTES = 256 * 2**20


class Chunks(Protocol):
    async def read(self) -> bytes:
        """Whatever has arrived, or b"" at the end. Raises `StreamCut` if the connection breaks or stalls."""

    async def close(self) -> None:
        """Let go, cancelling the reply if it is unfinished."""


class ResponseBody:
    """Chunks that go into the call's record as they are read, up to a limit on their size."""

    def __init__(self, chunks: Chunks, record: CallRecord) -> None:
        self._chunks = chunks
        self._record = record
        self._size = 0
        self._peeked: list[bytes] = []
        self._awaited: asyncio.Task[bytes] | None = None  # a read that `peek` began and did not see the end of

    async def opening(self) -> bytes:
        """The first read that is more than white space. `read` still gives all of the body."""
        for data in self._peeked:
            if shape_of(data):
                return data
        while data := await self._next():
            self._peeked.append(data)
            if shape_of(data):
                break
        return data

    async def peek(self, patience: float | None) -> bytes:
        """One more read, or b"" if none comes in time. Whatever it brings, a failure too, `read` still gives."""
        self._awaited = self._awaited or asyncio.create_task(self._from_source())
        await asyncio.wait([self._awaited], timeout=patience)
        if not self._awaited.done() or self._awaited.exception():
            return b""
        if data := await self._next():
            self._peeked.append(data)
        return data

    async def read(self) -> bytes:
        if self._peeked:
            peeked = b"".join(self._peeked)
            self._peeked = []
            return peeked
        return await self._next()

    async def read_all(self, limit: int = MAX_REPLY_BYTES) -> bytes:
        """Read to the end, or until the limit is passed."""
        body = bytearray()
        while len(body) < limit and (data := await self.read()):
            body += data
        return bytes(body)

    async def aclose(self) -> None:
        if self._awaited:
            self._awaited.cancel()
            await asyncio.gather(self._awaited, return_exceptions=True)
        await self._chunks.close()

    async def _next(self) -> bytes:
        if self._awaited is None:
            return await self._from_source()
        data = await self._awaited
        self._awaited = None
        return data

    async def _from_source(self) -> bytes:
        data = await self._chunks.read()
        self._size += len(data)
        if self._size > MAX_REPLY_BYTES:
            raise CallFailed(Failure(502, f"the reply is larger than the limit of {MAX_REPLY_BYTES >> 20} MiB"))
        if data:
            self._record.received(data)
        return data


class CannedChunks:
    """Chunks that are known in advance. Each comes when so many milliseconds have passed."""

    def __init__(self, pieces: Iterable[tuple[float, bytes]]) -> None:
        self._pieces = deque((at_ms, data) for at_ms, data in pieces if data)
        self._began = time.monotonic()

    async def read(self) -> bytes:
        if not self._pieces:
            return b""
        at_ms, _ = self._pieces[0]
        await asyncio.sleep(max(self._began + at_ms / 1000 - time.monotonic(), 0))
        return self._pieces.popleft()[1]

    async def close(self) -> None:
        self._pieces.clear()
