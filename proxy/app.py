"""The one place where the parts of a proxy are put together. Making or running one changes nothing global."""

import asyncio
import logging
from collections.abc import Callable
from urllib.parse import urlsplit

from starlette.types import ASGIApp

from proxy.agents.launching import Window
from proxy.base.errors import SettingsError
from proxy.base.inbound import Inbound
from proxy.base.records import Record, Session
from proxy.base.secrets.variant import secrets_in_variant
from proxy.base.settings import Settings
from proxy.base.settings.loading import Spelling, as_flag
from proxy.relay.call.confinement import Confinement
from proxy.relay.call.record import CallRecord, Observer
from proxy.relay.conversations.chains import Chains
from proxy.relay.conversations.lineage import Lineage
from proxy.relay.generation import Generation
from proxy.relay.intake import Intake
from proxy.relay.monitoring import spans_if_wanted
from proxy.relay.monitoring.metrics import Metrics
from proxy.relay.policy.knowledge import ModelKnowledge
from proxy.relay.relay import Handler, Relay
from proxy.relay.server.access import Access, is_loopback
from proxy.relay.server.app import App
from proxy.relay.server.listener import Listener
from proxy.relay.side_routes import SideRoutes
from proxy.relay.sources.adapting import Adapting
from proxy.relay.sources.budget import Budget, has_limits
from proxy.relay.sources.fallback import Fallback
from proxy.relay.sources.faults import Faults
from proxy.relay.sources.live import Live
from proxy.relay.sources.login_tap import LoginTap
from proxy.relay.sources.missing_model import MissingModel
from proxy.relay.sources.needless import NeedlessCalls
from proxy.relay.sources.offline import Offline
from proxy.relay.sources.opening import CheckedOpening
from proxy.relay.sources.replay import Replay
from proxy.relay.sources.retrying import Retrying
from proxy.relay.sources.source import Source
from proxy.relay.sources.walled import Walled
from proxy.relay.upstreams.client import UpstreamClient
from proxy.relay.upstreams.logins import LoginRouter
from proxy.relay.upstreams.routing import Upstreams
from proxy.relay.upstreams.server_facts import ServerFacts
from proxy.replay.player import Player
from proxy.store.database import Database
from proxy.store.recorder import Recorder
from shims.dialect import Route, RouteKind

log = logging.getLogger("shimtap")


