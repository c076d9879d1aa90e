"""The way to an upstream's host: direct, or through the proxy that HTTPS_PROXY and NO_PROXY name."""

import ssl
import urllib.request
from functools import cache

import httpx2 as httpx

from proxy.upstreams.transport import BurstTransport

QUERY = "shimtap_query"  # the extension in which a request brings its query

_LOOPBACK = ("localhost", "127.0.0.1", "::1")


class Network(httpx.AsyncBaseTransport):
    """Chooses a transport for each host, once. Proxies are left to httpx's own."""

    def __init__(self) -> None:
        self._tls = cache(_tls_context)
        self._direct = BurstTransport(self._tls)
        self._by_origin: dict[tuple[str, str], httpx.AsyncBaseTransport] = {}

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        if query := request.extensions.get(QUERY):
            url = request.url.copy_with(query=query.encode())
            request = httpx.Request(
                request.method, url, headers=request.headers, content=request.content, extensions=request.extensions
            )
        origin = (request.url.scheme, request.url.host)
        if origin not in self._by_origin:
            self._by_origin[origin] = self._transport_for(*origin)
        return await self._by_origin[origin].handle_async_request(request)

    async def aclose(self) -> None:
        for transport in set(self._by_origin.values()):
            await transport.aclose()

    def _transport_for(self, scheme: str, host: str) -> httpx.AsyncBaseTransport:
        if proxy := _proxy_for(scheme, host):
            return httpx.AsyncHTTPTransport(self._tls(), proxy=proxy, limits=httpx.Limits(max_connections=None))
        return self._direct


def _tls_context() -> ssl.SSLContext:
    """Trusts SSL_CERT_FILE or SSL_CERT_DIR if one is set, and otherwise the system's store."""
    return httpx.create_ssl_context()


def _proxy_for(scheme: str, host: str) -> str | None:
    if host in _LOOPBACK or urllib.request.proxy_bypass(host):
        return None
    proxies = urllib.request.getproxies()
    return proxies.get(scheme) or proxies.get("all")
