"""A server with the viewer and nothing else. It relays no call and records nothing, so a read-only store will do."""

from collections.abc import Callable

from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from proxy.base.inbound import classify, joined_headers
from proxy.base.settings import Settings
from proxy.relay.server.access import Access
from proxy.relay.server.app import ASK_FOR_A_PASSWORD
from proxy.relay.server.listener import Listener


class ViewerServer:
    """Serves the viewer alone, under the same rules of access as a proxy with these settings."""

    def __init__(self, settings: Settings, viewer: ASGIApp) -> None:
        self._access = Access(settings)
        self._viewer = viewer
        self._listener = Listener(settings)
        self.url = self._listener.url

    def run(self, on_ready: Callable[[], None]) -> None:
        async def nothing_to_close() -> None:
            pass

        self._listener.run(self._answer, on_ready, lambda: None, nothing_to_close)

    def stop(self) -> None:
        self._listener.stop()

    async def _answer(self, scope: Scope, receive: Receive, send: Send) -> None:
        inbound = classify(scope["method"], "/", "", joined_headers(scope["headers"]), "")
        app = self._viewer
        if refusal := self._access.check(inbound):
            app = PlainTextResponse(
                refusal.message, refusal.status, ASK_FOR_A_PASSWORD if refusal.status == 401 else {}
            )
        await app(scope, receive, send)
