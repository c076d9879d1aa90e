"""Which upstream and model a call goes to, and where else it may go if that one is down."""

import os
import re
import secrets
from dataclasses import dataclass
from fnmatch import fnmatchcase
from urllib.parse import urlsplit

from msgspec.structs import replace

from proxy.base.call_errors import CallFailed
from proxy.base.errors import SettingsError
from proxy.base.inbound import Inbound
from proxy.base.records import Purpose
from proxy.base.settings import OFFLINE, Settings, UpstreamTable
from proxy.base.settings.tables import RouteTable
from proxy.relay.upstreams.addresses import dialects_at
from proxy.relay.upstreams.upstream import Upstream
from shims.dialect import Dialect, Route
from shims.model import Failure
from shims.profile import PROFILES, Profile, profile_for
from shims.registry import DIALECTS

_PROFILE_RULES = {"max_output_tokens", "reasoning_field", "cap_field", "think_tags", "translate"}
_USUAL_DIALECT = "chat"
_AFTER_A_BASE_URL = re.compile(r"(?:/v1(?:beta)?)?/(?:chat/completions|responses|messages|models)(?:/.*)?$")


@dataclass(frozen=True, slots=True)
class Destination:
    upstream: Upstream
    model: str  # the one to ask for
    profile: Profile  # the upstream's, with any workarounds applied
    is_pinned: bool = False  # the user named the model; otherwise the client did

    @classmethod
    def of(cls, upstream: Upstream, model: str, *, is_pinned: bool = False) -> "Destination":
        return cls(upstream, model, upstream.profile, is_pinned)


class Upstreams:
    """The upstreams that the settings name, and the routes between them."""

    def __init__(self, settings: Settings, fallback_key: str | None = None, *, for_a_run: bool = False) -> None:
        """`fallback_key` goes to a named upstream that has no key of its own, in place of the client's."""
        self._settings = settings
        self.signing_key = secrets.token_hex()  # see `own_server`
        self._key = settings.upstream_key.get_secret_value() if settings.upstream_key else fallback_key
        tables = {OFFLINE: UpstreamTable(url=OFFLINE), **settings.upstreams}
        if settings.upstream and settings.upstream not in tables:
            tables[settings.upstream] = _table_from_flags(settings, settings.upstream)
        self.named = {name: self._build(name, tables[name]) for name in settings.upstreams_in_use}
        self.default = self.named.get(settings.upstream or "")
        self.has_routes = bool(settings.routes)
        self._is_tap_of_a_run = for_a_run and not (self.named or settings.replay)
        self.has_fallbacks = any(upstream.fallbacks for upstream in self.named.values())
        self.secrets = [self._key, *(secret for upstream in self.named.values() for secret in upstream.secrets)]

    def choose(
        self,
        dialect: Dialect,
        route: Route,
        asked_model: str,
        purpose: Purpose = "unknown",
        own: Upstream | None = None,
    ) -> Destination:
        """The destination: that of a route, or else the named upstream, the agent's `own` server, or the vendor."""
        model = self._settings.model or asked_model
        is_pinned = bool(self._settings.model)
        for rule in self._settings.routes:
            if fnmatchcase(model, rule.model) and (not rule.purpose or purpose in rule.purpose):
                upstream = self.named[rule.upstream].for_client(dialect)
                is_pinned = is_pinned or bool(rule.upstream_model)
                return Destination(upstream, rule.upstream_model or model, _profile_on(rule, upstream), is_pinned)
        if self.default:
            return Destination.of(self.default.for_client(dialect), model, is_pinned=is_pinned)
        if own:
            return Destination.of(own, model, is_pinned=is_pinned)
        url = dialect.vendor_url(route)
        vendor = Upstream(url, dialect, profile_for(urlsplit(url).netloc, dialect.name), is_named=False)
        return Destination.of(vendor, model, is_pinned=is_pinned)

    @property
    def sends_turns_to_one_model(self) -> bool:
        """Whether it makes no difference which model an agent names for its turns, and its subagents for theirs."""
        return bool(self._settings.model) or (self._has_one_target("main") and self._has_one_target("subagent"))

    def has_route_for(self, purpose: Purpose) -> bool:
        return any(purpose in rule.purpose for rule in self._settings.routes)

    def own_server_of(self, inbound: Inbound) -> Upstream | None:
        """The server that the agent was set up for. It is treated as a vendor is: the agent knows its ways."""
        server = inbound.own_server
        if server is None and self._is_tap_of_a_run and not inbound.prefix:
            message = (
                "shimtap cannot tell which server this request was meant for, since the path of its base URL is gone"
            )
            raise CallFailed(Failure(404, f"{message}; name the server with --upstream", "final"))
        if server is None:
            return None
        if not server.is_signed_with(self.signing_key):
            raise CallFailed(Failure(404, "shimtap: this base URL was not given out by this run", "final"))
        profile = profile_for(urlsplit(server.origin).netloc, inbound.dialect.name)
        path_changes = bool(inbound.route.model and self._settings.model)
        return Upstream(
            server.origin + _AFTER_A_BASE_URL.sub("", inbound.path),
            inbound.dialect,
            replace(profile, key_header="", messages_key_header="", translate=False),
            is_named=False,
            exact_target="" if path_changes else inbound.raw_target,
        )

    def fallbacks_of(self, first: Destination, client: Dialect) -> list[Destination]:
        return [
            Destination.of(
                self.named[fallback.upstream].for_client(client),
                fallback.model or first.model,
                is_pinned=first.is_pinned or bool(fallback.model),
            )
            for fallback in first.upstream.fallbacks
        ]

    def _has_one_target(self, purpose: Purpose) -> bool:
        targets = set()
        for rule in self._settings.routes:
            if not rule.purpose or purpose in rule.purpose:
                targets.add((rule.upstream, rule.upstream_model))
                if rule.model == "*":
                    return len(targets) == 1 and rule.upstream_model is not None
        return False

    def _build(self, name: str, table: UpstreamTable) -> Upstream:
        key = os.environ.get(table.key_env, "").strip() if table.key_env else self._key
        if table.key_env and not key:
            raise SettingsError(f"upstreams.{name}.key_env: the variable that it names is not set")
        url = urlsplit(table.url)
        dialects = (table.dialect,) if table.dialect else dialects_at(url) or (_USUAL_DIALECT,)
        host = url.netloc.rpartition("@")[2]
        profile = PROFILES[table.profile] if table.profile else profile_for(host, dialects[0])
        rules = table.model_dump(include=_PROFILE_RULES, exclude_none=True)
        return Upstream(
            table.url,
            DIALECTS[dialects[0]],
            replace(profile, refused=profile.refused.union(table.refused), **rules),
            key,
            {header.lower(): value for header, value in table.headers.items()},
            table.body,
            dialect_is_named=table.dialect is not None,
            also_speaks=dialects[1:],
            key_header=(table.key_header or "").lower(),
            context_window=table.context_window or self._settings.context_window,
            fallbacks=tuple(table.fallbacks),
        )


def _profile_on(rule: RouteTable, upstream: Upstream) -> Profile:
    """A route for searches is the user's word that its provider can search."""
    if "web_search" in rule.purpose:
        return replace(upstream.profile, searches=True)
    return upstream.profile


def _table_from_flags(settings: Settings, url: str) -> UpstreamTable:
    dialect = settings.upstream_dialect
    return UpstreamTable(url=url, dialect=dialect, profile=settings.profile, key_header=settings.key_header)
