"""A client's request as the relay sees it: which dialect, which route, which session, which keys."""

import re
from dataclasses import dataclass
from urllib.parse import parse_qsl, unquote, urlencode

from proxy.records import Headers
from shims.dialect import VERSION_SEGMENT, Dialect, Route, unversioned, versioned_tail
from shims.registry import DIALECTS

KEY_HEADERS = ("x-goog-api-key", "x-api-key", "api-key", "authorization")
KEY_PARAMETERS = ("key", "api_key", "api-key", "access_token")
SESSION_HEADER, TOKEN_HEADER = "x-shimtap-session", "x-shimtap-token"

_SESSION_PREFIX = re.compile(r"/s/([^/]+)(?=/|$)")
_MODELS = re.compile(r"(?:/projects/[^/]+/locations/[^/]+)?(?:/publishers/[^/]+)?/models(?:/(.+))?")


@dataclass(slots=True)
class Inbound:
    method: str
    path: str  # unescaped, without the session prefix
    query: list[tuple[str, str]]  # without keys
    headers: Headers  # names in lower case
    keys: dict[str, str]  # by the header or parameter that carried each
    session: str | None
    peer: str
    dialect: Dialect
    route: Route
    body: bytes = b""

    @property
    def key(self) -> str | None:
        return next(iter(self.keys.values()), None)

    @property
    def target(self) -> str:
        return f"{self.path}?{urlencode(self.query)}" if self.query else self.path

    @property
    def is_api_call(self) -> bool:
        """Whether this is meant for a provider at all, rather than for one of our own pages."""
        return self.route.kind != "other" or bool(self.session or VERSION_SEGMENT.search(self.path))


def bare_key(value: str) -> str:
    scheme, space, token = value.strip().partition(" ")
    return token.strip() if space and scheme.lower() in ("bearer", "basic") else value.strip()


def classify(method: str, raw_path: str, raw_query: str, headers: Headers, peer: str) -> Inbound:
    prefix = _SESSION_PREFIX.match(raw_path)
    session = unquote(prefix[1]) if prefix else headers.get(SESSION_HEADER)
    path = "/" + unquote(raw_path[prefix.end() :] if prefix else raw_path).strip("/")
    query = parse_qsl(raw_query, keep_blank_values=True)
    keys = {name: key for name in KEY_HEADERS if (key := bare_key(headers.get(name, "")))}
    keys.update({name: value for name, value in query if name in KEY_PARAMETERS and value})
    query = [(name, value) for name, value in query if name not in KEY_PARAMETERS]

    for dialect in DIALECTS.values():
        if (route := dialect.route(path, dict(query))) and (method == "POST" or "upgrade" in headers):
            break
    else:
        tail = versioned_tail(path)
        dialect = _likely_dialect(tail, headers, keys)
        listing = _MODELS.fullmatch(unversioned(tail)) if method == "GET" else None
        route = Route("models", tail, listing[1] or "", "whole") if listing else Route("other", tail, shape="whole")
    return Inbound(method, path, query, headers, keys, session or None, peer, dialect, route)


def _likely_dialect(tail: str, headers: Headers, keys: dict[str, str]) -> Dialect:
    """Paths such as /v1/models belong to several dialects, so the way that the key comes has to tell."""
    if "anthropic-version" in headers or "x-api-key" in keys or keys.get("authorization", "").startswith("sk-ant-"):
        return DIALECTS["messages"]
    googles = bool(keys.keys() & {"x-goog-api-key", "key"}) or "x-goog-api-client" in headers
    googles = googles or keys.get("authorization", "").startswith(("AIza", "ya29."))
    if googles or re.match(r"/v\d+(alpha|beta)|.*/publishers/|.*:\w+(Content|Contents)$", tail):
        return DIALECTS["gemini"]
    return DIALECTS["responses" if "/responses" in tail else "chat"]
