"""One upstream: its URLs and the headers of a request to it. No request can choose a host of its own."""

import re
from base64 import b64encode
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from urllib.parse import SplitResult, parse_qsl, quote, unquote, urlencode, urlsplit
from uuid import UUID

from proxy import __version__
from proxy.base.inbound import KEY_HEADERS, Inbound
from proxy.base.records import Headers
from proxy.base.secrets import Secret, bare_url, configured_secrets, is_secret_name
from proxy.base.settings import OFFLINE
from proxy.base.settings.tables import FallbackTable
from proxy.relay.upstreams.addresses import path_of
from shims.dialect import Dialect, Route
from shims.ids import digest
from shims.model import Json
from shims.profile import Profile

# These describe one connection or one encoding of the body, and so end at the proxy.
HOP_HEADERS = frozenset(
    {
        *("connection", "keep-alive", "proxy-authenticate", "proxy-authorization", "te", "trailer", "upgrade"),
        *("transfer-encoding", "host", "content-length", "content-encoding", "accept-encoding", "expect"),
    }
)
# Google's and Microsoft's clouds take an API key in a header of their own, but an access token only as a bearer.
_KEY_ONLY_HEADERS = ("x-goog-api-key", "api-key")
_ACCESS_TOKEN = re.compile(r"ya29\.|eyJ[\w-]+\.[\w-]+\.")
_SESSION = "{session}"  # in a configured header's value


@dataclass(frozen=True)
class Upstream:
    """A server that calls can go to, as the settings describe it."""

    url: str
    dialect: Dialect
    profile: Profile
    key: str | None = None  # None: the client's own
    headers: Headers = field(default_factory=dict)
    body: Json = field(default_factory=dict)
    is_named: bool = True  # by the user; else it is where the client would have gone by itself
    dialect_is_named: bool = True  # else another may be used, where the provider asks for that
    also_speaks: tuple[str, ...] = ()  # dialects whose clients need no translation
    key_header: str = ""  # the user's choice
    context_window: int | None = None
    fallbacks: tuple[FallbackTable, ...] = ()
    exact_target: str = ""  # at an agent's own server, the path and query as the agent sent them

    def for_client(self, dialect: Dialect) -> "Upstream":
        return replace(self, dialect=dialect) if dialect.name in self.also_speaks else self

    @property
    def offline(self) -> bool:
        return self.url == OFFLINE

    @cached_property
    def is_vendor(self) -> bool:
        """Whether this is the vendor that defined its dialect."""
        vendors_host = urlsplit(self.dialect.vendor_url(Route("generate"))).hostname
        return not self.is_named or self._parts.hostname == vendors_host

    @cached_property
    def name(self) -> str:
        return bare_url(self.url).rstrip("/")

    @cached_property
    def secrets(self) -> list[Secret]:
        return [self.key, *configured_secrets(self.url, self.headers, self.body)]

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
        if self.exact_target:
            return self._origin + self.exact_target
        escaped = Route(route.kind, quote(route.path, safe="/:@", errors="replace"), route.model, route.shape)
        path, _, own = path_of(self._parts, self.dialect, escaped).partition("?")
        fixed = parse_qsl(f"{own}&{self._parts.query}")
        pairs = [*fixed, *((name, value) for name, value in query if name not in dict(fixed))]
        return self._origin + path + (f"?{urlencode(pairs)}" if pairs else "")

    def request_headers(self, inbound: Inbound, *, tap: bool, session: str = "") -> Headers:
        headers = {"user-agent": f"shimtap/{__version__}", **self.dialect.headers}
        if tap:
            theirs = self._meant_for_it(inbound).items()
            headers |= {k: v for k, v in theirs if k not in HOP_HEADERS and not k.startswith("x-shimtap-")}
        elif "via" in inbound.headers:
            headers["via"] = inbound.headers["via"]
        if inbound.route.kind in ("generate", "count"):
            headers["content-type"] = "application/json"
        # A tap leaves the client's login as it is, since a bearer token and an API key are not the same to a vendor.
        wanted = self.key_header or self.dialect.providers_key_header(self.profile)
        keeps_login = tap and not (self.key or wanted) and inbound.keys.keys() & headers.keys()
        if not keeps_login:
            headers = {name: value for name, value in headers.items() if name not in KEY_HEADERS}
            if key := self.key or inbound.key:
                name = self.key_header or _header_for(key, wanted or self.dialect.key_header)
                headers[name] = f"Bearer {key}" if name == "authorization" else key
        if self._parts.password:
            login = unquote(f"{self._parts.username}:{self._parts.password}")
            headers["authorization"] = f"Basic {b64encode(login.encode()).decode()}"
        return self._with_own_headers(headers, conversation_id(session))

    def _meant_for_it(self, inbound: Inbound) -> Headers:
        """The client's headers, without the further credentials that it holds for another server."""
        if inbound.own_server is None or inbound.own_server.origin == self._origin:
            return inbound.headers
        return {
            name: value for name, value in inbound.headers.items() if name in KEY_HEADERS or not is_secret_name(name)
        }

    def _with_own_headers(self, headers: Headers, conversation: str) -> Headers:
        """Add the headers that the user has set, and any that the provider wants and the client has not sent."""
        wanted = self.profile.conversation_header
        if wanted and wanted not in headers:
            headers[wanted] = conversation
        return headers | {name: value.replace(_SESSION, conversation) for name, value in self.headers.items()}


@lru_cache(1024)
def conversation_id(session: str) -> str:
    """What an upstream gets to know a session by. The name is the user's own, and may not fit in a header."""
    return str(UUID(digest(f"shimtap {session}", 32), version=4))


def _header_for(key: str, usual: str) -> str:
    if usual in _KEY_ONLY_HEADERS and _ACCESS_TOKEN.match(key):
        return "authorization"
    return usual
