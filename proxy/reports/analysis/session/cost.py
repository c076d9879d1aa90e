"""What calls cost, with whatever a reader must know before trusting the figure."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from proxy.base.pricing import call_cost, call_price, total_cost
from proxy.base.records import Call
from proxy.base.settings import Settings
from proxy.reports.analysis.session.summary import is_undercounted

Caveat = Literal[
    "incomplete",  # some calls ended before the upstream said what they used
    "estimated",  # a model has no price, and a relative's stands in
    "local",  # a model ran on this machine, and is counted as free
    "subscription",  # not billed by the token: this is what the API would charge
]


@dataclass
class Cost:
    dollars: float | None = None
    caveats: list[Caveat] = field(default_factory=list)
    relatives: list[str] = field(default_factory=list)  # the models whose prices stand in

    @property
    def without_estimate(self) -> float | None:
        """For a field that a program reads without looking at the caveats."""
        return None if self.relatives else self.dollars


def cost_of(calls: Sequence[Call], settings: Settings, price_as: str | None = None) -> Cost:
    billed = [call for call in calls if call.kind == "generate" and call.source == "live"]
    counted = [call for call in billed if call.usage.total_tokens]
    dollars = total_cost([call_cost(call, settings, price_as, estimate=True) for call in billed])
    incomplete = any(map(is_undercounted, billed))
    if dollars is None or (incomplete and not counted):
        return Cost()
    prices = [price for call in counted if (price := call_price(call, settings, price_as))]
    relatives = sorted({price.relative for price in prices if price.relative})
    applies: dict[Caveat, bool] = {
        "incomplete": incomplete and dollars > 0,
        "estimated": bool(relatives),
        "local": any(price.basis == "local" for price in prices),
        "subscription": any(call.login == "subscription" for call in counted),
    }
    return Cost(dollars, [caveat for caveat, holds in applies.items() if holds], relatives)
