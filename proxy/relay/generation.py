"""A request for a model's reply, from the choice of a source to the last byte."""

import asyncio
from contextlib import suppress

from msgspec.structs import replace

from proxy.relay import offline
from proxy.relay.exchange import Exchange, check_reply_size
from proxy.relay.lessons import remedies
from proxy.relay.lineage import answer_of, handle_of
from proxy.relay.outbound import Outbound, Plan
from proxy.relay.passage import Ending, Passage
from proxy.relay.source import Answer, Prepared, Refusal, content_type
from shims.framing import Shape
from shims.ids import mint
from shims.model import Failure, Reply
from shims.notes import Notes
from shims.profile import Profile
from shims.writer import ReplyIdentity

_MAX_ATTEMPTS = 6
_LINGER_S = 0.2  # after the last event: long enough to see the body end, so that the connection can be used again


class Generation(Exchange):
    _passage: Passage | None = None
    _known: Reply | None = None  # a local source's reply, which says more than its bytes do

    async def serve(self) -> None:
        plan = await self.plan()
        call, history, request = self.call, self.history, plan.request
        call.turns, call.preamble, call.thread = len(request.messages), history.preamble or None, history.thread or None
        call.parent_id = history.parent.call_id if history.parent else None
        await self.join_session()

        shape = self.inbound.route.shape_for(request.stream)
        stamp = ReplyIdentity(call.id, call.started_at // 1000)
        asked = replace(request, continues=self.continues)
        self._passage = passage = Passage(self.inbound.dialect, asked, shape, stamp, self.trace.notes)
        passage.tap = True  # local sources speak the client's dialect
        self.outlet.headers["content-type"] = content_type(shape)
        if request.stream:
            self.outlet.headers["cache-control"] = "no-cache"
            self.outlet.keep_alive(passage.keepalive)

        answer = await self._replay(shape, stamp)
        if answer is None:
            assert self.trace.entry
            for gate in self.relay.gates:
                await gate(call, self.trace.entry.session)
            answer = self._offline(plan, shape, stamp) if plan.upstream.offline else await self._live(plan, passage)
        if not self.trace.ended:  # else it was an error, and has been passed on
            await self._relay(answer, passage)

    async def _replay(self, shape: Shape, stamp: ReplyIdentity) -> Answer | None:
        player = self.relay.player
        found = player and await player.answer(self.inbound, self.call, self.request, shape, stamp)
        if not found:
            return None
        call, detail, original = self.call, self.trace.detail, found.record
        call.source, call.model, call.upstream = "replay", original.call.model, original.call.upstream
        call.upstream_dialect, call.handle = original.call.upstream_dialect, original.call.handle
        detail.replay_of, detail.drift, detail.issuer = original.call.id, found.drift, original.detail.issuer
        detail.sent, self._known = original.detail.sent, found.reply
        self.trace.notes.extend(found.notes)
        if found.answer.status != 200:
            await self.pass_error(found.answer, *await self.failure_of(found.answer), tap=True)
        return self._local(found.answer)

    def _offline(self, plan: Plan, shape: Shape, stamp: ReplyIdentity) -> Answer:
        self.call.source = self.call.upstream = self.trace.detail.issuer = "offline"
        writer = self.inbound.dialect.writer(plan.request, shape, stamp, self.trace.notes)
        self._known = offline.reply_to(plan.request, stamp.seed)
        return self._local(Prepared(200, {}, [(0, b"".join(writer.render(self._known)))]))

    def _local(self, answer: Answer) -> Answer:
        assert self._passage
        self._passage.begin(self.inbound.dialect.reader(Profile(), Notes()), {})
        return self.take(answer)

    async def _live(self, plan: Plan, passage: Passage) -> Answer:
        upstream, lessons, thinking = plan.upstream, self.relay.lessons, plan.request.thinking
        key = (upstream.name, plan.model, thinking is not None and not thinking.off)
        passage.tap, self.trace.detail.issuer = plan.tap, upstream.issuer(plan.model)
        profile = known = lessons.profile(key, upstream.profile)
        outbound = plan.build(profile)
        try:
            while (answer := await self.ask(upstream, outbound)).status >= 300:
                failure, body = await self.failure_of(answer)
                if not (remedy := self._remedy(plan, profile, outbound, failure)):
                    self.note_changes(outbound)
                    await self.pass_error(answer, failure, body, tap=plan.tap)
                    return answer
                profile, outbound = remedy
        finally:
            self.note_changes(outbound)
        if profile is not known:
            lessons.learn(key, upstream.profile, profile)
        self.adopt_headers(answer, tap=plan.tap)
        self.outlet.headers["content-type"] = content_type(self.inbound.route.shape_for(plan.request.stream))
        passage.begin(upstream.dialect.reader(profile, self.trace.notes), outbound.client_names)
        return answer

    def _remedy(
        self, plan: Plan, profile: Profile, sent: Outbound, failure: Failure
    ) -> tuple[Profile, Outbound] | None:
        if len(self.trace.detail.attempts) < _MAX_ATTEMPTS:
            for changed in remedies(failure, profile, plan.request, forced=bool(plan.forced), tap=plan.tap):
                if (outbound := plan.build(changed)).body != sent.body:
                    return changed, outbound
        return None

    async def _relay(self, answer: Answer, passage: Passage) -> None:
        broken, size = None, 0
        try:
            while not passage.done and (data := await answer.read()):
                size += len(data)
                check_reply_size(size)
                await self.outlet.send(self._through(passage, data))
        except Refusal as refusal:
            broken = refusal.failure
        rest = b""
        if passage.done:
            with suppress(Refusal, TimeoutError):
                async with asyncio.timeout(_LINGER_S):
                    while len(rest) < 2**16 and (data := await answer.read()):
                        rest += self._through(passage, data)
        await self._end(passage.close(broken), rest, passage.tap)

    def _through(self, passage: Passage, data: bytes) -> bytes:
        self.trace.received(data)
        out = passage.feed(data)
        if self.call.ttft_ms is None and passage.has_content:
            self.call.ttft_ms = self.trace.elapsed_ms
        return out

    async def _end(self, ending: Ending, rest: bytes, tap: bool) -> None:
        call, reply = self.call, ending.reply
        if reply.parts and call.ttft_ms is None:
            call.ttft_ms = self.trace.elapsed_ms
        if self.inbound.dialect.continuable and not reply.end.failure:
            call.reply_id = (reply.end.response_id if tap else mint("resp", call.id)) or None
        if self._known and not reply.end.failure:
            reply = self._known
        self.trace.settle(reply.end.failure, reply)
        if not reply.end.failure:
            call.handle = call.handle or (handle_of(reply.message) if tap else call.id)
            call.answer = answer_of(self.history.preamble, self.history.thread, reply.message)
        if ending.error:
            await self.outlet.send(rest + ending.data)
            await self.send_failure(replace(ending.error, message=self.trace.scrubber.text(ending.error.message)))
        elif reply.end.failure:  # a tap, whose own bytes say so
            await self.outlet.finish(self.trace.scrubber.error_body(rest + ending.data))
        else:
            await self.outlet.finish(rest + ending.data)

    async def send_failure(self, failure: Failure) -> None:
        dialect = self.inbound.dialect
        in_stream = failure.kind == "overflow" and dialect.overflow_in_stream and self.call.stream
        if self._passage and (self.outlet.started or in_stream):
            if not self.outlet.started:
                self.outlet.headers["content-type"] = content_type("sse")
            await self.outlet.finish(self._passage.error(failure), apart=dialect.error_stands_alone)
        else:
            await super().send_failure(failure)

    def abandoned(self) -> None:
        if self._passage and self._passage.has_content and not self.trace.detail.reply:
            self.trace.detail.reply = self._passage.partial()
