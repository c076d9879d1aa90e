"""How an agent reaches, through the proxy, the server that it would have used without it.

`run` swaps each base URL in the agent's settings for one that still names the server:

    https://gateway.example/llm/v1   becomes   PROXY/to/SIGNATURE/https/gateway.example/llm/v1

So an agent with several providers sends each key to the host that it was set up for. The signature is made with a key
that lasts as long as one proxy, so that a request cannot choose a host of its own.
"""

import hmac
import re
from dataclasses import dataclass
from urllib.parse import unquote, urlsplit

_PREFIX = re.compile(r"/to/([0-9a-f]{32})/(https?)/([^/\s\"]+)")


@dataclass(frozen=True, slots=True)
class OwnServer:
    origin: str
    signature: str

    def is_signed_with(self, key: str) -> bool:
        return hmac.compare_digest(self.signature, _signature(key, self.origin))


def url_through(proxy: str, url: str, key: str) -> str:
    """A login or a query in `url` stays in its place, so that the agent sends it as it would have."""
    own, ours = urlsplit(url), urlsplit(proxy)
    login, at, host = own.netloc.rpartition("@")
    signature = _signature(key, f"{own.scheme}://{host}")
    path = f"{ours.path}/to/{signature}/{own.scheme}/{host}{own.path}"
    return own._replace(scheme=ours.scheme, netloc=login + at + ours.netloc, path=path).geturl()


def with_own_urls(proxy: str, text: bytes) -> bytes:
    """Undo `url_through`, wherever in the text one of this proxy's URLs stands."""
    return re.sub((re.escape(proxy) + _PREFIX.pattern).encode(), rb"\2://\3", text)


def split_own_server(path: str) -> tuple[OwnServer | None, str]:
    """The server that a request's escaped path names, and the path at that server."""
    prefix = _PREFIX.match(path)
    if prefix is None:
        return None, path
    return OwnServer(f"{prefix[2]}://{unquote(prefix[3])}", prefix[1]), path[prefix.end() :]


def _signature(key: str, origin: str) -> str:
    return hmac.new(key.encode(), origin.encode(errors="replace"), "sha256").hexdigest()[:32]
