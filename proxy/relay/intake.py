"""From a client's bytes to a `ModelCall`."""

from contextlib import suppress
from dataclasses import replace

from proxy import agents
from proxy.base.call_errors import CallFailed
from proxy.base.errors import StoreError
from proxy.base.inbound import Inbound
from proxy.base.records import NamedBy, Session, new_id
from proxy.base.secrets.variant import recorded_variant
from proxy.base.settings import Settings
from proxy.relay.call.model_call import ModelCall, can_tap
from proxy.relay.call.record import CallRecord
from proxy.relay.conversations import sessions
from proxy.relay.conversations.chains import Chains
from proxy.relay.conversations.lineage import Ancestry, Lineage
from proxy.relay.editing import Editing
from proxy.relay.upstreams.logins import LoginRouter
from proxy.store.database import Database
from proxy.store.rows import session_name
from shims.fitting.fit import is_search
from shims.jsonio import Malformed
from shims.model import Request
from shims.notes import Notes
from shims.request.outgoing import ClientRequest
from shims.request.resume.bookmarks import Bookmarks, Parsed
from shims.request.resume.checkpoints import Checkpoints
from shims.request.resume.reading import decoded
from shims.wire.writer import ReplyIdentity


class Intake:
    """Reads a request, finds what it goes on from and where it goes to, and opens its record in its session."""

    def __init__(
        self,
        settings: Settings,
        database: Database,
        router: LoginRouter,
        lineage: Lineage,
        chains: Chains,
        replayed_session: str | None,
    ) -> None:
        self._settings = settings
        self._database = database
        self._router = router
        self._lineage = lineage
        self._chains = chains
        self._replayed_session = replayed_session
        self._forced = settings.forced_sampling
        self._variant = recorded_variant(settings.variant)
        self._editing = Editing(settings)
        self._bookmarks = Bookmarks()

    async def model_call(self, inbound: Inbound, record: CallRecord) -> ModelCall:
        parsed, losses = self._parsed(inbound), Notes()
        doc, checkpoints = parsed.doc, parsed.checkpoints
        request, unreadable = _decoded(inbound, parsed, losses, record)
        if not unreadable:
            _classify(inbound, request, record)
        purpose = "web_search" if is_search(request) else record.call.purpose
        destination = self._router.destination(inbound, request.model, purpose)
        _describe(request, destination.model, record)

        continues = request.continues
        tap = can_tap(destination, inbound.dialect, continues)
        if unreadable and not tap:
            raise unreadable
        unedited = await self._spelled_out(request, tap=tap)
        asked = ClientRequest(inbound.route, inbound.body, doc, unedited, losses, checkpoints=checkpoints)
        if unreadable:
            record.notes.add("unread", f"the request was passed on but not understood: {unreadable}")
            ancestry = Ancestry()
            session = await self.join_session(inbound, record)
        else:
            asked = self._editing.edited(asked, request, inbound.dialect, destination, record)
            ancestry = await self._trace(inbound, asked.request, checkpoints, record)
            session = await self.join_session(inbound, record, asked.request, ancestry.session)
        if unedited.continues and inbound.dialect.continuing and not tap:
            raise CallFailed(inbound.dialect.continuing.not_found(continues))

        return ModelCall(
            inbound=inbound,
            caller=record.caller,
            asked=replace(asked, earlier=ancestry.replies),
            unedited=unedited,
            understood=not unreadable,
            continues=continues,
            session=session,
            identity=ReplyIdentity(record.call.id, record.call.started_at // 1000),
            destination=destination,
            forced=self._forced,
        )

    async def join_session(
        self, inbound: Inbound, record: CallRecord, request: Request | None = None, continued: str | None = None
    ) -> str:
        """Open the record, and return its session's name. `continued` is that of the conversation that it echoes."""
        call = record.call
        name, named_by = self._named_session(inbound, record)
        name = name or continued
        if not name:
            known_agent = record.caller.agent is not None
            name = session_name(await sessions.infer(self._database, call, request, known_agent=known_agent))
        session = Session(
            id=new_id(),
            name=name,
            named_by=named_by,
            started_at=call.started_at,
            last_at=call.started_at,
            agent=call.agent,
            agent_version=call.agent_version,
            parent=self._replayed_session,
            variant=self._variant,
        )
        record.open(session)
        return name

    def _parsed(self, inbound: Inbound) -> Parsed:
        parsed = self._bookmarks.parse(inbound.body, inbound.route, inbound.dialect.history_field)
        if not isinstance(parsed.doc, dict):
            raise Malformed("the request must be a JSON object")
        return parsed

    def _named_session(self, inbound: Inbound, record: CallRecord) -> tuple[str | None, NamedBy]:
        if name := inbound.session or self._settings.session:
            return session_name(record.scrubber.text(name)), "user"
        if name := record.caller.session(inbound.headers):
            return session_name(record.scrubber.text(name)), "agent"
        return None, "inferred"

    async def _spelled_out(self, request: Request, *, tap: bool) -> Request:
        if not request.continues:
            return request
        if not tap:
            return await self._chains.spelled_out(request)
        with suppress(StoreError):  # the upstream holds the conversation itself, and only the record would gain
            return await self._chains.spelled_out(request)
        return request

    async def _trace(
        self, inbound: Inbound, request: Request, checkpoints: Checkpoints, record: CallRecord
    ) -> Ancestry:
        call = record.call
        session, _ = self._named_session(inbound, record)
        ancestry = await self._lineage.trace(request, call, session, checkpoints)
        if call.kind == "generate":
            call.turns = len(request.messages)
            call.preamble = ancestry.preamble
            call.thread = ancestry.thread
            call.parent_id = ancestry.parent.id if ancestry.parent else None
        return ancestry


def _decoded(inbound: Inbound, parsed: Parsed, losses: Notes, record: CallRecord) -> tuple[Request, Malformed | None]:
    """The request; or as much of it as a tap needs, and why the rest cannot be read."""
    doc = parsed.doc
    try:
        record.scrubber.learn(inbound.dialect.body_secrets(doc))
        request = decoded(parsed, inbound.dialect, inbound.route, losses)
    except Malformed as error:
        model = inbound.route.model or doc.get("model")
        stream = inbound.route.shape_for(doc.get("stream") is True) != "whole"
        return Request(model if isinstance(model, str) else "", stream=stream), error
    if inbound.route.kind == "count":
        request.stream = False
    return request, None


def _classify(inbound: Inbound, request: Request, record: CallRecord) -> None:
    """Who sent the request, which only its prompt may tell, and what for."""
    record.identify(agents.recognize(inbound.headers, request))
    if inbound.route.kind == "count":
        record.call.purpose = "token_count"
    else:
        record.call.purpose = record.caller.purpose(request, inbound.headers)


def _describe(request: Request, model: str, record: CallRecord) -> None:
    record.call.requested_model = request.model or None
    record.call.model = model or None
    record.call.stream = request.stream
    record.detail.asked = request.sampling
