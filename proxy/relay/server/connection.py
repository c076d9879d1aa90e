"""Limits on a connection, which hold before any request has reached the app: the size of headers, and time."""

import asyncio
from http import HTTPStatus
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from shims.jsonio import dumps

MAX_HEAD_BYTES = 64 * 2**10

_HEAD_TIMEOUT_S = 60
_MAX_PIPELINED = 32  # requests that were sent without waiting for an answer
_GRACE_S = 1  # for the app to answer and record a timeout itself, or for a client to read a refusal


class BoundedConnection(HttpToolsProtocol):
    """uvicorn's protocol, which by itself takes headers of any size and waits for them forever."""

    def __init__(self, idle_timeout: float, **for_uvicorn: Any) -> None:
        super().__init__(**for_uvicorn)
        self._idle_timeout = idle_timeout
        self._bytes_without_body = 0  # in a row: headers, but also trailers and the extensions of chunks
        self._is_request_whole = False
        self._is_refused = False
        self._read_deadline: asyncio.TimerHandle | None = None
        self._write_deadline: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._expect_request()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._stop_waiting()
        if self._write_deadline:
            self._write_deadline.cancel()

    def data_received(self, data: bytes) -> None:
        if self._is_refused:
            return
        self._bytes_without_body += len(data)
        self._is_request_whole = False
        super().data_received(data)
        if self._bytes_without_body > MAX_HEAD_BYTES:
            self._refuse_headers()
        elif not (self._read_deadline or (self._is_request_whole and self._is_app_busy)):
            self._expect_request()

    def on_message_begin(self) -> None:
        self._is_request_whole = False
        if not self._is_refused:
            self._stop_waiting()
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        self._bytes_without_body = 0
        if len(self.url) + sum([len(name) + len(value) + 4 for name, value in self.headers]) > MAX_HEAD_BYTES:
            self._refuse_headers()
        elif len(self.pipeline) >= _MAX_PIPELINED:
            self._is_refused = True
            self.transport.abort()
        if not self._is_refused:
            super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._bytes_without_body = 0
        if not self._is_refused:
            super().on_body(body)

    def on_message_complete(self) -> None:
        self._bytes_without_body = 0
        if not self._is_refused:
            self._is_request_whole = True
            self._stop_waiting()
            super().on_message_complete()

    def pause_writing(self) -> None:
        """Closing is not enough for a client that has stopped reading, since that waits for it to read the rest."""
        super().pause_writing()
        self._write_deadline = self.loop.call_later(self._idle_timeout + _GRACE_S, self.transport.abort)

    def resume_writing(self) -> None:
        super().resume_writing()
        if self._write_deadline:
            self._write_deadline.cancel()

    @property
    def _is_app_busy(self) -> bool:
        return self.cycle is not None and not self.cycle.response_complete

    def _expect_request(self) -> None:
        self._read_deadline = self.loop.call_later(min(self._idle_timeout, _HEAD_TIMEOUT_S), self._time_out)

    def _stop_waiting(self) -> None:
        if self._read_deadline:
            self._read_deadline.cancel()
            self._read_deadline = None

    def _time_out(self) -> None:
        if self._is_app_busy:  # it is reading the body, and has its own limit for that
            self._read_deadline = self.loop.call_later(_GRACE_S, self._time_out)
        elif self._bytes_without_body:
            self._refuse(HTTPStatus.REQUEST_TIMEOUT, "the request's headers did not arrive in time")
        else:
            self.transport.close()

    def _refuse_headers(self) -> None:
        message = f"the request's URL and headers are larger than the limit of {MAX_HEAD_BYTES >> 10} KiB"
        self._refuse(HTTPStatus.REQUEST_HEADER_FIELDS_TOO_LARGE, message)

    def _refuse(self, status: HTTPStatus, message: str) -> None:
        if self._is_refused or self.transport.is_closing():
            return
        self._is_refused = True
        if self._is_app_busy:  # an answer now would land in the middle of another
            self.transport.abort()
            return
        body = dumps({"error": {"message": message, "type": "invalid_request_error", "code": status.value}})
        head = f"HTTP/1.1 {status.value} {status.phrase}\r\ncontent-type: application/json\r\n"
        self.transport.write(f"{head}content-length: {len(body)}\r\nconnection: close\r\n\r\n".encode() + body)
        # Closing while the client is still sending would reset the connection, and it might never see the answer.
        self.transport.write_eof()
        self._stop_waiting()
        self._read_deadline = self.loop.call_later(_GRACE_S, self.transport.abort)
