"""What a base URL says of its provider: the dialect that it speaks there, and the path that people leave out."""

import re
from dataclasses import dataclass
from urllib.parse import SplitResult, parse_qs, quote

from shims.dialect import Dialect, Route

_AZURE = r".*\.(openai|cognitiveservices|services\.ai)\.azure\.com"
_VERTEX = r"([a-z0-9-]+-)?aiplatform(\.[a-z]+\.rep)?\.googleapis\.com"
_VERTEX_PUBLISHER = "/publishers/google"


@dataclass(frozen=True, slots=True)
class _Sign:
    host: str  # patterns
    path: str
    dialects: tuple[str, ...]


# The first that fits decides. The first dialect is the one for translations; a client of another that is listed
# keeps its own.
_SIGNS = (
    _Sign(".*", r".*/chat/completions", ("chat",)),
    _Sign(".*", r".*/responses", ("responses",)),
    _Sign(".*", r".*/v1/messages|.*/anthropic(/v1)?", ("messages",)),
    _Sign(r"api\.anthropic\.com", ".*", ("messages",)),
    _Sign(r"([a-z]+\.)?api\.openai\.com", ".*", ("responses", "chat")),  # current models take no tools on chat
    _Sign(r".*\.googleapis\.com", r".*/(openai|endpoints)(/.*)?", ("chat",)),
    _Sign(rf"generativelanguage\.googleapis\.com|{_VERTEX}", ".*", ("gemini",)),
    _Sign(".*", rf".*{_VERTEX_PUBLISHER}", ("gemini",)),
)
_BASE_OF_BARE_HOST = (  # by the host and the dialect's vendor
    (_AZURE, "openai", "/openai"),
    (_AZURE, "anthropic", "/anthropic"),
    (r"api\.groq\.com", "openai", "/openai"),
    (r"([a-z]+\.)?openrouter\.ai", "openai", "/api"),
    (r"([a-z]+\.)?openrouter\.ai", "anthropic", "/api"),
    (r"generativelanguage\.googleapis\.com", "openai", "/v1beta/openai"),
)


def dialects_at(url: SplitResult) -> tuple[str, ...]:
    """Empty if the URL does not tell."""
    for sign in _SIGNS:
        if re.fullmatch(sign.host, url.hostname or "") and re.fullmatch(sign.path, url.path.rstrip("/")):
            return sign.dialects
    return ()


def path_of(url: SplitResult, dialect: Dialect, route: Route) -> str:
    """The path of a route under this base URL, with any query that the route itself needs."""
    host = url.hostname or ""
    base = url.path.rstrip("/") or _base_of_bare_host(host, dialect)
    path = dialect.endpoint(base, route)
    if re.fullmatch(_VERTEX, host) or "/locations/" in base:
        return _on_vertex(path)
    api_version = parse_qs(url.query).get("api-version", [""])[0]
    if api_version[:4].isdigit() and "/v1" not in base:
        return _on_dated_azure(path, route)
    return path


def _base_of_bare_host(host: str, dialect: Dialect) -> str:
    for hosts, vendor, base in _BASE_OF_BARE_HOST:
        if vendor == dialect.vendor and re.fullmatch(hosts, host):
            return base
    return ""


def _on_vertex(path: str) -> str:
    collection, models, rest = path.partition("/models/")
    if not models or "/publishers/" in collection:
        return path
    version = re.sub(r"^/v1beta\b", "/v1beta1", collection)
    return f"{version}{_VERTEX_PUBLISHER}{models}{rest}"


def _on_dated_azure(path: str, route: Route) -> str:
    """Azure's dated versions have no /v1, and reach chat through the model's deployment."""
    deployment = quote(route.model, safe="", errors="replace").replace("..", "")
    path = path.replace("/openai/v1/chat/", f"/openai/deployments/{deployment}/chat/")
    return path.replace("/openai/v1/", "/openai/")
