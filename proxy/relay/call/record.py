"""The record of one call as it builds up. Credentials are removed here, before anything is handed to the store."""

import asyncio
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from msgspec.structs import replace

from proxy import agents
from proxy.base import records
from proxy.base.inbound import Inbound
from proxy.base.records import Attempt, Call, Caution, Detail, Headers, Outcome, Record, Session
from proxy.base.secrets import REMOVED, Scrubber, Secret, secrets_in_headers, secrets_in_query
from proxy.relay.upstreams.client import HttpRequest
from proxy.store.owner import this_process
from proxy.store.recorder import Entry, Recorder
from shims.ids import digest
from shims.jsonio import dumps, loads_as
from shims.model import End, Failure, Reply, Sampling
from shims.notes import Note, Notes

_BEGIN_AFTER_S = 0.15  # a call that is over sooner is written once, not twice, which matters most under load


Observer = Callable[[Record, Session], None]  # told of each call as it ends, on the event loop


class CallRecord:
    """Collects what happens to one request, and hands it to the store as it begins and when it has ended."""

    def __init__(self, inbound: Inbound, recorder: Recorder, secrets: Iterable[Secret], on_end: Observer) -> None:
        """`secrets` are the proxy's own."""
        self._began = time.perf_counter()
        self._recorder = recorder
        self._on_end = on_end
        self._inbound = inbound
        sent = [*inbound.keys.values(), *secrets_in_headers(inbound.headers), *secrets_in_query(inbound.query)]
        self.scrubber = Scrubber([*secrets, *sent])
        self.notes = Notes()
        self.detail = Detail()
        self.call = Call(
            id=records.new_id(),
            started_at=records.now_ms(),
            kind=inbound.route.kind,
            method=inbound.method,
            path=inbound.target,
            client_dialect=inbound.dialect.name,
            request_bytes=len(inbound.body),
            owner=this_process(),
        )
        self.identify(agents.recognize(inbound.headers))
        self.ended = False
        self._entry: Entry | None = None
        self._request_notes = Notes()  # of the latest attempt, since only that one led to the reply
        self._requests: dict[str, bytes] = {}  # without credentials
        self._responses: dict[str, list[bytes]] = {}
        self._edited_body: bytes | None = None
        self._timer: asyncio.TimerHandle | None = None

    @property
    def elapsed_ms(self) -> float:
        return round((time.perf_counter() - self._began) * 1000, 2)

    @property
    def has_session(self) -> bool:
        return self._entry is not None

    def identify(self, caller: agents.Caller) -> None:
        self.caller = caller
        self.call.agent = caller.name
        self.call.agent_version = caller.version
        self.call.client = digest(f"{caller.name} {self._inbound.peer}", 12)

    def open(self, session: Session) -> None:
        """The call has a session now, so its request can be written while the upstream is thinking."""
        entry = self._entry = Entry(session)
        self._requests[records.CLIENT_REQUEST] = self.scrubber.content(self._inbound.body)
        if self._edited_body:
            self._requests[records.EDITED_REQUEST] = self.scrubber.content(self._edited_body)
        loop = asyncio.get_running_loop()
        self._timer = loop.call_later(_BEGIN_AFTER_S, lambda: self._recorder.put_soon(entry, self._snapshot({})))

    def edited(self, body: bytes) -> None:
        self._edited_body = body

    def changed(self, notes: Notes, sampling: Sampling) -> None:
        """What was done to the request for the attempt that follows."""
        self._request_notes = notes
        self.detail.sent = sampling

    @contextmanager
    def following_up(self) -> Iterator[None]:
        """If the attempts made in here fail, the record still says where the reply before them came from."""
        call, detail, notes = replace(self.call), replace(self.detail), self._request_notes
        try:
            yield
        except Exception:
            for name in ("model", "upstream", "upstream_dialect", "trimmed", "ttfb_ms"):
                setattr(self.call, name, getattr(call, name))
            self.detail.issuer, self.detail.window = detail.issuer, detail.window
            self.changed(notes, detail.sent)
            raise

    def asking(self, request: HttpRequest, reason: str) -> Attempt:
        attempt = Attempt(request.url, request.headers, self.elapsed_ms, reason=reason)
        self._requests[records.upstream_request(len(self.detail.attempts))] = self.scrubber.content(request.body)
        self.detail.attempts.append(attempt)
        self.call.ttfb_ms = None
        return attempt

    def received(self, data: bytes) -> None:
        """Bytes of the answer to the latest attempt, or of a local source's."""
        elapsed = self.elapsed_ms
        if self.call.ttfb_ms is None:
            self.call.ttfb_ms = elapsed
        if attempts := self.detail.attempts:
            attempts[-1].chunks.append((elapsed, len(data)))
            self._responses.setdefault(records.upstream_response(len(attempts) - 1), []).append(data)

    def saw_content(self, has_content: bool) -> None:
        if has_content and self.call.ttft_ms is None:
            self.call.ttft_ms = self.elapsed_ms

    def sending(self, data: bytes, status: int, headers: Headers | None) -> None:
        if headers is not None:
            self.call.status = status
            self.detail.response_headers = dict(headers)
        self.call.response_bytes += len(data)
        self.detail.chunks.append((self.elapsed_ms, len(data)))
        self._responses.setdefault(records.CLIENT_RESPONSE, []).append(data)

    def settle(self, failure: Failure | None) -> None:
        """Say how the call turned out."""
        self.detail.failure = failure
        if failure is None:
            self.call.outcome = "ok"
        else:
            self.call.outcome = "cut" if failure.kind == "cut" else "error"

    def spent(self, end: End) -> None:
        """What one reply cost. A call has several if the model was asked again."""
        call, usage = self.call, end.spent
        if call.source == "live":
            has_unbilled_reply = call.billed_cost is None and call.usage.total_tokens > 0
            if end.billed_cost is not None and not has_unbilled_reply:
                call.billed_cost = (call.billed_cost or 0) + end.billed_cost
            elif usage.total_tokens:  # a part of the bill would pass for the whole
                call.billed_cost = None
            call.tier = end.tier or call.tier
        call.set_usage(call.usage + usage)

    def replied(self, reply: Reply) -> None:
        """The reply, or as much of it as came."""
        call = self.call
        self.detail.reply = reply
        if reply.end.stop != "error":
            names = [tool_call.name for tool_call in reply.message.calls]
            call.tool_calls = len(names)
            call.plan_calls = sum(name in self.caller.plan_tools for name in names)
            call.subagents = sum(name in self.caller.delegating_tools for name in names)

    async def commit(self) -> None:
        assert self._entry
        await self._recorder.commit(self._entry, self._end())

    def abandon(self, outcome: Outcome) -> None:
        """Record a call whose client is gone, with no one to wait for the commit."""
        if self._entry and not self.ended:
            self.call.outcome = outcome
            self._recorder.put(self._entry, self._end())

    def _end(self) -> Record:
        assert self._entry and self._timer
        self._timer.cancel()
        self.ended = True
        self.call.owner = None
        self.call.total_ms = self.elapsed_ms
        refused = {records.upstream_response(n) for n, a in enumerate(self.detail.attempts) if a.status != 200}
        scrub, failed = self.scrubber, self.call.outcome != "ok"
        responses = {
            slot: (scrub.error_body if failed or slot in refused else scrub.content)(b"".join(pieces))
            for slot, pieces in self._responses.items()
        }
        record = self._snapshot(responses)
        self._on_end(record, self._entry.session)
        return record

    def _snapshot(self, responses: dict[str, bytes]) -> Record:
        scrub = self.scrubber
        notes = list(dict.fromkeys([*self._request_notes, *self.notes]))
        cautions = [Caution(kind, text) for kind, text in self.notes.cautions.items()]
        detail = scrub.detail(
            replace(self.detail, request_headers=self._inbound.headers, notes=notes, warnings=cautions)
        )
        # Parsed text can hold a key that the wire had split over several chunks.
        plain = dumps(detail)
        if (clean := (scrub.error_body if detail.failure else scrub.content)(plain)) != plain:
            detail = loads_as(clean, Detail)
            if self.call.stream and detail.reply and REMOVED.encode() in dumps(detail.reply.parts):
                responses = {}
                detail.notes.append(Note("dropped", "the reply's bytes from the record, since they spell out a key"))
        call = replace(self.call, path=scrub.url(self.call.path), repairs=self.notes.repairs)
        call.model, call.requested_model = (name and scrub.text(name) for name in (call.model, call.requested_model))
        if not self.ended:
            call.outcome = "pending"
        return Record(call, detail, self._requests | responses)
