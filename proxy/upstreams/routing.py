"""Which upstream and model a call goes to."""

import os
from dataclasses import dataclass
from fnmatch import fnmatchcase
from urllib.parse import urlsplit

from msgspec.structs import replace

from proxy.errors import SettingsError
from proxy.settings import OFFLINE, Settings, UpstreamTable
from proxy.upstreams.upstream import Upstream
from shims.dialect import Dialect, Route
from shims.profile import PROFILES, Profile, profile_for
from shims.registry import DIALECTS

_PROFILE_RULES = {"max_output_tokens", "reasoning_field", "cap_field", "think_tags", "translate"}


@dataclass(frozen=True, slots=True)
class Destination:
    upstream: Upstream
    model: str  # the one to ask for
    profile: Profile  # the upstream's, with any workarounds applied

    @classmethod
    def of(cls, upstream: Upstream, model: str) -> "Destination":
        return cls(upstream, model, upstream.profile)


class Upstreams:
    """The upstreams that the settings name, and the routes between them."""

    def __init__(self, settings: Settings, fallback_key: str | None = None) -> None:
        """`fallback_key` goes to a named upstream that has no key of its own, in place of the client's."""
        self._settings = settings
        self._key = settings.upstream_key.get_secret_value() if settings.upstream_key else fallback_key
        tables = {OFFLINE: UpstreamTable(url=OFFLINE), **settings.upstreams}
        if settings.upstream and settings.upstream not in tables:
            own = UpstreamTable(url=settings.upstream, dialect=settings.upstream_dialect, profile=settings.profile)
            tables[settings.upstream] = own
        used = [name for name in (settings.upstream, *(route.upstream for route in settings.routes)) if name]
        self.named = {name: self._build(name, tables[name]) for name in used}
        self.default = self.named.get(settings.upstream or "")
        self.secrets = [self._key, *(secret for upstream in self.named.values() for secret in upstream.secrets)]

    def choose(self, dialect: Dialect, route: Route, asked_model: str) -> Destination:
        model = self._settings.model or asked_model
        for rule in self._settings.routes:
            if fnmatchcase(model, rule.model):
                return Destination.of(self.named[rule.upstream], rule.upstream_model or model)
        if self.default:
            return Destination.of(self.default, model)
        url = dialect.vendor_url(route)
        vendor = Upstream(url, dialect, profile_for(urlsplit(url).netloc, dialect.name), is_named=False)
        return Destination.of(vendor, model)

    def _build(self, name: str, table: UpstreamTable) -> Upstream:
        key = os.environ.get(table.key_env, "").strip() if table.key_env else self._key
        if table.key_env and not key:
            raise SettingsError(f"upstreams.{name}.key_env: the variable that it names is not set")
        host = urlsplit(table.url).netloc.rpartition("@")[2]
        profile = PROFILES[table.profile] if table.profile else profile_for(host, table.dialect)
        rules = table.model_dump(include=_PROFILE_RULES, exclude_none=True)
        profile = replace(profile, refused=profile.refused.union(table.refused), **rules)
        headers = {header.lower(): value for header, value in table.headers.items()}
        return Upstream(table.url, DIALECTS[table.dialect], profile, key, headers, table.body)
