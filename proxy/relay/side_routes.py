"""Requests that are not for a model's reply: token counts, model lists, and all that we do not translate."""

from proxy.relay.exchange import MAX_REPLY_BYTES, Exchange, check_reply_size
from proxy.relay.outbound import Outbound, Plan
from proxy.relay.source import Answer, Refusal
from proxy.relay.upstreams import Upstream
from shims import fields
from shims.dialect import VERSION_SEGMENT, Route
from shims.fit import Untranslatable
from shims.jsonio import Malformed, parse_object
from shims.model import Failure, Json
from shims.tokens import request_tokens

_NO_SUCH_ROUTE = (404, 405, 501)


class _SideRoute(Exchange):
    def is_local(self, upstream: Upstream) -> bool:
        """Whether there is no upstream to ask. A replay never makes a live call unless it was told that it may."""
        return upstream.offline or (self.relay.player is not None and not self.relay.player.may_go_live)

    async def read_json(self, answer: Answer) -> Json:
        return parse_object((await self.read_all(answer, MAX_REPLY_BYTES)).decode(errors="replace")) or {}

    async def pass_through(self, upstream: Upstream) -> None:
        inbound = self.inbound
        url, headers = upstream.address(inbound.route, inbound.query), upstream.request_headers(inbound, tap=True)
        answer = await self.ask(upstream, Outbound(inbound.method, url, headers, inbound.body))
        if answer.status >= 300:
            await self.pass_error(answer, *await self.failure_of(answer), tap=True)
            return
        self.adopt_headers(answer, tap=True)
        self.outlet.status = answer.status
        while data := await answer.read():
            check_reply_size(self.call.response_bytes + len(data))
            self.trace.received(data)
            await self.outlet.send(data)
        self.trace.settle(None)
        await self.outlet.finish(b"")


class Counting(_SideRoute):
    async def serve(self) -> None:
        plan = await self.plan()
        await self.join_session()
        ours, notes = self.inbound.dialect.counting, self.trace.notes
        assert ours
        counted, doc = await self._ask_upstream(plan)
        if self.trace.ended:
            return
        if counted is None:
            counted = request_tokens(plan.request)
            notes.add("estimated", "the token count, since no upstream gave one")
        self.trace.detail.counted_tokens = counted
        await self.answer_json({**(doc if plan.tap else ours.rest), ours.key: counted})

    async def _ask_upstream(self, plan: Plan) -> tuple[int | None, Json]:
        upstream, theirs = plan.upstream, plan.upstream.dialect.counting
        if theirs is None or self.is_local(upstream):
            return None, {}
        try:
            outbound = plan.build(upstream.profile)
        except Untranslatable:
            return None, {}
        self.note_changes(outbound)
        answer = await self.ask(upstream, outbound)
        if answer.status < 300:
            doc = await self.read_json(answer)
            return fields.count(doc, theirs.key), doc
        failure, body = await self.failure_of(answer)
        if failure.status not in _NO_SUCH_ROUTE and (plan.tap or failure.status != 400):
            await self.pass_error(answer, failure, body, tap=plan.tap)
        return None, {}


class Listing(_SideRoute):
    async def serve(self) -> None:
        await self.join_session()
        dialect, route = self.inbound.dialect, self.inbound.route
        upstream, pinned = self.relay.upstreams.choose(dialect, route, route.model)
        known = self.relay.settings.model or self.is_local(upstream)
        if upstream.dialect.vendor == dialect.vendor and not known:
            await self.pass_through(upstream)
        elif route.model:
            await self.answer_json(dialect.model_entry(route.model))
        elif known:
            await self.answer_json(dialect.model_list([pinned or "default"]))
        else:
            await self._translate_list(upstream)

    async def _translate_list(self, upstream: Upstream) -> None:
        url, headers = upstream.address(Route("models"), []), upstream.request_headers(self.inbound, tap=False)
        answer = await self.ask(upstream, Outbound("GET", url, headers, b""))
        if answer.status >= 300:
            await self.pass_error(answer, *await self.failure_of(answer), tap=False)
            return
        doc = await self.read_json(answer)
        try:
            entries = fields.objects(doc, "data") or fields.objects(doc, "models")
            names = [fields.string(e, "id") or fields.string(e, "name").removeprefix("models/") for e in entries]
        except Malformed as error:
            raise Refusal(Failure(502, f"the upstream's model list cannot be read: {error}")) from None
        await self.answer_json(self.inbound.dialect.model_list(names))


class Passthrough(_SideRoute):
    async def serve(self) -> None:
        inbound = self.inbound
        await self.join_session()
        named = (parse_object(inbound.body.decode(errors="replace")) or {}).get("model")
        upstream, _ = self.relay.upstreams.choose(inbound.dialect, inbound.route, named if type(named) is str else "")
        what = f"shimtap does not translate {inbound.method} {inbound.path}"
        # Without a version the vendor is only a guess, and a key must not go to the wrong one.
        guessed = upstream not in self.relay.upstreams.named.values() and not VERSION_SEGMENT.search(inbound.path)
        if guessed or self.is_local(upstream):
            raise Refusal(Failure(404, f"{what}, and there is no upstream to pass it to", "final"))
        if upstream.dialect.vendor != inbound.dialect.vendor:
            message = f"{what}; it passes only to an upstream of the same dialect, not to {upstream.dialect.name}"
            raise Refusal(Failure(404, message, "final"))
        await self.pass_through(upstream)
