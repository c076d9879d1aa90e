"""The client's end of a call: when the headers go out, and what keeps a quiet stream alive."""

import asyncio
import time
from collections.abc import Callable
from typing import Protocol

from proxy.records import Headers
from proxy.relay.trace import Trace
from proxy.settings import Settings


class Client(Protocol):
    async def start(self, status: int, headers: Headers) -> None: ...

    async def send(self, data: bytes, *, last: bool) -> None: ...


class Outlet:
    """Headers wait for the first bytes of the reply, so that an early failure still gets its own status."""

    def __init__(self, client: Client, trace: Trace, settings: Settings) -> None:
        self.status = 200
        self.headers: Headers = {}
        self.started = False
        self._client = client
        self._trace = trace
        self._settings = settings
        self._last_sent = time.monotonic()
        self._timer: asyncio.TimerHandle | None = None
        self._pulse: asyncio.Task[None] | None = None

    async def send(self, data: bytes) -> None:
        if data:
            self._trace.sending(data, self.status, None if self.started else self.headers)
            await self._write(data, last=False)

    async def finish(self, data: bytes, *, apart: bool = False) -> None:
        """Commit the record, and only then let the client have the end of its reply."""
        self.stop_keepalives()
        if not self.started and not self.headers.get("content-type", "").startswith("text/event"):
            self.headers["content-length"] = str(len(data))
        self._trace.sending(data, self.status, None if self.started else self.headers)
        await self._trace.commit()
        if apart and self.started:
            await asyncio.sleep(0.05)  # long enough for the client to have read what came before
        await self._write(data, last=True)

    def keep_alive(self, keepalive: Callable[[], bytes]) -> None:
        async def pulse() -> None:
            while True:
                quiet = time.monotonic() - self._last_sent
                if self.started and quiet < self._settings.keepalive:
                    await asyncio.sleep(self._settings.keepalive - quiet)
                else:
                    await self.send(keepalive())

        def begin() -> None:
            self._pulse = asyncio.create_task(pulse())

        self._timer = asyncio.get_running_loop().call_later(self._settings.header_wait, begin)

    def stop_keepalives(self) -> None:
        if self._timer:
            self._timer.cancel()
        if self._pulse:
            self._pulse.cancel()

    async def _write(self, data: bytes, *, last: bool) -> None:
        self._last_sent = time.monotonic()
        if not self.started:
            self.started = True
            await self._client.start(self.status, self.headers)
        await self._client.send(data, last=last)
