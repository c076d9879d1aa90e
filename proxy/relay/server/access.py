"""Who may use the proxy. It holds a paid key and the user's source code.

On loopback the danger is a web page in the user's browser: it can send requests here, and with a rebound DNS name it
could read the answers. Its Origin or Host header gives it away. Beyond loopback, a token is needed as well.
"""

import hmac
import ipaddress
from base64 import b64decode
from urllib.parse import urlsplit

from proxy.base.errors import SettingsError
from proxy.base.inbound import TOKEN_HEADER, Inbound
from proxy.base.settings import Settings
from proxy.relay.call.confinement import Confinement
from shims.model import Failure


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def is_loopback(host: str) -> bool:
    address = _address(host)
    return address.is_loopback if address else host == "localhost"


def _host_name(authority: str) -> str:
    try:
        return urlsplit(f"//{authority}").hostname or ""
    except ValueError:
        return ""


class Access:
    def __init__(self, settings: Settings, confinement: Confinement | None = None) -> None:
        self._confinement = confinement
        self._token = settings.access_token.get_secret_value().encode() if settings.access_token else None
        self._names = {"localhost", settings.host.lower(), *map(_host_name, settings.allowed_hosts)}
        if not (self._token or is_loopback(settings.host)):
            raise SettingsError(f"listening on {settings.host} needs an access token: set SHIMTAP_ACCESS_TOKEN")

    def check(self, inbound: Inbound) -> Failure | None:
        """Why the request is refused, if it is. The token is taken out of it, so that it is never sent on."""
        headers = inbound.headers
        authority = headers.get("host", "")
        host = _host_name(authority)
        # A literal address cannot be rebound.
        if not (host in self._names or "*" in self._names or _address(host)):
            return Failure(403, f"the host name '{host}' is not allowed; add it to SHIMTAP_ALLOWED_HOSTS", "final")
        foreign = "origin" in headers and headers["origin"].partition("://")[2] != authority
        # A link from another site may open a page, since that site cannot read it.
        navigating = headers.get("sec-fetch-dest") == "document" and not inbound.is_api_call
        if foreign or (headers.get("sec-fetch-site") in ("cross-site", "same-site") and not navigating):
            return Failure(403, "requests from other web pages are not allowed", "final")
        if self._token and not self._take_token(inbound):
            return Failure(401, "this proxy needs its access token, as the API key or as the password", "final")
        return self._confinement.check(inbound) if self._confinement else None

    def _take_token(self, inbound: Inbound) -> bool:
        carriers = [name for name, key in inbound.keys.items() if self._is_token(key) or self._is_login(key)]
        for name in carriers:
            del inbound.keys[name]
            inbound.headers.pop(name, None)
        return self._is_token(inbound.headers.pop(TOKEN_HEADER, "")) or bool(carriers)

    def _is_token(self, key: str) -> bool:
        return hmac.compare_digest(key.encode(errors="replace"), self._token or b"")

    def _is_login(self, credentials: str) -> bool:
        """What a browser sends: any user name, and the token as the password."""
        try:
            return self._is_token(b64decode(credentials).decode().partition(":")[2])
        except ValueError:
            return False
