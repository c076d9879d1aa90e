"""What every kind of request goes through: who sent it, its session, the upstream's errors, and how it ends."""

import asyncio
import logging
import math
import re
import time
from abc import ABC, abstractmethod
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import TYPE_CHECKING

from msgspec.structs import replace

from proxy import agents
from proxy.errors import StoreError
from proxy.inbound import Inbound
from proxy.records import Headers, NamedBy, Session, new_id
from proxy.relay import sessions
from proxy.relay.lineage import History
from proxy.relay.outbound import Outbound, Plan
from proxy.relay.outlet import Client, Outlet
from proxy.relay.source import Answer, Refusal
from proxy.relay.trace import Trace
from proxy.relay.upstreams import HOP_HEADERS, Upstream
from proxy.store.archive import Archive
from proxy.store.rows import session_name
from shims import failures
from shims.fit import Untranslatable
from shims.ids import digest, seed_in
from shims.jsonio import Malformed, dumps, loads_bounded
from shims.model import Failure, Json, Request
from shims.notes import Notes

if TYPE_CHECKING:
    from proxy.relay.relay import Relay

log = logging.getLogger("shimtap")

MAX_REPLY_BYTES = 256 * 2**20
_MAX_ERROR_BYTES = 2**20
_NOT_FOR_CLIENTS = HOP_HEADERS | {"date", "server", "alt-svc", "set-cookie", "location"}
_RETRY_HEADERS = ("retry-after", "retry-after-ms", "x-should-retry")


