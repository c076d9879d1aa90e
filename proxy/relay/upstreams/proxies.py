"""Which proxy the environment names for a host, read the way that curl reads it."""

import ipaddress
import re
import urllib.request

_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_SCHEMES = {"http": "http", "https": "https", "socks": "socks5", "socks5": "socks5", "socks5h": "socks5h"}
_WITH_PORT = re.compile(r"(\[.*\]|[^:]*):([0-9]+)")


class UnusableProxy(ValueError):
    pass


def proxy_for(scheme: str, host: str, port: int) -> str | None:
    """The proxy's URL, or None for a direct connection."""
    if host in _LOOPBACK:
        return None
    if proxies := urllib.request.getproxies_environment():
        exempt = any(_covers(entry, host, port) for entry in re.split(r"[,\s]+", proxies.get("no", "").lower()))
    else:  # macOS and Windows have settings of their own
        proxies = urllib.request.getproxies()
        exempt = bool(proxies) and bool(urllib.request.proxy_bypass(host))
    named = (proxies.get(scheme) or proxies.get("all") or "").strip()
    return None if exempt or not named else _with_scheme(named)


def _with_scheme(proxy: str) -> str:
    scheme, separator, rest = proxy.partition("://")
    if not separator:
        return f"http://{proxy}"
    if scheme.lower() not in _SCHEMES:
        raise UnusableProxy("the proxy that the environment names is not an http, https or socks5 one")
    return f"{_SCHEMES[scheme.lower()]}://{rest}"


def _covers(entry: str, host: str, port: int) -> bool:
    """Whether an entry of NO_PROXY does: a star, a domain, an address or a range, with a port or without."""
    if with_port := _WITH_PORT.fullmatch(entry):
        return int(with_port[2]) == port and _covers(with_port[1], host, port)
    if entry == "*":
        return True
    try:
        return ipaddress.ip_address(host) in ipaddress.ip_network(entry.strip("[]"), strict=False)
    except ValueError:
        domain = entry.lstrip("*").strip(".")
        return bool(domain) and f".{host.rstrip('.')}".endswith(f".{domain}")
