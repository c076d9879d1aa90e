"""An HTTP/1.1 transport for httpx that hands over all that one network read brought.

httpx's own transport parses in Python and yields each HTTP chunk apart. A fast model sends hundreds in one read, and
each would then be framed, translated and written on its own. This one parses with llhttp.
"""

import asyncio
import re
import socket
import ssl
from collections import defaultdict
from collections.abc import AsyncIterator, Callable
from typing import Any

import httpx2 as httpx
from aiohappyeyeballs import start_connection

from proxy.relay.upstreams.connection import Connection, ResponseInProgress
from proxy.relay.upstreams.keepalive import keep_alive

Origin = tuple[str, str, int]  # scheme, host and port

_KEEP_IDLE_S = 45  # spans most tool runs, so that the next turn pays for no TLS handshake
_NEXT_ADDRESS_AFTER_S = 0.25
_DEFAULT_PORTS = {"http": 80, "https": 443}
_BREAKS_A_HEADER = re.compile(rb"[\r\n\0]")


class BurstTransport(httpx.AsyncBaseTransport):
    """Direct connections only, pooled by origin and without a limit."""

    def __init__(self, tls: Callable[[], ssl.SSLContext]) -> None:
        self._tls = tls
        self._idle: defaultdict[Origin, dict[Connection, asyncio.TimerHandle]] = defaultdict(dict)

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        url, timeouts = request.url, request.extensions["timeout"]
        origin = (url.scheme, url.raw_host.decode(), url.port or _DEFAULT_PORTS[url.scheme])
        # A request is written once. If the connection then breaks, the server may have read it and will bill for it.
        connection = self._take_idle(origin) or await self._connect(origin, timeouts["connect"])
        return await self._exchange(origin, connection, request)

    async def aclose(self) -> None:
        for origin in list(self._idle):
            while connection := self._take_idle(origin):
                connection.close()

    async def _exchange(self, origin: Origin, connection: Connection, request: httpx.Request) -> httpx.Response:
        try:
            response = connection.send(request.method, _head(request), request.content)
            await connection.headers(request.extensions["timeout"]["read"])
        except BaseException:
            connection.close()
            raise
        body = _Body(
            connection, response, request.extensions["timeout"]["read"], lambda: self._keep(origin, connection)
        )
        return httpx.Response(response.status, headers=response.headers, stream=body)

    async def _connect(self, origin: Origin, patience: float) -> Connection:
        scheme, host, port = origin
        loop = asyncio.get_running_loop()
        tls: dict[str, Any] = {"ssl": self._tls(), "server_hostname": host} if scheme == "https" else {}
        try:
            async with asyncio.timeout(patience):
                addresses = await loop.getaddrinfo(host, port, type=socket.SOCK_STREAM)
                raw = await start_connection(addresses, happy_eyeballs_delay=_NEXT_ADDRESS_AFTER_S)
                keep_alive(raw)
                _, connection = await loop.create_connection(Connection, sock=raw, **tls)
        except TimeoutError as error:
            raise httpx.ConnectTimeout(f"no connection in {patience:g} s") from error
        except OSError as error:
            raise httpx.ConnectError(str(error)) from error
        return connection

    def _keep(self, origin: Origin, connection: Connection) -> None:
        def expire() -> None:
            del self._idle[origin][connection]
            connection.close()

        self._idle[origin][connection] = asyncio.get_running_loop().call_later(_KEEP_IDLE_S, expire)

    def _take_idle(self, origin: Origin) -> Connection | None:
        idle = self._idle[origin]
        while idle:
            connection, expiry = idle.popitem()  # the latest, which is the likeliest to be open
            expiry.cancel()
            if connection.is_quiet:
                return connection
            connection.close()
        return None


class _Body(httpx.AsyncByteStream):
    def __init__(
        self, connection: Connection, response: ResponseInProgress, patience: float, keep: Callable[[], None]
    ) -> None:
        self._connection = connection
        self._response = response
        self._patience = patience
        self._keep = keep

    async def __aiter__(self) -> AsyncIterator[bytes]:
        while data := await self._connection.read(self._patience):
            yield data

    async def aclose(self) -> None:
        if self._response.leaves_connection_usable and self._connection.is_reusable:
            self._keep()
        else:  # which is what cancels an unfinished reply
            self._connection.close()


def _head(request: httpx.Request) -> bytes:
    lines = [b"%b %b HTTP/1.1" % (request.method.encode(), request.url.raw_path)]
    for name, value in request.headers.raw:
        if _BREAKS_A_HEADER.search(name + value):
            raise httpx.LocalProtocolError("a header holds a line break")
        lines.append(b"%b: %b" % (name, value))
    return b"\r\n".join([*lines, b"", b""])
