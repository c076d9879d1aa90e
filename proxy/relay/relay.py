"""What every kind of request goes through."""

import asyncio
import logging
import re
from collections.abc import Awaitable, Callable, Mapping

from proxy.base.call_errors import CallFailed
from proxy.base.errors import StoreError
from proxy.base.inbound import Inbound
from proxy.base.settings import Settings
from proxy.relay.call.record import CallRecord
from proxy.relay.intake import Intake
from proxy.relay.sender import Client, ResponseSender
from proxy.relay.upstreams.client import UpstreamClient
from proxy.relay.upstreams.logins import LoginRouter
from shims.dialect import RouteKind
from shims.fitting.fit import Untranslatable
from shims.jsonio import Malformed
from shims.model import Failure

log = logging.getLogger("shimtap")

Handler = Callable[[Inbound, CallRecord, ResponseSender], Awaitable[None]]  # finishes the response, or raises


class Relay:
    """Gives a request to the handler of its route, and sees that it is answered and recorded however it ends."""

    def __init__(
        self,
        settings: Settings,
        handlers: Mapping[RouteKind, Handler],
        router: LoginRouter,
        intake: Intake,
        new_record: Callable[[Inbound], CallRecord],
        upstream_client: UpstreamClient,
    ) -> None:
        self.stopping = False  # a call that is cancelled now was interrupted by us, not given up by its client
        self._settings = settings
        self._handlers = handlers
        self._router = router
        self._intake = intake
        self._new_record = new_record
        self._upstream_client = upstream_client

    async def handle(self, inbound: Inbound, client: Client, refusal: Failure | None = None) -> None:
        """Serve one call, or answer it with `refusal`. Cancel this when the client hangs up."""
        record = self._new_record(inbound)
        sender = ResponseSender(client, inbound.dialect, record, self._settings)
        try:
            try:
                self._check(inbound, refusal)
                await self._handlers[inbound.route.kind](self._router.screened(inbound), record, sender)
            except Exception as error:
                await self._fail(_explained(error, record), inbound, record, sender)
        except asyncio.CancelledError:
            record.abandon("interrupted" if self.stopping else "cancelled")
            raise
        finally:
            sender.stop_keepalives()

    def _check(self, inbound: Inbound, refusal: Failure | None) -> None:
        if refusal:
            raise CallFailed(refusal)
        if self._upstream_client.sent(inbound.headers):
            raise CallFailed(Failure(400, "shimtap's upstream is shimtap itself; point --upstream at a model", "final"))
        if ".." in re.split(r"[/\\]", inbound.path):
            raise CallFailed(Failure(400, "the path may not hold '..'"))

    async def _fail(self, error: CallFailed, inbound: Inbound, record: CallRecord, sender: ResponseSender) -> None:
        if not record.has_session:
            await self._intake.join_session(inbound, record)
        if not record.ended:
            await sender.fail(error)


def _explained(error: Exception, record: CallRecord) -> CallFailed:
    match error:
        case CallFailed():
            return error
        case Malformed() | Untranslatable():
            return CallFailed(Failure(400, f"shimtap: {error}", "final"))
        case StoreError():
            return CallFailed(Failure(503, str(error)))
    log.error("call %s failed inside shimtap", record.call.id, exc_info=error)
    return CallFailed(Failure(500, f"shimtap failed: {type(error).__name__}"))