class Exchange(ABC):
    def __init__(self, relay: "Relay", inbound: Inbound, client: Client) -> None:
        self.relay = relay
        self.inbound = inbound
        self.caller = agents.recognize(inbound.headers)
        self.trace = Trace(inbound, relay.recorder, relay.ended)
        self.outlet = Outlet(client, self.trace, relay.settings)
        self.call = self.trace.call
        self.call.agent, self.call.agent_version = self.caller.name, self.caller.version
        self.call.client = digest(f"{self.caller.name} {inbound.peer}", 12)
        self.request: Request | None = None
        self.continues = ""  # the earlier reply that it named, before that conversation was spelled out
        self.history = History()
        self.losses = Notes()  # what the normalized model has no place for, which matters only in a translation
        self._answer: Answer | None = None
        token = relay.settings.access_token
        self.trace.scrubber.learn([token.get_secret_value() if token else None, *relay.upstreams.secrets])

    @abstractmethod
    async def serve(self) -> None:
        """Answer, ending with `outlet.finish`, or raise `Refusal`."""

    async def run(self, refusal: Failure | None) -> None:
        try:
            if failure := refusal or await self._served():
                await self.join_session()
                await self.refuse(failure)
        except asyncio.CancelledError:
            self.abandoned()
            self.trace.abandon("interrupted" if self.relay.stopping else "cancelled")
            raise
        finally:
            self.outlet.stop_keepalives()
            if self._answer:
                self._answer.close()

    async def _served(self) -> Failure | None:
        try:
            if self.relay.live.via in self.inbound.headers.get("via", ""):
                return Failure(400, "shimtap's upstream is shimtap itself; point --upstream at a model", "final")
            if ".." in re.split(r"[/\\]", self.inbound.path):
                return Failure(400, "the path may not hold '..'")
            await self.serve()
        except Refusal as refusal:
            return refusal.failure
        except (Malformed, Untranslatable) as error:
            return Failure(400, f"shimtap: {error}", "final")
        except StoreError as error:
            return Failure(503, str(error))
        except Exception as error:
            log.exception("call %s failed inside shimtap", self.call.id)
            return None if self.trace.ended else Failure(500, f"shimtap failed: {type(error).__name__}")
        return None

    def abandoned(self) -> None:
        """The client has gone; keep what there is of the reply."""
        return

    async def join_session(self) -> None:
        if self.trace.entry:
            return
        relay, call = self.relay, self.call
        name = self.inbound.session or relay.settings.session
        named_by: NamedBy = "user"
        if not name:
            name, named_by = self.caller.session(self.inbound.headers), "agent"
        if not name:
            known = self.caller.agent is not None
            name = await sessions.infer(relay.database, call, self.request, self.history, known_agent=known)
            named_by = "inferred"
        self.trace.open(
            Session(
                id=new_id(),
                name=session_name(self.trace.scrubber.text(name)),
                named_by=named_by,
                started_at=call.started_at,
                last_at=call.started_at,
                agent=call.agent,
                agent_version=call.agent_version,
                parent=relay.player.recorded_session if relay.player else None,
            )
        )

    async def plan(self) -> Plan:
        """Read a request for a model, place it in its session, and decide where it goes and in which form."""
        inbound, dialect, call, relay = self.inbound, self.inbound.dialect, self.call, self.relay
        doc: Json = loads_bounded(inbound.body)
        if not isinstance(doc, dict):
            raise Malformed("the request must be a JSON object")
        losses, unreadable = Notes(), None
        try:
            self.trace.scrubber.learn(dialect.body_secrets(doc))
            request = dialect.decode(doc, inbound.route, losses)
        except Malformed as error:
            model = inbound.route.model or doc.get("model")
            stream = inbound.route.shape_for(doc.get("stream") is True) != "whole"
            request, unreadable = Request(model if isinstance(model, str) else "", stream=stream), error
        if inbound.route.kind == "count":
            request.stream = False

        upstream, model = relay.upstreams.choose(dialect, inbound.route, request.model)
        self.continues = continues = request.continues
        tap = upstream.dialect is dialect and not (upstream.profile.translate or upstream.offline or seed_in(continues))
        if continues:
            with suppress(*([StoreError] if tap else [])):  # the upstream of a tap holds the conversation itself
                whole = await asyncio.to_thread(Archive(relay.database).spelled_out, request)
                request = whole or request
        call.requested_model, call.model, call.stream = request.model or None, model or None, request.stream
        self.trace.detail.asked = request.sampling
        if unreadable and not tap:
            raise unreadable
        if unreadable:
            self.trace.notes.add("unread", f"the request was passed on but not understood: {unreadable}")
        else:
            self.request, self.history = request, await relay.lineage.trace(request)
            is_count = inbound.route.kind == "count"
            call.purpose = "token_count" if is_count else self.caller.purpose(request, inbound.headers)
        if request.continues and not tap:
            message = f"Previous response with id '{continues}' not found in shimtap's store."
            raise Refusal(Failure(400, message, "final", "previous_response_not_found"))
        self.losses = Notes() if tap else losses
        return Plan(inbound, doc, request, self.history, upstream, model, relay.forced, tap)

    def note_changes(self, outbound: Outbound) -> None:
        self.trace.notes.extend(self.losses)
        self.trace.notes.extend(outbound.notes)

    async def ask(self, upstream: Upstream, outbound: Outbound) -> Answer:
        call = self.call
        call.source, call.upstream, call.upstream_dialect = "live", upstream.name, upstream.dialect.name
        call.ttfb_ms = None
        attempt = self.trace.asking(outbound)
        answer = self.take(await self.relay.live.open(outbound))
        attempt.status, attempt.response_headers = answer.status, answer.headers
        return answer

    def take(self, answer: Answer) -> Answer:
        """Make this the answer that is closed when the call ends, however it ends."""
        if self._answer:
            self._answer.close()
        self._answer = answer
        return answer

    async def read_all(self, answer: Answer, limit: int = _MAX_ERROR_BYTES) -> bytes:
        body = bytearray()
        while len(body) < limit and (data := await answer.read()):
            self.trace.received(data)
            body += data
        return bytes(body)

    async def failure_of(self, answer: Answer) -> tuple[Failure, bytes]:
        try:
            body = self.trace.scrubber.error_body(await self.read_all(answer))
        except Refusal:
            body = b""  # the status still says what matters
        if answer.status < 400:
            target = answer.headers.get("location", "").partition("?")[0]
            return Failure(502, f"the upstream redirects to {target}, which is not followed; name the right URL"), b""
        failure = failures.from_response(answer.status, body)
        delay = _retry_delay(answer.headers)
        return failure if delay is None else replace(failure, retry_after=delay), body

    def adopt_headers(self, answer: Answer, *, tap: bool) -> None:
        if not self.outlet.started:
            own = {
                name: self.trace.scrubber.text(value)
                for name, value in answer.headers.items()
                if name not in _NOT_FOR_CLIENTS and not name.startswith("access-control-")
            }
            self.outlet.headers |= own if tap else {name: own[name] for name in _RETRY_HEADERS if name in own}

    async def pass_error(self, answer: Answer, failure: Failure, body: bytes, *, tap: bool) -> None:
        """A tap's client gets the upstream's own error, unless it would not understand it."""
        self.adopt_headers(answer, tap=tap)
        unfamiliar = failure.kind == "overflow" and self.inbound.dialect.overflow_mark not in body
        if tap and body.lstrip().startswith((b"{", b"[")) and not (unfamiliar or self.outlet.started):
            self.trace.settle(failure)
            self.outlet.status, self.outlet.headers["content-type"] = answer.status, "application/json"
            await self.outlet.finish(body)
        else:
            await self.refuse(failure)

    async def answer_json(self, doc: Json) -> None:
        self.trace.settle(None)
        self.outlet.headers["content-type"] = "application/json"
        await self.outlet.finish(dumps(doc))

    async def refuse(self, failure: Failure) -> None:
        """Tell the client of a failure in its own dialect."""
        failure = replace(failure, message=self.trace.scrubber.text(failure.message))
        self.trace.settle(failure, self.trace.detail.reply)
        await self.send_failure(failure)

    async def send_failure(self, failure: Failure) -> None:
        if self.outlet.started:
            self.trace.abandon(self.call.outcome)
            return  # these bytes have no place for an error, so the response is left visibly unfinished
        self.outlet.status, doc = self.inbound.dialect.error(failure)
        self.outlet.headers["content-type"] = "application/json"
        if failure.retry_after is not None:
            self.outlet.headers.setdefault("retry-after", str(math.ceil(failure.retry_after)))
        if failure.kind == "final":
            self.outlet.headers["x-should-retry"] = "false"
        await self.outlet.finish(dumps(doc))


def check_reply_size(size: int) -> None:
    if size > MAX_REPLY_BYTES:
        raise Refusal(Failure(502, f"the reply is larger than the limit of {MAX_REPLY_BYTES >> 20} MiB"))


def _retry_delay(headers: Headers) -> float | None:
    for name, unit in (("retry-after-ms", 1000), ("retry-after", 1)):
        if re.fullmatch(r"[0-9]{1,9}(\.[0-9]+)?", headers.get(name, "")):
            return float(headers[name]) / unit
    try:
        return max(parsedate_to_datetime(headers.get("retry-after", "")).timestamp() - time.time(), 0)
    except (ValueError, OverflowError):
        return None
