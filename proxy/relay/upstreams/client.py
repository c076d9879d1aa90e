"""The HTTP client for upstreams. Its failures are `CallFailed`.

Requests go straight to httpx's transports. What its client would add is unwanted here: redirects, cookies, and a log of
each URL, whose query can hold a key.
"""

import os
import secrets
import ssl
from dataclasses import dataclass
from functools import lru_cache

import httpx2 as httpx

from proxy.base.call_errors import CallFailed, StreamCut, UpstreamTimeout, UpstreamUnreachable
from proxy.base.records import Headers
from proxy.base.secrets import bare_url
from proxy.relay.upstreams.network import Network
from shims.model import Failure

_CONNECT_TIMEOUT_S = 15
_DEFAULT_HEADERS = {"accept": "*/*", "accept-encoding": "gzip, deflate"}

_parsed_url = lru_cache(256)(httpx.URL)


@dataclass(frozen=True, slots=True)
class HttpRequest:
    method: str
    url: str
    headers: Headers
    body: bytes = b""


class HttpResponse:
    """An upstream's answer, with its body still to be read."""

    def __init__(self, response: httpx.Response, idle_timeout: float) -> None:
        self.status = response.status_code
        self.headers: Headers = dict(response.headers.items())
        self._response = response
        self._chunks = response.aiter_bytes()
        self._idle_timeout = idle_timeout

    async def read(self) -> bytes:
        try:
            return await anext(self._chunks, b"")
        except httpx.TimeoutException:
            raise StreamCut(Failure(504, f"the upstream sent nothing for {self._idle_timeout:g} s", "cut")) from None
        except httpx.RequestError:
            raise StreamCut(Failure(502, "the upstream's connection broke in mid-reply", "cut")) from None

    async def close(self) -> None:
        await self._response.aclose()
        await self._chunks.aclose()


class UpstreamClient:
    """One pool of connections for all upstreams."""

    def __init__(self, idle_timeout: float) -> None:
        self._via = f"1.1 shimtap-{secrets.token_hex(4)}"
        self._idle_timeout = idle_timeout
        self._timeouts = httpx.Timeout(idle_timeout, connect=_CONNECT_TIMEOUT_S).as_dict()
        self._network = Network()

    def sent(self, headers: Headers) -> bool:
        """Whether a request with these headers came from this client, and so has gone in a circle."""
        return self._via in headers.get("via", "")

    async def send(self, request: HttpRequest) -> HttpResponse:
        try:
            return HttpResponse(await self._network.handle_async_request(self._built(request)), self._idle_timeout)
        except (httpx.ReadTimeout, httpx.WriteTimeout):
            message = f"the upstream {bare_url(request.url)} did not answer in {self._idle_timeout:g} s"
            raise UpstreamTimeout(Failure(504, message)) from None
        except (httpx.LocalProtocolError, httpx.InvalidURL, UnicodeError) as error:
            raise CallFailed(Failure(400, f"the request cannot be sent on: {error}")) from None
        except (httpx.RequestError, OSError, ValueError) as error:
            message = f"cannot reach the upstream {bare_url(request.url)}: {_reason(error)}"
            raise UpstreamUnreachable(Failure(502, message)) from None

    async def close(self) -> None:
        await self._network.aclose()

    def _built(self, request: HttpRequest) -> httpx.Request:
        via = ", ".join(filter(None, (request.headers.get("via"), self._via)))
        headers = _DEFAULT_HEADERS | request.headers | {"via": via}
        return httpx.Request(
            request.method,
            _parsed_url(request.url),
            headers=[(name.encode(), value.encode()) for name, value in headers.items()],
            content=request.body,
            extensions={"timeout": self._timeouts},
        )


def _reason(error: Exception) -> str:
    cause = error.__cause__
    if isinstance(cause, OSError) and not isinstance(cause, ssl.SSLError) and (cause.errno or 0) > 0:
        return os.strerror(cause.errno or 0)
    return str(error) or type(error).__name__
