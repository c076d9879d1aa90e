"""What a reply says of its own price. Gateways put the same fields into the usage of every dialect that they speak."""

from shims.model import Json

_TICKS_IN_A_DOLLAR = 10**10
_MAX_DOLLARS = 10**6  # no real reply costs more
_PRICED_TIERS = ("fast", "ultrafast", "priority", "flex", "batch")


def billed_dollars(usage: Json) -> float | None:
    cost = usage.get("cost")
    if (ticks := _amount(usage.get("cost_in_usd_ticks"), _TICKS_IN_A_DOLLAR)) is not None:  # xAI
        return ticks
    if type(cost) is dict:  # Perplexity
        return _amount(cost.get("total_cost"))
    if usage.get("is_byok") is not True:
        return _amount(cost)
    # With the user's own key at the provider, OpenRouter's `cost` is only its fee.
    parts = usage.get("cost_details")
    at_provider = _amount(parts.get("upstream_inference_cost")) if type(parts) is dict else None
    return None if at_provider is None else at_provider + (_amount(cost) or 0)


def service_tier(doc: Json) -> str | None:
    """The tier that a reply or its usage names, unless that is the standard one."""
    for key in ("speed", "service_tier", "serviceTier", "trafficType"):
        name = doc.get(key)
        if type(name) is str and (tier := name.lower().removeprefix("on_demand_")) in _PRICED_TIERS:
            return tier
    return None


def _amount(value: object, in_a_dollar: int = 1) -> float | None:
    if (type(value) is int or type(value) is float) and 0 <= value < _MAX_DOLLARS * in_a_dollar:
        return value / in_a_dollar
    return None
