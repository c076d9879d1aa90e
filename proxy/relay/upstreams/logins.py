"""Subscription logins. One goes only where its agent would have sent it, or to the upstream named for it."""

from base64 import urlsafe_b64decode
from collections.abc import Callable
from dataclasses import dataclass, replace
from urllib.parse import urlsplit

from proxy.agents.launching import PLACEHOLDER_KEY
from proxy.base.inbound import KEY_HEADERS, Inbound
from proxy.base.once import Warnings
from proxy.base.records import Purpose
from proxy.base.settings import Settings
from proxy.relay.upstreams.routing import Destination, Upstreams
from proxy.relay.upstreams.upstream import Upstream
from shims.jsonio import parse_object
from shims.profile import Profile
from shims.registry import DIALECTS

SCREENED = "placeholder"  # among a request's keys, in place of a login that was taken out


class LoginUpstream(Upstream):
    """Where a request goes with its login. It has no key, profile, body fields or fallbacks."""


@dataclass(frozen=True, slots=True)
class Subscription:
    """How one vendor's login shows in a request, and where it belongs."""

    vendor: str
    dialect: str
    url: str
    is_token: Callable[[str], bool]
    account_headers: tuple[str, ...] = ()  # these come only with a login, and say whose it is

    def is_in(self, inbound: Inbound) -> bool:
        has_account = any(name in inbound.headers for name in self.account_headers)
        # A header that came twice holds both values.
        return has_account or any(self.is_token(word) for key in inbound.keys.values() for word in key.split())

    def is_of_use_for(self, inbound: Inbound) -> bool:
        """A route that several dialects share is classified by a guess, so there the vendor has to do."""
        if inbound.route.kind in ("generate", "count"):
            return inbound.dialect.name == self.dialect
        return inbound.dialect.vendor == DIALECTS[self.dialect].vendor


def _is_chatgpt_token(key: str) -> bool:
    parts = key.split(".")
    try:
        claims = parse_object(urlsafe_b64decode(f"{parts[1]}==").decode()) if len(parts) == 3 else None
    except ValueError:
        return False
    return "https://api.openai.com/auth" in (claims or {})


SUBSCRIPTIONS = (
    Subscription("Claude", "messages", "https://api.anthropic.com", lambda key: key.startswith("sk-ant-oat")),
    Subscription(
        "ChatGPT", "responses", "https://chatgpt.com/backend-api/codex", _is_chatgpt_token, ("chatgpt-account-id",)
    ),
)


class LoginRouter:
    """Stands in front of the routes, and decides before anything else whether a request's login goes on."""

    def __init__(self, settings: Settings, upstreams: Upstreams) -> None:
        self._may_forward = settings.forward_login
        self._upstreams = upstreams
        self._named = upstreams.default
        self._warnings = Warnings()

    def screened(self, inbound: Inbound) -> Inbound:
        """The request with a placeholder for its login, unless that has somewhere to go."""
        subscription = _subscription_in(inbound)
        if subscription is None or self._upstream_for(subscription, inbound):
            return inbound
        self._tell_once(subscription)
        private = (*KEY_HEADERS, *subscription.account_headers)
        headers = {name: value for name, value in inbound.headers.items() if name not in private}
        return replace(inbound, headers=headers, keys={SCREENED: PLACEHOLDER_KEY})

    def destination(self, inbound: Inbound, model: str, purpose: Purpose = "unknown") -> Destination:
        """Where a screened request goes. With a login, no route, profile or model of the user's applies."""
        subscription = _subscription_in(inbound)
        upstream = subscription and self._upstream_for(subscription, inbound)
        if upstream:
            return Destination.of(upstream, model)
        own = self._upstreams.own_server_of(inbound)
        return self._upstreams.choose(inbound.dialect, inbound.route, model, purpose, own)

    def _upstream_for(self, subscription: Subscription, inbound: Inbound) -> Upstream | None:
        own = self._upstreams.own_server_of(inbound)
        if own and self._named is None:
            return LoginUpstream(own.url, own.dialect, Profile(), is_named=False, exact_target=inbound.raw_target)
        if not subscription.is_of_use_for(inbound):
            return None
        dialect = DIALECTS[subscription.dialect]
        vendor = LoginUpstream(subscription.url, dialect, Profile(), is_named=False)
        if self._named is None:
            return vendor
        named = self._named.for_client(dialect)
        if urlsplit(named.url)[:2] == urlsplit(vendor.url)[:2] and not named.key:
            return vendor
        if self._may_forward and named.dialect is dialect and not named.offline:
            return LoginUpstream(named.url, dialect, Profile(), headers=named.headers)
        return None

    def _tell_once(self, subscription: Subscription) -> None:
        is_offline = self._named is not None and self._named.offline
        if not is_offline:
            self._warnings.once(
                f"a {subscription.vendor} login was not sent on: it goes only to its own vendor, or with "
                f"--forward-login to an upstream of the {subscription.dialect} dialect. "
                "The upstream gets its own key, or a placeholder"
            )


def _subscription_in(inbound: Inbound) -> Subscription | None:
    return next((subscription for subscription in SUBSCRIPTIONS if subscription.is_in(inbound)), None)
