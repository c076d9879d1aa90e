"""The `Location` of an answer that is passed through, as its client must see it. shimtap itself follows none."""

from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import quote, unquote, urljoin, urlsplit

from proxy.base.inbound import Inbound
from proxy.base.records import Headers
from shims.dialect import unversioned


@dataclass(frozen=True, slots=True)
class Locations:
    inbound: Inbound
    url: str  # that the request went to
    may_leave: bool  # whether the client may be redirected to another host, to which it would take its key

    def headers_for_client(self, status: int, headers: Headers) -> Headers | None:
        """The answer's `Location`, if it has one. None if it leads where the client must not be sent."""
        if "location" not in headers:
            return {}
        with suppress(ValueError):  # it is no URL
            target = urljoin(self.url, headers["location"])
            if through_us := self._through_us(target):
                return {"location": through_us}
            is_redirect = status >= 300
            if not is_redirect or (self.may_leave and not self._is_the_upstream_moving(target)):
                return {"location": target}
        return None

    def _through_us(self, target: str) -> str | None:
        """A place under the upstream's base URL is the same place under ours."""
        asked, found = urlsplit(self.url), urlsplit(target)
        tail = unversioned(self.inbound.route.path)
        their_base = unquote(asked.path).removesuffix(tail)
        if found[:2] != asked[:2] or not found.path.startswith(f"{their_base}/"):
            return None
        our_base = quote(self.inbound.path.removesuffix(tail))
        path = self.inbound.prefix + our_base + "/" + found.path.removeprefix(their_base).lstrip("/")
        return found._replace(scheme="", netloc="", path=path).geturl()

    def _is_the_upstream_moving(self, target: str) -> bool:
        """Whether a redirect changes the scheme. The URL in the settings is then wrong, and the user should hear it."""
        asked, found = urlsplit(self.url), urlsplit(target)
        return found.hostname == asked.hostname and found.scheme != asked.scheme
