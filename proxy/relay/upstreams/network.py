"""The way to an upstream's host: direct, or through the proxy that the environment names."""

import ssl
from functools import cache
from http import HTTPStatus
from typing import Any

import httpx2 as httpx

from proxy.relay.upstreams.certificates import advice_on, tls_context
from proxy.relay.upstreams.keepalive import keep_alive
from proxy.relay.upstreams.proxies import UnusableProxy, proxy_for
from proxy.relay.upstreams.transport import BurstTransport, Origin

_LOGIN_ADVICE = "it wants a login (407), which goes in the variable as http://USER:PASSWORD@HOST:PORT"


class Network(httpx.AsyncBaseTransport):
    """Chooses a transport for each host, once."""

    def __init__(self) -> None:
        self._tls = cache(tls_context)
        self._direct = BurstTransport(self._tls)
        self._by_origin: dict[Origin, httpx.AsyncBaseTransport] = {}

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        scheme = request.url.scheme
        origin = (scheme, request.url.host, request.url.port or (443 if scheme == "https" else 80))
        if origin not in self._by_origin:
            proxy = proxy_for(*origin)
            self._by_origin[origin] = _Proxied(proxy, self._tls()) if proxy else self._direct
        try:
            return await self._by_origin[origin].handle_async_request(request)
        except httpx.TransportError as error:
            if advice := advice_on(str(error)):
                raise httpx.ConnectError(f"{error}; {advice}") from None
            raise

    async def aclose(self) -> None:
        for transport in set(self._by_origin.values()):
            await transport.aclose()


class _Proxied(httpx.AsyncBaseTransport):
    """httpx's own transport, with failures that name the proxy, since its user may have forgotten that there is one."""

    def __init__(self, proxy: str, tls: ssl.SSLContext) -> None:
        try:
            url = httpx.URL(proxy)
        except httpx.InvalidURL:  # whose message could quote a password
            raise UnusableProxy("the proxy that the environment names has no valid URL") from None
        self._name = f"{url.scheme}://{url.netloc.decode()}"
        self._inner = httpx.AsyncHTTPTransport(tls, proxy=url, limits=httpx.Limits(max_connections=None))

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        request.extensions = {**request.extensions, "trace": _keep_new_connections_alive}
        try:
            response = await self._inner.handle_async_request(request)
        except (httpx.ProxyError, httpx.ConnectError, httpx.ConnectTimeout, httpx.RemoteProtocolError) as error:
            reason = str(error) or type(error).__name__
            raise self._failure(_LOGIN_ADVICE if reason.startswith("407") else reason) from None
        if response.status_code == HTTPStatus.PROXY_AUTHENTICATION_REQUIRED:
            await response.aclose()
            raise self._failure(_LOGIN_ADVICE)
        return response

    async def aclose(self) -> None:
        await self._inner.aclose()

    def _failure(self, reason: str) -> httpx.ProxyError:
        return httpx.ProxyError(f"through the proxy {self._name}, which the environment names: {reason}")


async def _keep_new_connections_alive(event: str, details: dict[str, Any]) -> None:
    """httpx calls this at each step of a request. Its own socket options do not reach a SOCKS proxy."""
    if event.endswith(".connect_tcp.complete"):
        keep_alive(details["return_value"].get_extra_info("socket"))
