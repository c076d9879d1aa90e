"""Which upstream a call goes to, at which URL and with which headers. Nothing in a request can choose the host."""

import os
from base64 import b64encode
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property
from urllib.parse import SplitResult, parse_qsl, quote, unquote, urlencode, urlsplit

from msgspec.structs import replace

from proxy import __version__
from proxy.errors import SettingsError
from proxy.inbound import KEY_HEADERS, Inbound, bare_key
from proxy.records import Headers
from proxy.secrets import bare_url, is_secret_name
from proxy.settings import OFFLINE, Settings, UpstreamTable
from shims.dialect import Dialect, Route
from shims.model import Json
from shims.profile import PROFILES, Profile, profile_for
from shims.registry import DIALECTS

# These describe one connection or one encoding of the body, and so end at the proxy.
HOP_HEADERS = frozenset(
    {
        *("connection", "keep-alive", "proxy-authenticate", "proxy-authorization", "te", "trailer", "upgrade"),
        *("transfer-encoding", "host", "content-length", "content-encoding", "accept-encoding", "expect"),
    }
)
_PROFILE_RULES = {"max_output_tokens", "reasoning_field", "cap_field", "think_tags", "translate"}


@dataclass(frozen=True)
class Upstream:
    url: str
    dialect: Dialect
    profile: Profile
    key: str | None = None  # None: the client's own
    headers: Headers = field(default_factory=dict)
    body: Json = field(default_factory=dict)

    @property
    def offline(self) -> bool:
        return self.url == OFFLINE

    @cached_property
    def name(self) -> str:
        return bare_url(self.url).rstrip("/")

    @cached_property
    def secrets(self) -> list[str | None]:
        in_headers = [bare_key(value) for name, value in self.headers.items() if is_secret_name(name)]
        # A key in a URL can have any name: Azure Functions calls it "code".
        in_query = [value for name, value in parse_qsl(self._parts.query) if "version" not in name]
        return [self.key, self._parts.password and unquote(self._parts.password), *in_headers, *in_query]

    @cached_property
    def _parts(self) -> SplitResult:
        return urlsplit(self.url)

    @cached_property
    def _origin(self) -> str:
        return f"{self._parts.scheme}://{self._parts.netloc.rpartition('@')[2]}"

    def issuer(self, model: str) -> str:
        """Who can read this model's reasoning state. A gateway serves many vendors, named before the slash."""
        return f"{self.dialect.name} {self.name.removesuffix('/v1')} {model.rpartition('/')[0]}".rstrip()

    def address(self, route: Route, query: list[tuple[str, str]]) -> str:
        """`query` is the client's, if it goes on."""
        escaped = Route(route.kind, quote(route.path, safe="/:@", errors="replace"), route.model, route.shape)
        path, _, own = self.dialect.endpoint(self._parts.path.rstrip("/"), escaped).partition("?")
        fixed = parse_qsl(f"{own}&{self._parts.query}")
        pairs = [*fixed, *((name, value) for name, value in query if name not in dict(fixed))]
        return self._origin + path + (f"?{urlencode(pairs)}" if pairs else "")

    def request_headers(self, inbound: Inbound, *, tap: bool) -> Headers:
        headers = {"user-agent": f"shimtap/{__version__}", **self.dialect.headers}
        if tap:
            theirs = inbound.headers.items()
            headers |= {k: v for k, v in theirs if k not in HOP_HEADERS and not k.startswith("x-shimtap-")}
        elif "via" in inbound.headers:
            headers["via"] = inbound.headers["via"]
        if inbound.route.kind in ("generate", "count"):
            headers["content-type"] = "application/json"
        # A tap leaves the client's login as it is, since a bearer token and an API key are not the same to a vendor.
        keeps_login = tap and not (self.key or self.profile.key_header) and inbound.keys.keys() & headers.keys()
        if not keeps_login:
            headers = {name: value for name, value in headers.items() if name not in KEY_HEADERS}
            if key := self.key or inbound.key:
                name = self.profile.key_header or self.dialect.key_header
                headers[name] = f"Bearer {key}" if name == "authorization" else key
        if self._parts.password:
            login = unquote(f"{self._parts.username}:{self._parts.password}")
            headers["authorization"] = f"Basic {b64encode(login.encode()).decode()}"
        return headers | self.headers


class Upstreams:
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

    def choose(self, dialect: Dialect, route: Route, asked_model: str) -> tuple[Upstream, str]:
        """The upstream, and the model to ask it for."""
        model = self._settings.model or asked_model
        for rule in self._settings.routes:
            if fnmatchcase(model, rule.model):
                return self.named[rule.upstream], rule.upstream_model or model
        if self.default:
            return self.default, model
        url = dialect.vendor_url(route)
        return Upstream(url, dialect, profile_for(urlsplit(url).netloc, dialect.name)), model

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
