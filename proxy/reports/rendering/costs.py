"""A cost with its caveats: in words where there is room, and as marks with a legend in a table."""

from collections.abc import Sequence

from proxy.base.wording import dollars, some_of
from proxy.reports.analysis.session.cost import Caveat, Cost

_MARKS: dict[Caveat, str] = {
    "incomplete": "+",
    "estimated": "(est.)",
    "local": "(local)",
    "subscription": "(API)",
    "billed": "(billed)",
    "tier": "(std.)",
    "unpriced": "(part)",
}


def amount(cost: Cost) -> str:
    if cost.dollars == 0 and "local" in cost.caveats:
        return "free"
    return dollars(cost.dollars)


def caveat_text(cost: Cost) -> str:
    return "; ".join(_meaning(caveat, cost.relatives) for caveat in cost.caveats)


def explained(cost: Cost) -> str:
    return f"{amount(cost)} ({caveat_text(cost)})" if cost.caveats else amount(cost)


def marked(cost: Cost) -> str:
    return " ".join([amount(cost), *(_MARKS[caveat] for caveat in cost.caveats)])


def legend(costs: Sequence[Cost]) -> list[str]:
    """What the marks on these costs mean."""
    caveats = {caveat for cost in costs for caveat in cost.caveats}
    relatives = sorted({relative for cost in costs for relative in cost.relatives})
    return [
        f"Cost marked {mark}: {_meaning(caveat, relatives)}." for caveat, mark in _MARKS.items() if caveat in caveats
    ]


def _meaning(caveat: Caveat, relatives: list[str]) -> str:
    return {
        "incomplete": "or more, since some calls ended before their usage was reported",
        "estimated": f"an estimate, at the price of {some_of(relatives)}",
        "local": "a local model is counted as free, and --price-as gives a hosted price",
        "subscription": "what the API would charge, though a subscription paid",
        "billed": "as billed by the provider, wherever it gave a figure",
        "tier": "at the standard price, since none is known for the service tier that answered",
        "unpriced": "without the calls whose cost is unknown",
    }[caveat]
