"""The listening socket and the HTTP server on it."""

import asyncio
import errno
import os
import socket
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from functools import partial

import uvicorn
from starlette.types import ASGIApp

from proxy.base.errors import SettingsError
from proxy.base.settings import Settings
from proxy.relay.server.connection import BoundedConnection

_BACKLOG = 2048
_KEEP_ALIVE_S = 75  # longer than clients keep an idle connection, so that they close it first


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # what a signal means is for the command to say


class Listener:
    """Takes its port as it is made, and serves an app on an event loop of its own."""

    def __init__(self, settings: Settings) -> None:
        self._socket = _listen(settings.host, settings.port)
        self.port: int = self._socket.getsockname()[1]
        self.url = _url(settings.host, self.port)
        self._drain_timeout = settings.drain_timeout
        self._server = _Server(
            uvicorn.Config(
                "",  # `run` brings the app
                interface="asgi3",
                http=partial(BoundedConnection, settings.idle_timeout),  # type: ignore[arg-type]
                lifespan="off",
                ws="none",
                log_config=None,
                access_log=False,
                server_header=False,
                proxy_headers="FORWARDED_ALLOW_IPS" in os.environ,  # tells clients apart behind a load balancer
                backlog=_BACKLOG,
                timeout_keep_alive=_KEEP_ALIVE_S,
            )
        )

    def run(
        self,
        app: ASGIApp,
        on_ready: Callable[[], None],
        before_cancelling: Callable[[], None],
        after_last_call: Callable[[], Awaitable[None]],
    ) -> None:
        async def serve() -> None:
            serving = asyncio.create_task(self._server.serve([self._socket]))
            on_ready()
            while not (serving.done() or self._server.should_exit):
                await asyncio.wait([serving], timeout=0.1)
            await asyncio.wait([serving], timeout=self._drain_timeout)
            before_cancelling()
            await self._cancel_calls()
            await after_last_call()
            for connection in list(self._server.server_state.connections):
                connection.transport.abort()
            await serving

        self._server.config.app = app
        with asyncio.Runner(loop_factory=self._server.config.get_loop_factory()) as runner:
            runner.run(serve())

    def stop(self) -> None:
        """The first time, let the calls in flight finish."""
        self._server.force_exit = self._server.should_exit
        self._server.should_exit = True

    async def _cancel_calls(self) -> None:
        self._server.force_exit = True
        unfinished = list(self._server.server_state.tasks)
        for task in unfinished:
            task.cancel()
        await asyncio.gather(*unfinished, return_exceptions=True)


def _url(host: str, port: int) -> str:
    if host in ("0.0.0.0", "::"):
        host = "127.0.0.1"
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=_BACKLOG)
    except OSError as error:
        taken = error.errno == errno.EADDRINUSE
        reason = "the port is already in use; choose another with --port" if taken else error.strerror
        raise SettingsError(f"cannot listen on {host}:{port}: {reason}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # accepted connections inherit it
    return listener
