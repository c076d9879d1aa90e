"""The ASGI app.

Calls for a model go straight to the relay, with no framework in between. Everything else is for the viewer,
which is built when it is first needed.
"""

import asyncio
from collections.abc import Awaitable, Callable, Mapping

from starlette.types import ASGIApp, Receive, Scope, Send

from proxy import __version__
from proxy.base.call_errors import CallFailed
from proxy.base.inbound import Inbound, classify, joined_headers
from proxy.base.records import Headers
from proxy.base.settings import Settings
from proxy.relay.relay import Relay
from proxy.relay.server.access import Access
from proxy.relay.server.body import ClientGone, read_body
from proxy.relay.server.in_flight import InFlight
from proxy.store.recorder import Recorder
from shims.jsonio import dumps
from shims.model import Failure

_BASE_URL = "This is a base URL for agents and SDKs, which add their own paths to it. The viewer is at /."
ASK_FOR_A_PASSWORD = {"www-authenticate": 'Basic realm="shimtap"'}

OwnRoute = Callable[[], Awaitable[tuple[str, bytes]]]  # gives a content type and a body


class _Client:
    def __init__(self, send: Send, patience: float) -> None:
        self.started = self.finished = False
        self._send = send
        self._patience = patience

    async def start(self, status: int, headers: Headers) -> None:
        self.started = True
        pairs = [(name.encode(), value.encode(errors="replace")) for name, value in headers.items()]
        await self._send({"type": "http.response.start", "status": status, "headers": pairs})

    async def send(self, data: bytes, *, last: bool) -> None:
        """Waits while the client is not reading, which in turn stops us reading the upstream."""
        task = asyncio.current_task()
        assert task
        give_up = asyncio.get_running_loop().call_later(self._patience, task.cancel)
        self.finished = last
        try:
            await self._send({"type": "http.response.body", "body": data, "more_body": not last})
        finally:
            give_up.cancel()

    async def answer(self, status: int, content_type: str, body: bytes, headers: Headers | None = None) -> None:
        await self.start(status, {"content-type": content_type, "content-length": str(len(body)), **(headers or {})})
        await self.send(body, last=True)


class App:
    """Checks who is asking, and sends each request to the relay, the viewer or a route of the proxy's own."""

    def __init__(
        self,
        settings: Settings,
        relay: Relay,
        access: Access,
        recorder: Recorder,
        build_viewer: Callable[[], ASGIApp],
        own_routes: Mapping[str, OwnRoute],
    ) -> None:
        self._settings = settings
        self._recorder = recorder
        self._build_viewer = build_viewer
        self._own_routes = own_routes
        self._relay = relay
        self._access = access
        self._in_flight = InFlight(settings.max_in_flight_mb << 20)
        self._viewer: ASGIApp | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = joined_headers(scope["headers"])
        path, query = scope["raw_path"].decode(errors="replace"), scope["query_string"].decode(errors="replace")
        inbound = classify(scope["method"], path, query, headers, (scope.get("client") or ("",))[0])
        client = _Client(send, self._settings.idle_timeout)
        if path == "/healthz":
            await client.answer(200, "application/json", self._health())
        elif refusal := self._access.check(inbound):
            await self._turn_away(inbound, client, refusal)
        elif path in self._own_routes:
            await client.answer(200, *await self._own_routes[path]())
        elif not inbound.is_api_call and (inbound.method in ("GET", "HEAD") or not inbound.keys):
            await (self._viewer or await self._load_viewer())(scope, receive, send)
        elif inbound.is_base_url:
            await self._explain_base_url(inbound, client)
        elif headers.get("upgrade", "").lower() == "websocket":  # 426 makes Codex fall back to HTTP at once
            await self._turn_away(inbound, client, Failure(426, "shimtap does not speak WebSocket; use HTTP"))
        else:
            await self._take_call(inbound, client, receive)

    async def _take_call(self, inbound: Inbound, client: _Client, receive: Receive) -> None:
        settings = self._settings
        with self._in_flight.share() as share:
            try:
                async with asyncio.timeout(settings.idle_timeout):
                    inbound.body = await read_body(receive, inbound.headers, settings.max_body_mb << 20, share)
            except ClientGone:
                return
            except TimeoutError:
                refusal = Failure(408, "the request's body did not arrive in time")
            except CallFailed as error:
                refusal = error.failure
            else:
                await self._relay_call(inbound, client, receive)
                return
        await self._relay.handle(inbound, client, refusal)  # with its room given back, and what was read let go

    async def _relay_call(self, inbound: Inbound, client: _Client, receive: Receive) -> None:
        serving = asyncio.current_task()
        assert serving

        async def cancel_on_hang_up() -> None:
            await receive()
            if not client.finished:
                serving.cancel()

        watcher = asyncio.create_task(cancel_on_hang_up())
        try:
            await self._relay.handle(inbound, client)
        except asyncio.CancelledError:
            serving.uncancel()  # the call is recorded, and the server closes an unfinished response's connection
            if self._relay.stopping and not client.started:
                await self._turn_away(inbound, client, Failure(503, "shimtap is shutting down"))
        finally:
            watcher.cancel()

    async def _explain_base_url(self, inbound: Inbound, client: _Client) -> None:
        if inbound.method in ("GET", "HEAD"):
            await client.answer(200, "application/json", dumps({"name": "shimtap", "message": _BASE_URL}))
        else:
            await self._turn_away(inbound, client, Failure(404, _BASE_URL, "final"))

    async def _turn_away(self, inbound: Inbound, client: _Client, failure: Failure) -> None:
        """Refuse without a record, so that strangers cannot fill the store."""
        status, doc = inbound.dialect.error(failure)
        challenge = ASK_FOR_A_PASSWORD if status == 401 else {}
        await client.answer(status, "application/json", dumps(doc), challenge)

    def _health(self) -> bytes:
        """Always 200: a proxy that cannot record still serves calls, and must not be taken out of service for it."""
        health = self._recorder.health
        return dumps(
            {
                "status": "degraded" if health.error else "ok",
                "version": __version__,
                "recording": "failing" if health.error else "ok",
                "recording_error": health.error,
                "missed_calls": health.missed,
                "lost_calls": health.lost,
            }
        )

    async def _load_viewer(self) -> ASGIApp:
        self._viewer = await asyncio.to_thread(self._build_viewer)
        return self._viewer
