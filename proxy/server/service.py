"""Put the proxy together from its settings, and run it."""

import asyncio
import errno
import gc
import logging
import os
import socket
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from urllib.parse import urlsplit

import uvicorn

from proxy import monitoring
from proxy.errors import SettingsError
from proxy.relay import budget
from proxy.relay.relay import Relay
from proxy.relay.upstreams import Upstreams
from proxy.server.access import Access, is_loopback
from proxy.server.app import App
from proxy.settings import Settings
from proxy.store.database import Database

_BACKLOG = 2048
_OPEN_FILES = 10_240  # the most that macOS allows


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # what a signal means is for the command to say


class Service:
    """Once made, it is listening: connections wait in the backlog until `run` takes them."""

    def __init__(self, settings: Settings, fallback_key: str | None = None) -> None:
        access, upstreams = Access(settings), Upstreams(settings, fallback_key)
        self._socket = _listen(settings.host, settings.port)
        port = self._socket.getsockname()[1]
        host = "127.0.0.1" if settings.host in ("0.0.0.0", "::") else settings.host
        self.url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        for upstream in upstreams.named.values():
            target = urlsplit(upstream.url)
            if target.port == port and (target.hostname in (host, "localhost") and is_loopback(host)):
                raise SettingsError(f"the upstream {upstream.name} is this proxy itself")

        self.database = Database(settings.db, create=True)
        player = None
        if settings.replay:
            from proxy.replay.player import Player

            player = Player(settings, self.database)
        self.relay = Relay(settings, self.database, upstreams, player)
        self.app = App(self.relay, access)
        budget.install(self.relay)
        self._stop_monitoring = monitoring.install(self.app, self.relay)
        self._server = _Server(
            uvicorn.Config(
                self.app,
                interface="asgi3",
                lifespan="off",
                ws="none",
                log_config=None,
                access_log=False,
                server_header=False,
                proxy_headers="FORWARDED_ALLOW_IPS" in os.environ,  # tells clients apart behind a load balancer
                backlog=_BACKLOG,
                timeout_keep_alive=75,  # longer than clients keep an idle connection, so that they close it first
            )
        )

    def run(self, on_ready: Callable[[], None] = lambda: None) -> None:
        """Serve until `stop`."""
        logging.getLogger("uvicorn.error").setLevel(logging.CRITICAL)  # it takes a hang-up for an error of ours
        sys.setswitchinterval(0.001)  # a page being drawn in a thread then delays a call by a millisecond, not five
        gc.freeze()  # what has been imported is not garbage, and need not be looked at again
        gc.set_threshold(20_000)  # a request makes a few thousand objects, all freed without the collector
        with asyncio.Runner(loop_factory=self._server.config.get_loop_factory()) as runner:
            runner.run(self._serve(on_ready))
        self._stop_monitoring()

    def stop(self) -> None:
        """Take no new calls, and let those in flight finish. A second time, cut them short. Safe in any thread."""
        self._server.force_exit = self._server.should_exit
        self._server.should_exit = True

    async def _serve(self, on_ready: Callable[[], None]) -> None:
        serving = asyncio.create_task(self._server.serve([self._socket]))
        on_ready()
        while not (serving.done() or self._server.should_exit):
            await asyncio.wait([serving], timeout=0.1)
        await asyncio.wait([serving], timeout=self.relay.settings.drain_timeout)
        self.relay.stopping = self._server.force_exit = True
        unfinished = list(self._server.server_state.tasks)
        for task in unfinished:
            task.cancel()
        await asyncio.gather(*unfinished, return_exceptions=True)
        await self.relay.close()
        for connection in list(self._server.server_state.connections):
            connection.transport.abort()
        await serving


def allow_many_connections() -> None:
    """A call in flight takes two file descriptors, and a process often starts with room for only 1,024."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(_OPEN_FILES, hard)
        if 0 < soft < wanted:
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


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
