"""What calls cost, with whatever a reader must know before trusting the figure."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from proxy.base.pricing import call_cost, call_price, is_billed, total_cost
from proxy.base.records import Call
from proxy.base.settings import Settings
from proxy.base.wording import some_of

Caveat = Literal[
    "incomplete",  # some calls ended before the upstream said what they used
    "estimated",  # a model has no price, and a relative's stands in
    "local",  # a model ran on this machine, and is counted as free
    "subscription",  # not billed by the token: this is what the API would charge
    "billed",  # what the provider itself said, for some calls or all
    "tier",  # a service tier has no price, and the standard one stands in
    "unpriced",  # only in a sum over sessions: calls whose cost is unknown are left out
]


@dataclass
class Cost:
    dollars: float | None = None
    caveats: list[Caveat] = field(default_factory=list)
    relatives: list[str] = field(default_factory=list)  # the models whose prices stand in

    @property
    def without_estimate(self) -> float | None:
        """The cost, or None if any of it is a guess. This is for a field that programs read without the caveats."""
        return None if self.relatives or "unpriced" in self.caveats else self.dollars


def cost_of(calls: Sequence[Call], settings: Settings, price_as: str | None = None) -> Cost:
    live = _live(calls)
    dollars = total_cost([call_cost(call, settings, price_as, estimate=True) for call in live])
    has_figure = any(call.usage.total_tokens or is_billed(call, price_as) for call in live)
    if dollars is None or (any(map(is_undercounted, live)) and not has_figure):
        return Cost()
    return with_caveats(dollars, live, settings, price_as)


def with_caveats(dollars: float, calls: Sequence[Call], settings: Settings, price_as: str | None) -> Cost:
    """`dollars` is what these calls cost."""
    live = _live(calls)
    by_token = [call for call in live if call.usage.total_tokens and not is_billed(call, price_as)]
    priced = [(call, price) for call in by_token if (price := call_price(call, settings, price_as))]
    relatives = sorted({price.relative for _, price in priced if price.relative})
    applies: dict[Caveat, bool] = {
        "incomplete": dollars > 0 and any(map(is_undercounted, live)),
        "estimated": bool(relatives),
        "local": any(price.basis == "local" for _, price in priced),
        "subscription": any(call.login == "subscription" for call in by_token),
        "billed": any(is_billed(call, price_as) for call in live),
        "tier": any(price.lacks_tier_of(call) for call, price in priced),
    }
    return Cost(dollars, [caveat for caveat, holds in applies.items() if holds], relatives)


def _live(calls: Sequence[Call]) -> list[Call]:
    return [call for call in calls if call.kind == "generate" and call.source == "live"]


def is_undercounted(call: Call) -> bool:
    """Whether a model call may have used more tokens than are recorded for it."""
    if call.outcome == "ok":
        return call.input_tokens is None or call.output_tokens is None
    was_refused = call.outcome == "error" and call.status != 200
    return not was_refused and call.source != "local"


def unpriced_models(calls: Sequence[Call], settings: Settings, price_as: str | None = None) -> list[str]:
    unpriced = [call for call in calls if call.usage.total_tokens and call_cost(call, settings, price_as) is None]
    return sorted({call.model or "unnamed" for call in unpriced})


def no_price_warning(models: list[str]) -> str:
    return f"no price is known for {some_of(models)}; give one under [prices], or use --price-as"
