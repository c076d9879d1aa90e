"""What calls cost in US dollars: by the user's prices, else by those that genai-prices ships. Nothing is fetched."""

from collections.abc import Iterable
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from functools import lru_cache

from proxy.errors import NotFound
from proxy.records import Call
from proxy.settings import PriceTable, Settings
from shims.model import Usage


def session_cost(calls: Iterable[Call], settings: Settings, price_as: str | None = None) -> float | None:
    """None if any call's cost is unknown, since a part of the cost would pass for the whole."""
    return total_cost([call_cost(call, settings, price_as) for call in calls])


def total_cost(costs: list[float | None]) -> float | None:
    return None if None in costs else round(sum(filter(None, costs)), 8)


def call_cost(call: Call, settings: Settings, price_as: str | None = None) -> float | None:
    if call.kind != "generate" or call.source != "live":
        return 0
    if call.input_tokens is None and call.output_tokens is None:
        return None if call.outcome == "ok" else 0
    model, upstream = (price_as, None) if price_as else (call.model, call.upstream)
    return usage_cost(call.usage, model or "", upstream, call.started_at, settings)


def usage_cost(usage: Usage, model: str, upstream: str | None, at_ms: int, settings: Settings) -> float | None:
    total, output = usage.input_tokens or 0, usage.output_tokens or 0
    cached = min(usage.cached_tokens or 0, total)
    written = min(usage.cache_write_tokens or 0, total - cached)
    if own := _own_price(model, settings):
        read_price, write_price = (own.input if price is None else price for price in (own.cached, own.cache_write))
        plain = total - cached - written
        return (plain * own.input + cached * read_price + written * write_price + output * own.output) / 1e6
    if not (listing := _listing(model, upstream)):
        return None
    import genai_prices

    counts = genai_prices.Usage(
        input_tokens=total, cache_read_tokens=cached, cache_write_tokens=written, output_tokens=output
    )
    when = datetime.fromtimestamp(at_ms / 1000, UTC)
    price = genai_prices.calc_price(counts, listing[1], provider_id=listing[0], genai_request_timestamp=when)
    return float(price.total_price)


def load_prices() -> None:
    """Takes a fifth of a second, which a server would rather spend as it starts than in a call."""
    _listing("", None)


def check_priced(model: str | None, settings: Settings) -> None:
    if model and not (_own_price(model, settings) or _listing(model, None)):
        raise NotFound(f"no price is known for '{model}'; give one under [prices] in the settings")


def _own_price(model: str, settings: Settings) -> PriceTable | None:
    by_pattern = (price for pattern, price in settings.prices.items() if fnmatchcase(model, pattern))
    return settings.prices.get(model) or next(by_pattern, None)


@lru_cache(1024)
def _listing(model: str, upstream: str | None) -> tuple[str, str] | None:
    """The provider and model whose price applies: the upstream's own if it is listed, else the model's maker's."""
    import genai_prices  # slow to import, and a proxy with no --max-cost never needs it

    for name, url in ((model, upstream), (model, None), (model.rpartition("/")[2], None)):
        try:
            found = genai_prices.calc_price(genai_prices.Usage(input_tokens=1), name, provider_api_url=url)
        except LookupError:
            continue
        return found.provider.id, name
    return None
