"""What calls cost in US dollars, and where each price comes from."""

import ipaddress
import re
from dataclasses import dataclass
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from typing import Literal
from urllib.parse import urlsplit

from proxy.base.errors import NotFound
from proxy.base.price_list import Listing, listing_of, nearest_relative
from proxy.base.records import Call
from proxy.base.settings import PriceTable, Settings
from shims.model import Usage

# An address on this machine may also be a gateway to a hosted model, so only weights that anyone can run are free.
_OPEN_WEIGHTS = re.compile(
    r"gpt-oss|llama|qwen|qwq|gemma|[a-z][sx]tral|deepseek|glm|kimi|minimax|nemotron|granite|smollm|olmo|\bphi|\.gguf",
    re.IGNORECASE,
)
_HOSTED_NAME = re.compile(r"[-:]cloud$|-(latest|max|plus|turbo)$|deepseek-(chat|reasoner)", re.IGNORECASE)
_FREE = PriceTable(input=0, output=0)


@dataclass(frozen=True, slots=True)
class Price:
    """A model's rates, and their basis: the user's, the list's, a relative's, or none on this machine."""

    basis: Literal["own", "listed", "estimated", "local"]
    rates: PriceTable | Listing

    @property
    def relative(self) -> str | None:
        """The model whose price stands in, if this is an estimate."""
        return self.rates.model if self.basis == "estimated" and isinstance(self.rates, Listing) else None

    def lacks_tier_of(self, call: Call) -> bool:
        """Whether the standard rates stand in for those of the call's service tier."""
        if not call.tier or self.basis == "local":
            return False
        return not (isinstance(self.rates, Listing) and self.rates.has_tier(call.tier, _moment(call)))

    def cost(self, call: Call, usage: Usage | None = None) -> float:
        """`usage` stands in for the call's own."""
        usage = usage or call.usage
        total = usage.input_tokens or 0
        cached = min(usage.cached_tokens or 0, total)
        written = min(usage.cache_write_tokens or 0, total - cached)
        for_an_hour = min(call.cache_write_1h_tokens or 0, written)
        output = usage.output_tokens or 0
        rates = self.rates
        if isinstance(rates, Listing):
            return rates.cost(Usage(total, cached, written, output), for_an_hour, _moment(call), call.tier)
        write_rate = _first_given(rates.cache_write, rates.input)
        return (
            (total - cached - written) * rates.input
            + cached * _first_given(rates.cached, rates.input)
            + (written - for_an_hour) * write_rate
            + for_an_hour * _first_given(rates.cache_write_1h, write_rate)
            + output * rates.output
        ) / 1e6


def _moment(call: Call) -> datetime:
    return datetime.fromtimestamp(call.started_at / 1000, UTC)


def _first_given(rate: float | None, otherwise: float) -> float:
    return otherwise if rate is None else rate


def price_of(model: str, upstream: str | None, settings: Settings) -> Price | None:
    """The best price that can be had, which may be an estimate."""
    by_pattern = (rates for pattern, rates in settings.prices.items() if fnmatchcase(model, pattern))
    if own := settings.prices.get(model) or next(by_pattern, None):
        return Price("own", own)
    if _runs_here(model, upstream):
        return Price("local", _FREE)
    if listing := listing_of(model, upstream):
        return Price("listed", listing)
    if relative := nearest_relative(model):
        return Price("estimated", relative)
    return None


def call_price(call: Call, settings: Settings, price_as: str | None = None) -> Price | None:
    if price_as:
        return price_of(price_as, None, settings)
    return price_of(call.model or "", call.upstream, settings)


def is_billed(call: Call, price_as: str | None = None) -> bool:
    """Whether the provider's own figure is the call's cost. It comes before any price."""
    return call.billed_cost is not None and call.source == "live" and not price_as


def call_cost(call: Call, settings: Settings, price_as: str | None = None, *, estimate: bool = False) -> float | None:
    """None if it is unknown. A caller that asks for an `estimate` must mark it as one."""
    if call.kind != "generate" or call.source != "live":
        return 0
    if is_billed(call, price_as):
        return call.billed_cost
    if call.input_tokens is None and call.output_tokens is None:
        return None if call.outcome == "ok" else 0
    price = call_price(call, settings, price_as)
    if price is None or (price.relative and not estimate):
        return None
    return price.cost(call)


def total_cost(costs: list[float | None]) -> float | None:
    """None if any call's cost is unknown, since a part of the cost would pass for the whole."""
    return None if None in costs else round(sum(filter(None, costs)), 8)


def load_prices() -> None:
    """Takes a fifth of a second, which a server would rather spend as it starts than in a call."""
    listing_of("", None)


def check_priced(model: str | None, settings: Settings) -> None:
    if not model:
        return
    price = price_of(model, None, settings)
    if price is None or price.relative:
        raise NotFound(f"no price is known for '{model}'; give one under [prices] in the settings")


def _runs_here(model: str, upstream: str | None) -> bool:
    if not upstream or not _OPEN_WEIGHTS.search(model) or _HOSTED_NAME.search(model):
        return False
    host = urlsplit(upstream).hostname or ""
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host in ("localhost", "host.docker.internal")
    return address.is_loopback or address.is_unspecified
