"""The upstream, over HTTP. It retries nothing and follows no redirect."""

import os
import secrets
import urllib.request
from functools import lru_cache

import aiohttp
from yarl import URL

from proxy.relay.outbound import Outbound
from proxy.relay.source import Refusal
from proxy.secrets import bare_url
from shims.model import Failure

_CONNECT_TIMEOUT_S = 15
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


@lru_cache(maxsize=64)
def _proxy_for(scheme: str, host: str) -> str | None:
    """What HTTPS_PROXY and NO_PROXY say. aiohttp would work this out again, in a thread, on every call."""
    if host in _LOOPBACK or urllib.request.proxy_bypass(host):
        return None
    proxies = urllib.request.getproxies()
    return proxies.get(scheme) or proxies.get("all")


def _reason(error: Exception) -> str:
    if isinstance(error, aiohttp.ClientConnectorError) and not isinstance(error, aiohttp.ClientSSLError):
        number = error.os_error.errno or 0
        return os.strerror(number) if number > 0 else str(error.os_error)
    return "it does not speak HTTP" if isinstance(error, aiohttp.ClientResponseError) else str(error) or repr(error)


def _all_buffered(content: aiohttp.StreamReader) -> bytes:
    """aiohttp's public reads refuse after an error, and restart its parser for each HTTP chunk that they take."""
    if len(chunks := content._buffer) > 1:
        joined = b"".join(chunks)
        chunks.clear()
        chunks.append(joined)
    return content._read_nowait(-1)


class LiveAnswer:
    def __init__(self, response: aiohttp.ClientResponse, idle_timeout: float) -> None:
        self.status = response.status
        self.headers = {name.lower(): value for name, value in response.headers.items()}
        self._response = response
        self._idle_timeout = idle_timeout

    async def read(self) -> bytes:
        content = self._response.content
        try:
            return await content.read(1) + _all_buffered(content)
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError) as error:
            if arrived := _all_buffered(content):  # aiohttp raises ahead of the bytes that came before the break
                return arrived
            if isinstance(error, TimeoutError):
                raise Refusal(Failure(504, f"the upstream sent nothing for {self._idle_timeout:g} s", "cut")) from None
            raise Refusal(Failure(502, "the upstream's connection broke in mid-reply", "cut")) from None

    def close(self) -> None:
        self._response.release()  # this closes the connection unless the reply was read to its end


class Live:
    def __init__(self, idle_timeout: float) -> None:
        self.via = f"1.1 shimtap-{secrets.token_hex(4)}"  # a request that comes back with this has gone in a circle
        self._idle_timeout = idle_timeout
        self._client: aiohttp.ClientSession | None = None

    async def open(self, outbound: Outbound) -> LiveAnswer:
        url = URL(outbound.url, encoded=True)
        via = ", ".join(filter(None, (outbound.headers.get("via"), self.via)))
        try:
            response = await self._session().request(
                outbound.method,
                url,
                headers={**outbound.headers, "via": via},
                data=outbound.body or None,
                allow_redirects=False,
                proxy=_proxy_for(url.scheme, url.host or ""),
            )
        except aiohttp.SocketTimeoutError:
            message = f"the upstream {bare_url(outbound.url)} did not answer in {self._idle_timeout:g} s"
            raise Refusal(Failure(504, message)) from None
        except (aiohttp.ClientError, OSError) as error:
            message = f"cannot reach the upstream {bare_url(outbound.url)}: {_reason(error)}"
            raise Refusal(Failure(502, message)) from None
        except ValueError as error:
            raise Refusal(Failure(400, f"the request cannot be sent on: {error}")) from None
        return LiveAnswer(response, self._idle_timeout)

    async def close(self) -> None:
        if self._client:
            await self._client.close()

    def _session(self) -> aiohttp.ClientSession:
        if self._client is None:
            self._client = aiohttp.ClientSession(
                # Long enough to span most tool runs, so that the next turn pays for no TLS handshake.
                connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=45),
                timeout=aiohttp.ClientTimeout(sock_connect=_CONNECT_TIMEOUT_S, sock_read=self._idle_timeout),
                cookie_jar=aiohttp.DummyCookieJar(),
                skip_auto_headers=("content-type",),
            )
        return self._client
