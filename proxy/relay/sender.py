"""The client's end of a call."""

import asyncio
import math
import time
from collections.abc import Callable
from typing import Protocol

from msgspec.structs import replace

from proxy.base.call_errors import CallFailed, ErrorResponse
from proxy.base.records import Headers
from proxy.base.settings import Settings
from proxy.relay.call.record import CallRecord
from shims.dialect import Dialect
from shims.jsonio import dumps
from shims.model import Failure, Json
from shims.reply.pipes import ClientStream, Ending
from shims.wire.framing import Shape, content_type

_READ_APART_S = 0.05  # long enough for the client to have read what came before


class Client(Protocol):
    async def start(self, status: int, headers: Headers) -> None: ...

    async def send(self, data: bytes, *, last: bool) -> None: ...


class ResponseSender:
    """Writes and records all that the client gets.

    Headers wait for the first bytes of the reply, so that an early failure still gets its own status. The last bytes
    wait until the record is committed.
    """

    def __init__(self, client: Client, dialect: Dialect, record: CallRecord, settings: Settings) -> None:
        self.status = 200
        self._headers: Headers = {}
        self._started = False
        self._client = client
        self._dialect = dialect
        self._record = record
        self._settings = settings
        self._stream: ClientStream | None = None
        self._keepalive: Callable[[], bytes] = bytes
        self._last_sent = time.monotonic()
        self._timer: asyncio.TimerHandle | None = None
        self._pulse: asyncio.Task[None] | None = None

    def expect(self, stream: ClientStream, *, tap: bool) -> None:
        """A reply is to come. If it is streamed and slow, the connection is kept alive."""
        self._stream = stream
        self._frame_as(stream.shape)
        self.keep_alive_with(stream.keepalive_for_tap if tap else stream.keepalive)
        if stream.shape != "whole" and not self._timer:
            self._headers["cache-control"] = "no-cache"
            self._timer = asyncio.get_running_loop().call_later(self._settings.header_wait, self._begin_keepalives)

    def keep_alive_with(self, keepalive: Callable[[], bytes]) -> None:
        self._keepalive = keepalive

    def stop_keepalives(self) -> None:
        if self._timer:
            self._timer.cancel()
        if self._pulse:
            self._pulse.cancel()

    def adopt(self, headers: Headers) -> None:
        """A source's headers. They are too late if a keep-alive has gone out."""
        self._headers |= {name: self._record.scrubber.text(value) for name, value in headers.items()}

    async def send(self, data: bytes) -> None:
        if data:
            self._note_sending(data)
            await self._write(data, last=False)

    async def finish(self, data: bytes, *, apart: bool = False) -> None:
        """`apart` is for bytes that the client notices only in a network read of their own."""
        self.stop_keepalives()
        if not self._headers.get("content-type", "").startswith("text/event"):
            self._headers["content-length"] = str(len(data))
        self._note_sending(data)
        await self._record.commit()
        if apart and self._started:
            await asyncio.sleep(_READ_APART_S)
        await self._write(data, last=True)

    async def answer_json(self, doc: Json) -> None:
        self._record.settle(None)
        self._frame_as("whole")
        await self.finish(dumps(doc))

    async def end_reply(self, ending: Ending) -> None:
        if ending.untold:
            await self.send(ending.data)
            await self._tell(self._scrubbed(ending.untold))
        elif ending.reply.end.failure:  # a tap, whose own bytes say so
            await self.finish(self._record.scrubber.error_body(ending.data))
        else:
            await self.finish(ending.data)

    async def fail(self, error: CallFailed) -> None:
        """Tell the client of a failure: in the source's own bytes if it would understand them, and else in ours."""
        failure = self._scrubbed(error.failure)
        self._record.settle(failure)
        if isinstance(error, ErrorResponse):
            self.adopt(error.headers)
            if self._can_pass(error):
                await self._finish_with_status(error.status, error.body)
                return
        await self._tell(failure)

    def _can_pass(self, error: ErrorResponse) -> bool:
        if self._started or not error.verbatim:
            return False
        is_json = error.body.lstrip().startswith((b"{", b"["))
        return is_json and self._dialect.is_plain_to_agents(error.failure, error.body)

    async def _tell(self, failure: Failure) -> None:
        stream = self._stream
        if stream and (self._started or self._is_noticed_only_in(stream, failure)):
            self._frame_as(stream.shape)
            await self.finish(stream.error(failure), apart=self._dialect.error_stands_alone)
        elif self._started:  # these bytes have no place for an error, so the response is left visibly unfinished
            self._record.abandon(self._record.call.outcome)
        else:
            if failure.retry_after is not None:
                self._headers.setdefault("retry-after", str(math.ceil(failure.retry_after)))
            if failure.kind == "final":
                self._headers["x-should-retry"] = "false"
            status, doc = self._dialect.error(failure)
            await self._finish_with_status(status, dumps(doc))

    def _is_noticed_only_in(self, stream: ClientStream, failure: Failure) -> bool:
        return failure.kind == "overflow" and self._dialect.overflow_in_stream and stream.shape != "whole"

    async def _finish_with_status(self, status: int, body: bytes) -> None:
        self.status = status
        self._frame_as("whole")
        await self.finish(body)

    def _frame_as(self, shape: Shape) -> None:
        self._headers["content-type"] = content_type(shape)

    def _scrubbed(self, failure: Failure) -> Failure:
        return replace(failure, message=self._record.scrubber.text(failure.message))

    def _begin_keepalives(self) -> None:
        async def pulse() -> None:
            while True:
                quiet = time.monotonic() - self._last_sent
                if self._started and quiet < self._settings.keepalive:
                    await asyncio.sleep(self._settings.keepalive - quiet)
                else:
                    await self.send(self._keepalive())

        self._pulse = asyncio.create_task(pulse())

    def _note_sending(self, data: bytes) -> None:
        self._record.sending(data, self.status, None if self._started else self._headers)

    async def _write(self, data: bytes, *, last: bool) -> None:
        self._last_sent = time.monotonic()
        if not self._started:
            self._started = True
            await self._client.start(self.status, self._headers)
        await self._client.send(data, last=last)
