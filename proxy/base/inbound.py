"""A client's request as the relay sees it: which dialect, which route, which session, which keys."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from urllib.parse import parse_qsl, unquote, urlencode

from proxy.base.own_server import OwnServer, split_own_server
from proxy.base.records import Headers
from shims.dialect import VERSION_SEGMENT, Dialect, DialectHints, Route, unversioned, versioned_tail
from shims.registry import DIALECTS

_OWN_KEY_HEADERS = [dialect.key_header for dialect in DIALECTS.values() if dialect.key_header != "authorization"]
KEY_HEADERS = (*_OWN_KEY_HEADERS, "api-key", "authorization")  # the first that a request has holds its key
KEY_PARAMETERS = ("key", "api_key", "api-key", "access_token")
SESSION_HEADER, TOKEN_HEADER = "x-shimtap-session", "x-shimtap-token"
AGENT_HEADER = "x-shimtap-agent"  # NAME or NAME@VERSION, of an agent that the config declares

_SESSION_PREFIX = re.compile(r"/s/([^/]+)(?=/|$)")
_AGENT_PREFIX = re.compile(r"/as/([\w.@+-]+)(?=/|$)")
# How the viewer's addresses begin. A name after one of these may look like a provider's path, as `v1/models` does.
# A test holds that no route of the viewer is missing.
_SECTIONS = "sessions|calls|prompts|compare|studies|usage|whatif|export|static|pulse|openapi"
_OWN_PAGE = re.compile(rf"(/api)?/({_SECTIONS})(/|\.\w+$|$)")


@dataclass(slots=True)
class Inbound:
    """An HTTP request from a client, classified but not decoded."""

    method: str
    path: str  # unescaped, without our prefixes
    query: list[tuple[str, str]]  # without keys
    headers: Headers  # names in lower case
    keys: dict[str, str]  # by the header or parameter that carried each
    session: str | None
    peer: str
    dialect: Dialect
    route: Route
    body: bytes = b""
    own_server: OwnServer | None = None  # where the agent would have sent it
    prefix: str = ""  # our own prefixes, as they came
    raw_target: str = ""  # what came after them, with the query and any key in it

    @property
    def key(self) -> str | None:
        return next(iter(self.keys.values()), None)

    @property
    def target(self) -> str:
        return f"{self.path}?{urlencode(self.query)}" if self.query else self.path

    @property
    def is_api_call(self) -> bool:
        """Whether this is meant for a provider at all, rather than for one of our own pages."""
        if self.method in ("GET", "HEAD") and not self.prefix and _OWN_PAGE.match(self.path):
            return False
        return self.route.kind != "other" or bool(self.session or VERSION_SEGMENT.search(self.path))

    @property
    def is_base_url(self) -> bool:
        """Whether this asks for no more than a URL that `serve` prints, as a person does who tries it."""
        return self.route.kind == "other" and unversioned(self.route.path) in ("", "/")


def bare_key(value: str) -> str:
    scheme, space, token = value.strip().partition(" ")
    return token.strip() if space and scheme.lower() in ("bearer", "basic") else value.strip()


def joined_headers(pairs: Iterable[tuple[bytes, bytes]]) -> Headers:
    """A header that comes several times is one list, as HTTP has it."""
    values: dict[str, dict[str, None]] = {}
    for name, value in pairs:
        values.setdefault(name.decode("latin-1"), {})[value.decode(errors="replace")] = None
    return {name: ("; " if name == "cookie" else ", ").join(each) for name, each in values.items()}


def classify(method: str, raw_path: str, raw_query: str, headers: Headers, peer: str) -> Inbound:
    whole_path = raw_path
    session = headers.get(SESSION_HEADER)
    if prefix := _SESSION_PREFIX.match(raw_path):
        session = unquote(prefix[1])
        raw_path = raw_path[prefix.end() :]
    if prefix := _AGENT_PREFIX.match(raw_path):
        headers = headers | {AGENT_HEADER: prefix[1]}
        raw_path = raw_path[prefix.end() :]
    own_server, raw_path = split_own_server(raw_path)
    path = "/" + unquote(raw_path).strip("/")
    query = parse_qsl(raw_query, keep_blank_values=True)
    keys = {name: key for name in KEY_HEADERS if (key := bare_key(headers.get(name, "")))}
    keys |= {name: value for name, value in query if name in KEY_PARAMETERS and value}
    query = [(name, value) for name, value in query if name not in KEY_PARAMETERS]

    may_be_for_a_model = method == "POST" or "upgrade" in headers
    found = _model_route(path, dict(query)) if may_be_for_a_model else None
    dialect, route = found or _shared_route(method, DialectHints(versioned_tail(path), headers, keys))
    inbound = Inbound(method, path, query, headers, keys, session or None, peer, dialect, route, own_server=own_server)
    inbound.prefix = whole_path.removesuffix(raw_path)
    inbound.raw_target = raw_path or "/"
    if raw_query:
        inbound.raw_target += f"?{raw_query}"
    return inbound


def _model_route(path: str, query: dict[str, str]) -> tuple[Dialect, Route] | None:
    for dialect in DIALECTS.values():
        if route := dialect.route(path, query):
            return dialect, route
    return None


def _shared_route(method: str, hints: DialectHints) -> tuple[Dialect, Route]:
    """Paths such as /v1/models belong to several dialects, so the rest of the request has to tell."""
    dialect = max(DIALECTS.values(), key=lambda dialect: dialect.match(hints))
    if method == "GET" and (listing := dialect.models_path.fullmatch(unversioned(hints.path))):
        return dialect, Route("models", hints.path, listing[1] or "", "whole")
    return dialect, Route("other", hints.path, shape="whole")
