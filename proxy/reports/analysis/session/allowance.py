"""How much of a subscription's allowance a session used, as the vendor's response headers tell."""

from collections.abc import Sequence
from dataclasses import dataclass

from proxy.agents.transcript import allowance_used
from proxy.base.records import Call, Detail


@dataclass
class AllowanceUse:
    """Shares of one period's allowance, which is the account's: other sessions may have drawn on it meanwhile."""

    first: float  # as reported with the session's first reply
    last: float
    used: float | None  # in between; null if the period began anew


def draws_on_allowance(call: Call) -> bool:
    return call.login == "subscription" and call.kind == "generate" and call.source == "live" and call.outcome == "ok"


def allowance(drawing: Sequence[tuple[Call, Detail]]) -> dict[str, AllowanceUse]:
    """The use of a subscription's allowance by period, such as "5h", from the first and the last of these calls."""
    if not drawing:
        return {}
    before, after = _reported(*drawing[0]), _reported(*drawing[-1])
    found = {}
    for period, last in after.items():
        first = before.get(period, last)
        found[period] = AllowanceUse(first, last, round(last - first, 4) if last >= first else None)
    return found


def _reported(call: Call, detail: Detail) -> dict[str, float]:
    headers = detail.attempts[-1].response_headers if detail.attempts else {}
    return allowance_used(call.agent, headers)
