"""The record of one call as it builds up. Credentials are removed here, before anything is handed to the store."""

import asyncio
import time
from collections.abc import Callable
from urllib.parse import parse_qsl, urlencode

from msgspec.structs import replace

from proxy import records
from proxy.agents import DELEGATING_TOOLS, PLAN_TOOLS
from proxy.inbound import Inbound, bare_key
from proxy.records import Attempt, Call, Detail, Headers, Outcome, Record, Session
from proxy.relay.outbound import Outbound
from proxy.secrets import REMOVED, Scrubber, is_secret_name
from proxy.store.owner import this_process
from proxy.store.recorder import Entry, Recorder
from shims.jsonio import dumps, loads_as
from shims.model import Failure, Reply
from shims.notes import Note, Notes

_BEGIN_AFTER_S = 0.04  # a call that is over sooner is written once, not twice


class Trace:
    def __init__(self, inbound: Inbound, recorder: Recorder, on_end: Callable[[Record, Session], None]) -> None:
        self._began = time.perf_counter()
        self._recorder = recorder
        self._on_end = on_end
        self._inbound = inbound
        in_headers = [bare_key(value) for name, value in inbound.headers.items() if is_secret_name(name)]
        self.scrubber = Scrubber([*inbound.keys.values(), *in_headers])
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
        self.entry: Entry | None = None
        self.ended = False
        self._requests: dict[str, bytes] = {}  # without credentials
        self._responses: dict[str, list[bytes]] = {}
        self._timer: asyncio.TimerHandle | None = None

    @property
    def elapsed_ms(self) -> float:
        return round((time.perf_counter() - self._began) * 1000, 2)

    def open(self, session: Session) -> None:
        """The call has a session now, so its request can be written while the upstream is thinking."""
        entry = self.entry = Entry(session)
        self._requests[records.CLIENT_REQUEST] = self.scrubber.content(self._inbound.body)
        loop = asyncio.get_running_loop()
        self._timer = loop.call_later(_BEGIN_AFTER_S, lambda: self._recorder.put_soon(entry, self._snapshot({})))

    def asking(self, outbound: Outbound) -> Attempt:
        attempt = Attempt(outbound.url, outbound.headers, self.elapsed_ms)
        self._requests[records.upstream_request(len(self.detail.attempts))] = self.scrubber.content(outbound.body)
        self.detail.attempts.append(attempt)
        self.detail.sent = outbound.sampling
        return attempt

    def received(self, data: bytes) -> None:
        """Bytes of the answer to the latest attempt, or of a local source's."""
        elapsed = self.elapsed_ms
        if self.call.ttfb_ms is None:
            self.call.ttfb_ms = elapsed
        if attempts := self.detail.attempts:
            attempts[-1].chunks.append((elapsed, len(data)))
            self._responses.setdefault(records.upstream_response(len(attempts) - 1), []).append(data)

    def sending(self, data: bytes, status: int, headers: Headers | None) -> None:
        if headers is not None:
            self.call.status, self.detail.response_headers = status, dict(headers)
        self.call.response_bytes += len(data)
        self.detail.chunks.append((self.elapsed_ms, len(data)))
        self._responses.setdefault(records.CLIENT_RESPONSE, []).append(data)

    def settle(self, failure: Failure | None, reply: Reply | None = None) -> None:
        """Say how the call turned out."""
        call = self.call
        outcome: Outcome = "ok" if failure is None else "cut" if failure.kind == "cut" else "error"
        call.outcome, self.detail.failure, self.detail.reply = outcome, failure, reply
        if reply and reply.end.usage:
            call.set_usage(reply.end.usage)
        if reply and failure is None:
            names = [tool_call.name for tool_call in reply.message.calls]
            call.tool_calls = len(names)
            call.plan_calls = sum(name in PLAN_TOOLS for name in names)
            call.subagents = sum(name in DELEGATING_TOOLS for name in names)

    async def commit(self) -> None:
        assert self.entry
        await self._recorder.commit(self.entry, self._end())

    def abandon(self, outcome: Outcome) -> None:
        """Record a call whose client is gone, with no one to wait for the commit."""
        if self.entry and not self.ended:
            self.call.outcome = outcome
            self._recorder.put(self.entry, self._end())

    def _end(self) -> Record:
        assert self.entry and self._timer
        self._timer.cancel()
        self.ended, self.call.owner, self.call.total_ms = True, None, self.elapsed_ms
        refused = {records.upstream_response(n) for n, a in enumerate(self.detail.attempts) if a.status != 200}
        scrub, failed = self.scrubber, self.call.outcome != "ok"
        responses = {
            slot: (scrub.error_body if failed or slot in refused else scrub.content)(b"".join(pieces))
            for slot, pieces in self._responses.items()
        }
        record = self._snapshot(responses)
        self._on_end(record, self.entry.session)
        return record

    def _snapshot(self, responses: dict[str, bytes]) -> Record:
        scrub, detail = self.scrubber, self.detail
        attempts = [
            replace(
                attempt,
                url=self._without_keys(attempt.url),
                request_headers=scrub.headers(attempt.request_headers),
                response_headers=scrub.headers(attempt.response_headers),
            )
            for attempt in detail.attempts
        ]
        detail = replace(
            detail,
            request_headers=scrub.headers(self._inbound.headers),
            response_headers=scrub.headers(detail.response_headers),
            notes=list(self.notes),
            attempts=attempts,
        )
        # Parsed text can hold a key that the wire had split over several chunks.
        plain = dumps(detail)
        if (clean := (scrub.error_body if detail.failure else scrub.content)(plain)) != plain:
            detail = loads_as(clean, Detail)
            if self.call.stream and detail.reply and REMOVED.encode() in dumps(detail.reply.parts):
                responses = {}
                detail.notes.append(Note("dropped", "the reply's bytes from the record, since they spell out a key"))
        call = replace(self.call, path=self._without_keys(self.call.path))
        call.model, call.requested_model = (name and scrub.text(name) for name in (call.model, call.requested_model))
        if not self.ended:
            call.outcome = "pending"
        return Record(call, detail, self._requests | responses)

    def _without_keys(self, url: str) -> str:
        path, _, query = self.scrubber.text(url).partition("?")
        pairs = [(name, REMOVED if is_secret_name(name) else value) for name, value in parse_qsl(query, True)]
        return f"{path}?{urlencode(pairs)}" if pairs else path
