"""One HTTP/1.1 connection to an upstream, for `transport`. It fails with httpx's exceptions."""

import asyncio
import selectors
from collections.abc import Callable
from typing import cast

import httpx2 as httpx
from httptools import HttpParserError, HttpParserUpgrade, HttpResponseParser

_MAX_HEAD_BYTES = 2**20
_MAX_UNREAD_BYTES = 2**19  # beyond this the upstream is made to wait for a slow client
_Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)  # neither needs a descriptor of its own
_FRAMING_HEADERS = (b"content-length", b"transfer-encoding")


class ResponseInProgress:
    """What the parser has made of a response so far. The `on_` methods are its callbacks."""

    def __init__(self, method: str) -> None:
        self.status = 0  # set once the headers are whole
        self.headers: list[tuple[bytes, bytes]] = []
        self.chunks: list[bytes] = []
        self.complete = False
        self.leaves_connection_usable = False
        self.on_body = self.chunks.append
        self._has_no_body = method == "HEAD"
        self._parser = HttpResponseParser(self)
        self._parser.set_dangerous_leniencies(lenient_optional_cr_before_lf=True, lenient_spaces_after_chunk_size=True)

    def feed(self, data: bytes) -> None:
        self._parser.feed_data(data)

    @property
    def ends_with_connection(self) -> bool:
        return bool(self.status) and not any(name.lower() in _FRAMING_HEADERS for name, _ in self.headers)

    def on_message_begin(self) -> None:
        if self.complete:
            raise ValueError("a second response to one request")

    def on_header(self, name: bytes, value: bytes) -> None:
        if not self.status:  # else it is a trailer
            self.headers.append((name, value))

    def on_headers_complete(self) -> None:
        if (status := self._parser.get_status_code()) < 200:  # an interim response
            self.headers.clear()
            return
        self.status = status
        self.complete = self._has_no_body

    def on_message_complete(self) -> None:
        if self.status:
            self.complete = True
            self.leaves_connection_usable = self._parser.should_keep_alive()


class Connection(asyncio.Protocol):
    """Carries one exchange at a time. Bytes that came before a break are read before the break is raised."""

    _transport: asyncio.Transport

    def __init__(self) -> None:
        self._response = ResponseInProgress("")
        self._failure: httpx.TransportError | None = None
        self._waiter: asyncio.Future[bool] | None = None  # gets whether something happened in time
        self._received = 0  # in this exchange
        self._unread = 0

    @property
    def is_open(self) -> bool:
        return not self._transport.is_closing()

    @property
    def is_reusable(self) -> bool:
        """Whether another request may follow. None may if the answer came while this one was still being sent."""
        return self.is_open and not (self._unread > _MAX_UNREAD_BYTES or self._transport.get_write_buffer_size())

    @property
    def is_quiet(self) -> bool:
        """Whether an idle connection is open still. Its end may have arrived since the event loop last looked."""
        if not self.is_open:
            return False
        with _Selector() as selector:
            selector.register(self._transport.get_extra_info("socket").fileno(), selectors.EVENT_READ)
            return not selector.select(0)

    def send(self, method: str, head: bytes, body: bytes) -> ResponseInProgress:
        """Does not wait, so an upstream that stops reading runs into the time limit of `headers`."""
        self._response = ResponseInProgress(method)
        self._received = self._unread = 0
        if self.is_open:
            self._transport.writelines([head, body])
        return self._response

    async def headers(self, patience: float) -> None:
        await self._until(lambda: self._response.status > 0, patience)

    async def read(self, patience: float) -> bytes:
        """All of the body that has arrived, or b"" at its end."""
        response = self._response
        await self._until(lambda: bool(response.chunks) or response.complete, patience)
        data = b"".join(response.chunks)
        response.chunks.clear()
        if self._unread > _MAX_UNREAD_BYTES and self.is_open:
            self._transport.resume_reading()
        self._unread = 0
        return data

    def close(self) -> None:
        self._transport.abort()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self._received += len(data)
        try:
            self._response.feed(data)
        except (HttpParserError, HttpParserUpgrade):
            self._fail(httpx.RemoteProtocolError("it does not speak HTTP"))
        if not self._response.status and self._received > _MAX_HEAD_BYTES:
            self._fail(httpx.RemoteProtocolError("its headers never end"))
        was_reading = self._unread <= _MAX_UNREAD_BYTES
        self._unread += len(data) if self._response.chunks else 0
        if was_reading and self._unread > _MAX_UNREAD_BYTES and self.is_open:
            self._transport.pause_reading()
        self._wake(True)

    def connection_lost(self, error: Exception | None) -> None:
        if error is None and self._failure is None and self._response.ends_with_connection:
            self._response.complete = True
        self._failure = self._failure or httpx.ReadError("it closed the connection")
        self._wake(True)

    def _fail(self, failure: httpx.TransportError) -> None:
        self._failure = failure
        self.close()

    async def _until(self, ready: Callable[[], bool], patience: float) -> None:
        while not ready():
            if self._failure:
                raise self._failure
            loop = asyncio.get_running_loop()
            self._waiter = loop.create_future()
            timer = loop.call_later(patience, self._wake, False)
            try:
                if not await self._waiter:
                    raise httpx.ReadTimeout(f"nothing came for {patience:g} s")
            finally:
                timer.cancel()

    def _wake(self, in_time: bool) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(in_time)
