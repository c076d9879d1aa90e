"""Finding a model in the list of prices that genai-prices ships. Nothing is fetched.

The library is slow to import, and a proxy with no --max-cost never needs it, so each function imports it late.
"""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache

from shims.model import Usage

_NAMES_OF_A_TIER = ("service_tier", "speed", "processing")  # providers differ
_WORD = re.compile(r"[a-z]{2,}|^o(?=\d)")
_VERSION = re.compile(r"(?<![\d.])(\d{1,2})(?:[.-](\d{1,2}))?(?![\db])")  # not a date, and not a size such as 8b


@dataclass(frozen=True, slots=True)
class Listing:
    provider: str
    model: str

    def cost(self, usage: Usage, for_an_hour: int, when: datetime, tier: str | None = None) -> float:
        return _listed_cost(
            self,
            when,
            tier,
            input_tokens=usage.input_tokens,
            cache_read_tokens=usage.cached_tokens,
            cache_write_tokens=usage.cache_write_tokens,
            cache_write_1h_tokens=for_an_hour,
            output_tokens=usage.output_tokens,
        )

    def has_tier(self, tier: str, when: datetime) -> bool:
        some = Usage(1000, 0, 0, 1000)
        return self.cost(some, 0, when, tier) != self.cost(some, 0, when)


@lru_cache(4096)  # a report prices each call several times, and that is most of its work
def _listed_cost(listing: Listing, when: datetime, tier: str | None, **counts: int | None) -> float:
    import genai_prices

    price = genai_prices.calc_price(
        genai_prices.Usage(**counts),
        listing.model,
        provider_id=listing.provider,
        genai_request_timestamp=when,
        price_context=dict.fromkeys(_NAMES_OF_A_TIER, tier) if tier else None,
    )
    return float(price.total_price)


@lru_cache(1024)
def listing_of(model: str, upstream: str | None) -> Listing | None:
    """The upstream's own price if it is listed, else that of the model's maker."""
    import genai_prices

    for name, url in ((model, upstream), (model, None), (model.rpartition("/")[2], None)):
        try:
            found = genai_prices.calc_price(genai_prices.Usage(input_tokens=1), name, provider_api_url=url)
        except LookupError:
            continue
        return Listing(found.provider.id, name)
    return None


@dataclass(frozen=True, slots=True)
class _Name:
    """A model's name in parts: claude-opus-5-5 is of the family claude, has the word opus, and is version 5.5."""

    family: str
    words: frozenset[str]
    version: tuple[int, int]

    @classmethod
    def of(cls, model: str) -> "_Name":
        name = model.lower().rpartition("/")[2]
        words = _WORD.findall(name)
        version = _VERSION.search(name)
        numbers = (int(version[1]), int(version[2] or 0)) if version else (0, 0)
        return cls(next(iter(words), ""), frozenset(words), numbers)

    def distance(self, other: "_Name") -> tuple[int, ...]:
        """The tier matters most, then the generation. With no version to go by, the latest is nearest."""
        major, minor = self.version if any(self.version) else (99, 0)
        generations = abs(major - other.version[0])
        releases = abs(100 * (major - other.version[0]) + minor - other.version[1])
        return len(self.words - other.words), generations, len(other.words - self.words), releases


@lru_cache(1024)
def nearest_relative(model: str) -> Listing | None:
    """The listed model of the same family whose name is most like this one. Of equals, the most expensive."""
    from genai_prices.data_snapshot import get_snapshot

    name = _Name.of(model)
    ranks = {}
    for provider in get_snapshot().providers:
        for listed in provider.models:
            other = _Name.of(listed.id)
            if not name.family or other.family != name.family:
                continue
            listing = Listing(provider.id, listed.id)
            if rate := _output_rate(listing):
                is_resold = "/" in listed.id or provider.model_match is None
                ranks[listing] = (name.distance(other), is_resold, -rate)
    return min(ranks, key=ranks.__getitem__, default=None)


def _output_rate(listing: Listing) -> float:
    try:
        return listing.cost(Usage(0, 0, 0, 1000), 0, datetime.now(UTC))
    except LookupError:  # its id is not among the names that it goes by
        return 0
