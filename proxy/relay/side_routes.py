"""Requests that are not for a model's reply: token counts, model lists, and all that we do not translate."""

from contextlib import aclosing

from proxy.base.call_errors import CallFailed, ErrorResponse
from proxy.base.inbound import Inbound
from proxy.base.settings import Settings
from proxy.relay.call.model_call import ModelCall
from proxy.relay.call.record import CallRecord
from proxy.relay.intake import Intake
from proxy.relay.policy.knowledge import ModelKnowledge
from proxy.relay.sender import ResponseSender
from proxy.relay.sources.body import ResponseBody
from proxy.relay.sources.live import Live
from proxy.relay.upstreams.client import HttpRequest
from proxy.relay.upstreams.locations import Locations
from proxy.relay.upstreams.logins import SCREENED, LoginRouter, LoginUpstream
from proxy.relay.upstreams.model_list import Query, as_page, read_pages
from proxy.relay.upstreams.server_facts import ServerFacts, from_list
from proxy.relay.upstreams.upstream import Upstream
from shims import fields
from shims.dialect import VERSION_SEGMENT, Dialect, Route
from shims.fitting.fit import Untranslatable
from shims.jsonio import parse_object
from shims.model import Failure, Json
from shims.tokens import request_tokens

_NO_SUCH_ROUTE = (404, 405, 501)


class SideRoutes:
    """A side route goes to the upstream if that can answer it, and is otherwise answered here or refused."""

    def __init__(
        self, settings: Settings, intake: Intake, router: LoginRouter, live: Live | None, knowledge: ModelKnowledge
    ) -> None:
        """`live` is None in a replay that may make no live call."""
        self._settings = settings
        self._intake = intake
        self._router = router
        self._live = live
        self._knowledge = knowledge

    async def count_tokens(self, inbound: Inbound, record: CallRecord, sender: ResponseSender) -> None:
        call = await self._intake.model_call(inbound, record)
        ours = inbound.dialect.counting
        assert ours
        count, answer = await self._upstreams_count(call, record)
        if count is None:
            count = request_tokens(call.request)
            record.notes.add("estimated", "the token count, since no upstream gave one")
        record.detail.counted_tokens = count
        await sender.answer_json({**(answer if call.is_tap else ours.rest), ours.key: count})

    async def list_models(self, inbound: Inbound, record: CallRecord, sender: ResponseSender) -> None:
        session = await self._intake.join_session(inbound, record)
        dialect, route = inbound.dialect, inbound.route
        destination = self._router.destination(inbound, route.model)
        upstream = destination.upstream
        live = None if self._lists_one_model(upstream) else self._way_to(upstream)
        if live and upstream.dialect.vendor == dialect.vendor and not upstream.context_window:
            await self._pass_through(live, upstream, inbound, session, record, sender)
        elif live and not route.model:
            listed = await _listed_models(live, upstream, inbound, record)
            await sender.answer_json(dialect.model_page([_entry(dialect, *each) for each in listed.items()]))
        else:
            facts = (
                await self._knowledge.facts(destination, inbound)
                if self._live
                else self._knowledge.known_facts(destination)
            )
            entry = _entry(dialect, route.model or destination.model or "default", facts)
            await sender.answer_json(entry if route.model else dialect.model_page([entry]))

    async def pass_on(self, inbound: Inbound, record: CallRecord, sender: ResponseSender) -> None:
        session = await self._intake.join_session(inbound, record)
        model = _object_in(inbound.body).get("model")
        upstream = self._router.destination(inbound, model if type(model) is str else "").upstream
        live = self._way_to(upstream)
        what = f"shimtap does not translate {inbound.method} {inbound.path}"
        # Without a version the vendor is only a guess, and a key must not go to the wrong one.
        guessed = not (upstream.is_named or inbound.own_server or VERSION_SEGMENT.search(inbound.path))
        if guessed or not live:
            raise CallFailed(Failure(404, f"{what}, and there is no upstream to pass it to", "final"))
        if upstream.dialect.vendor != inbound.dialect.vendor:
            message = f"{what}; it passes only to an upstream of the same dialect, not to {upstream.dialect.name}"
            raise CallFailed(Failure(404, message, "final"))
        await self._pass_through(live, upstream, inbound, session, record, sender)

    async def _pass_through(
        self, live: Live, upstream: Upstream, inbound: Inbound, session: str, record: CallRecord, sender: ResponseSender
    ) -> None:
        url = upstream.address(inbound.route, inbound.query)
        headers = upstream.request_headers(inbound, tap=True, session=session)
        may_leave = inbound.route.kind == "other" and not self._withholds_a_key(upstream, inbound)
        request, locations = HttpRequest(inbound.method, url, headers, inbound.body), Locations(inbound, url, may_leave)
        accepted = await live.ask(upstream, request, record, verbatim=True, locations=locations)
        sender.status = accepted.status
        sender.adopt(accepted.headers)
        async with aclosing(accepted.body) as body:
            while data := await body.read():
                await sender.send(data)
        record.settle(None)
        await sender.finish(b"")

    def _withholds_a_key(self, upstream: Upstream, inbound: Inbound) -> bool:
        """Whether the client holds a credential that the upstream does not get, and so must not be able to direct."""
        is_replaced = bool(upstream.key and inbound.key) or SCREENED in inbound.keys
        return is_replaced or self._settings.access_token is not None

    def _lists_one_model(self, upstream: Upstream) -> bool:
        return bool(self._settings.model) and not isinstance(upstream, LoginUpstream)

    def _way_to(self, upstream: Upstream) -> Live | None:
        return None if upstream.offline else self._live

    async def _upstreams_count(self, call: ModelCall, record: CallRecord) -> tuple[int | None, Json]:
        """The count and the whole answer; or no count, if the upstream has none to give."""
        upstream = call.destination.upstream
        live, theirs = self._way_to(upstream), upstream.dialect.counting
        if not (live and theirs):
            return None, {}
        try:
            response = await live.open(call, record)
        except Untranslatable:
            return None, {}
        except ErrorResponse as error:
            refuses_our_translation = error.failure.status == 400 and not call.is_tap
            if error.failure.status in _NO_SUCH_ROUTE or refuses_our_translation:
                return None, {}
            raise
        answer = await _read_object(response.body)
        return fields.count(answer, theirs.key), answer


async def _listed_models(
    live: Live, upstream: Upstream, inbound: Inbound, record: CallRecord
) -> dict[str, ServerFacts]:
    async def get(query: Query) -> Json:
        url = upstream.address(Route("models"), query)
        request = HttpRequest("GET", url, upstream.request_headers(inbound, tap=False))
        accepted = await live.ask(upstream, request, record, verbatim=False)
        async with aclosing(accepted.body) as body:
            page = as_page(await body.read_all())
        if not isinstance(page.get("data") or page.get("models") or [], list):
            raise CallFailed(Failure(502, "the upstream's model list cannot be read: it holds no list"))
        return page

    models = await read_pages(get)
    set_by_user = ServerFacts(upstream.context_window)
    return {name: set_by_user | from_list(models, name) for name in models.entries}


def _entry(dialect: Dialect, name: str, facts: ServerFacts) -> Json:
    window, output_cap = dialect.window_fields
    return dialect.model_entry(name) | fields.present(**{window: facts.window, output_cap: facts.output_cap})


async def _read_object(body: ResponseBody) -> Json:
    async with aclosing(body):
        return _object_in(await body.read_all())


def _object_in(body: bytes) -> Json:
    return parse_object(body.decode(errors="replace")) or {}
