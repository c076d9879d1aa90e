"""Why one side spent more than another, from each side's mean figures by the keys of their measures.

A gap in cost is explained in dollars, since a token of output costs many times one of input. Every part that is named
comes with those that offset it, so that the figures of a sentence add up.
"""

from collections.abc import Callable, Iterator, Mapping

from proxy.base.wording import dollars, listed, number, percent
from proxy.reports.analysis.session.breakdown import LABELS

Means = Mapping[str, float]

_TOKEN_PARTS = dict[str, str](LABELS.items(), output_tokens="output")
_COST_PARTS = {"output_cost": "output", "input_cost": "input"}
_WORTH_NAMING = 0.1  # a share of the gap, or a difference in the share that was cached
_CACHE_WORTH_NAMING = 0.25  # a share of the gap


def gap_causes(name: str, high: Means, low: Means, *, in_cost: bool) -> Iterator[str]:
    """`name` is that of the side which spent more."""
    more = {key: high[key] - low[key] for key in high if key in low}
    has_costs = in_cost and more.keys() >= _COST_PARTS.keys()
    if has_costs:
        yield _cost_parts(more)
    yield from _token_parts(name, more)
    if "input_tokens" in more:
        yield f"It made {_calls(high)}, against {_calls(low)}."
    if has_costs:
        yield from _caching(high, low, gap=more["output_cost"] + more["input_cost"])


def _cost_parts(more: Means) -> str:
    larger, smaller = sorted(_COST_PARTS, key=lambda key: -more[key])
    first, second = _COST_PARTS[larger].capitalize(), _COST_PARTS[smaller]
    if more[smaller] < 0:
        return f"{first} cost {dollars(more[larger])} more, offset by {dollars(-more[smaller])} less for {second}."
    if not more[smaller]:
        return f"{first} made all of the gap."
    share = more[larger] / (more[larger] + more[smaller])
    return f"{first} made {percent(share)} of the gap, and {second} {percent(1 - share)}."


def _token_parts(name: str, more: Means) -> Iterator[str]:
    gap = more.get("total_tokens", 0)
    least = max(_WORTH_NAMING * abs(gap), 1)
    parts = sorted((key for key in _TOKEN_PARTS if abs(more.get(key, 0)) >= least), key=lambda key: -abs(more[key]))

    def named(is_wanted: Callable[[float], bool]) -> list[str]:
        return [f"{_more_or_fewer(more[key])} in {_TOKEN_PARTS[key]}" for key in parts if is_wanted(more[key])]

    causes = named(lambda change: (change < 0) == (gap < 0))
    offsets = named(lambda change: (change < 0) != (gap < 0))
    if causes:
        offset = f", offset by {listed(offsets)}" if offsets else ""
        yield f"{name} used {_more_or_fewer(gap)} tokens a run, with {listed(causes)}{offset}."


def _more_or_fewer(change: float) -> str:
    return f"{number(abs(change))} {'fewer' if change < 0 else 'more'}"


def _calls(means: Means) -> str:
    """A call that failed has no input tokens, and would lower the mean."""
    calls = round(means["counted_calls"], 1)
    each = number(means["input_tokens"] / means["counted_calls"])
    return f"{calls:g} {'call' if calls == 1 else 'calls'} of {each} input tokens"


def _caching(high: Means, low: Means, gap: float) -> Iterator[str]:
    """A sentence on caching, if the price of an input token, which the cache sets, moved the gap by much."""
    if not (high.get("input_tokens") and low.get("input_tokens")):
        return
    cached, other = high.get("cache_hit_rate", 0), low.get("cache_hit_rate", 0)
    at_the_other_price = high["input_tokens"] * low["input_cost"] / low["input_tokens"]
    effect = high["input_cost"] - at_the_other_price
    is_of_the_cache = abs(cached - other) >= _WORTH_NAMING and (effect > 0) == (cached < other)
    if is_of_the_cache and abs(effect) >= _CACHE_WORTH_NAMING * gap:
        did = "added" if effect > 0 else "saved it"
        shares = f"{percent(cached)} of its input was cached, against {percent(other)}"
        yield f"{shares}, which {did} {dollars(abs(effect))}."