class Service:
    """A whole proxy. Once made, it is listening: connections wait in the backlog until `run` takes them."""

    def __init__(
        self,
        settings: Settings,
        fallback_key: str | None = None,
        *,
        for_a_run: bool = False,
        confinement: Confinement | None = None,
        spelt: Spelling = as_flag,
    ) -> None:
        """`fallback_key` goes to a named upstream that has no key of its own, in place of the client's."""
        access = Access(settings, confinement)
        self._confinement = confinement
        self._spelt = spelt
        self.settings = settings
        self.upstreams = Upstreams(settings, fallback_key, for_a_run=for_a_run)
        self.secrets = [*self.upstreams.secrets, *secrets_in_variant(settings.variant)]
        self._listener = Listener(settings)
        self.url, self.port = self._listener.url, self._listener.port
        self._check_not_own_upstream()

        self.database = Database(settings.db, create=True)
        self.player = Player(settings, self.database) if settings.replay else None
        self.recorder = Recorder(self.database)
        metrics = Metrics(self.recorder)
        self._spans = spans_if_wanted(settings)
        self.observers: list[Observer] = [metrics.observe]
        if self._spans:
            self.observers.append(self._spans.observe)

        self._client = UpstreamClient(settings.idle_timeout)
        self._knowledge = ModelKnowledge(self._client, self.database)
        self._live = Live(self._client)
        self._relay = self._build_relay()
        self._app = App(settings, self._relay, access, self.recorder, self._build_viewer, {"/metrics": metrics.page})

    def server_facts(self, *, load: bool = False) -> ServerFacts:
        """What is known of the model that every call goes to, if there is one. Ask before `run`."""
        if self.player or not (self.settings.model and self.upstreams.named):
            default = self.upstreams.default
            return ServerFacts(default.context_window if default else self.settings.context_window)
        any_client = next(iter(self.upstreams.named.values())).dialect
        destination = self.upstreams.choose(any_client, Route("generate"), self.settings.model, "main")
        return self._knowledge.facts_before_serving(destination, load=load)

    def window(self, *, load: bool = False) -> Window | None:
        facts = self.server_facts(load=load)
        return Window(facts.window, facts.output_cap) if facts.window else None

    def run(self, on_ready: Callable[[], None] = lambda: None) -> None:
        """Serve until `stop`."""
        self._listener.run(self._app, on_ready, self._interrupt, self._close)
        if self._spans:
            self._spans.close()

    def stop(self) -> None:
        """Take no new calls, and let those in flight finish. A second time, cut them short. Safe in any thread."""
        self._listener.stop()

    def _build_source(self) -> Source:
        """From the inside out: a call meets the last of these first. docs/architecture.md says why in this order."""
        source: Source = CheckedOpening(self._live)
        source = Adapting(self.settings, self._knowledge, source)
        if self._confinement and not self._confinement.allows_network:
            source = Walled(source)
        source = MissingModel(self._client, source)
        source = Offline(otherwise=source)
        if self.upstreams.has_fallbacks:
            source = Fallback(self.upstreams, source)
        source = LoginTap(self.settings, self._live, otherwise=source)
        if has_limits(self.settings):
            source = Budget(self.settings, self.database, self._spelt, source)
            self.observers.append(source.observe)
        source = Retrying(source)
        source = NeedlessCalls(self.upstreams, self._knowledge, otherwise=source)
        if self.player:
            source = Replay(self.player, otherwise=source)
        if self.settings.faults:
            source = Faults(self.settings.faults, source)
        return source

    def _build_relay(self) -> Relay:
        settings, player = self.settings, self.player
        lineage, chains = Lineage(self.database), Chains(self.database)
        self.observers.append(lineage.observe)
        replayed_session = player.recorded_session if player else None
        router = LoginRouter(settings, self.upstreams)
        intake = Intake(settings, self.database, router, lineage, chains, replayed_session)
        may_go_live = player is None or player.may_go_live
        side_routes = SideRoutes(settings, intake, router, self._live if may_go_live else None, self._knowledge)
        handlers: dict[RouteKind, Handler] = {
            "generate": Generation(intake, self._build_source(), chains).serve,
            "count": side_routes.count_tokens,
            "models": side_routes.list_models,
            "other": side_routes.pass_on,
        }
        return Relay(settings, handlers, router, intake, self._new_record, self._client)

    def _build_viewer(self) -> ASGIApp:
        from proxy.export.batch import as_download
        from proxy.web import create_viewer  # FastAPI and the templates cost nothing until someone looks

        return create_viewer(self.database, self.settings, as_download)

    def _new_record(self, inbound: Inbound) -> CallRecord:
        token = self.settings.access_token
        secrets = [token.get_secret_value() if token else None, *self.secrets]
        return CallRecord(inbound, self.recorder, secrets, self._tell_observers)

    def _tell_observers(self, record: Record, session: Session) -> None:
        for observer in self.observers:
            try:
                observer(record, session)
            except Exception:
                log.exception("an observer of calls failed")

    def _check_not_own_upstream(self) -> None:
        own = urlsplit(self.url)
        for upstream in self.upstreams.named.values():
            target = urlsplit(upstream.url)
            same_host = target.hostname in (own.hostname, "localhost") and is_loopback(own.hostname or "")
            if same_host and target.port == own.port:
                raise SettingsError(f"the upstream {upstream.name} is this proxy itself")

    def _interrupt(self) -> None:
        self._relay.stopping = True

    async def _close(self) -> None:
        await self._client.close()
        await self._knowledge.workarounds.close()
        await asyncio.to_thread(self.recorder.close)
