"""The circuit breaker: once a session has used up a limit, its model calls are refused.

What was spent is read from the store before each call, so instances that share a store share a budget. The calls that
this process has let through are laid over that, since the store hears of them a moment late. A call's tokens are known
only when it ends, so the last call, or the last few in parallel, can overshoot a limit on tokens or cost.

Each further attempt of a call comes here too. What the call has spent so far counts, but it is still one call.
"""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, field

from cachetools import LRUCache

from proxy.agents import stopping
from proxy.base.call_errors import CallFailed
from proxy.base.errors import StoreError
from proxy.base.once import Warnings
from proxy.base.pricing import Price, is_billed, load_prices, price_of
from proxy.base.records import LIMIT_REACHED, Call, Record, Session
from proxy.base.settings import Settings
from proxy.base.settings.loading import Spelling
from proxy.base.wording import counted, dollars
from proxy.relay.call.model_call import ModelCall
from proxy.relay.call.record import CallRecord
from proxy.relay.sources.source import Source, SourceResponse
from proxy.store.archive import Archive
from proxy.store.database import Database
from proxy.store.spending import SPENDING_SOURCES, calls_with_ids, spending_outcomes
from shims.model import Usage
from shims.tokens import tokens_in_bytes

_SESSIONS = 4096


@dataclass(frozen=True, slots=True)
class _Spend:
    """What one call used."""

    tokens: int = 0
    cost: float = 0
    is_estimate: bool = False


@dataclass
class _Account:
    """The calls of one session."""

    ended: dict[str, _Spend] = field(default_factory=dict)  # by call id, as last read from the store
    pending: set[str] = field(default_factory=set)
    admitted: dict[str, Call] = field(default_factory=dict)  # by this process, until the store has their end
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)


def has_limits(settings: Settings) -> bool:
    return (settings.max_calls, settings.max_tokens, settings.max_cost) != (None, None, None)


class Budget:
    """A source that passes a call on only while its session is within the limits."""

    def __init__(self, settings: Settings, database: Database, spelt: Spelling, inner: Source) -> None:
        self._settings = settings
        self._database = database
        self._spelt = spelt
        self._inner = inner
        self._accounts: LRUCache[str, _Account] = LRUCache(_SESSIONS)
        self._warn = Warnings().once
        if settings.max_cost is not None:
            load_prices()

    async def open(self, call: ModelCall, record: CallRecord) -> SourceResponse:
        destination = call.destination
        needs_price = not (destination.upstream.offline or destination.profile.reports_cost)
        if self._settings.max_cost is not None and needs_price:
            self._price(destination.model, destination.upstream.name)  # any doubt is told before the money is spent
        await self._admit(record.call, call.session)
        return await self._inner.open(call, record)

    async def _admit(self, call: Call, session: str) -> None:
        account = self._accounts.setdefault(session, _Account())
        async with account.lock:
            with suppress(StoreError):  # the recorder reports it; what was last read still holds
                account.ended, account.pending = await asyncio.to_thread(self._read, session, account.ended)
            account.admitted = {
                call_id: own
                for call_id, own in account.admitted.items()
                if call_id not in account.ended and (own.outcome == "pending" or own.source in SPENDING_SOURCES)
            }
            own_spends = {id_: self._spend(own) for id_, own in account.admitted.items()}
            spends = dict.fromkeys(account.pending, _Spend()) | own_spends | account.ended
            if reached := self._reached(list(spends.values()), len(spends.keys() - {call.id})):
                limit, spent = reached
                self._warn(f"session {session} is stopped by {limit}: it has spent {spent}")
                # No figure: OpenCode retries any error whose text holds a number such as 500.
                message = f"shimtap stopped this session, which has reached {limit}. Raise it, or start a new session."
                raise CallFailed(stopping(call.agent, message, LIMIT_REACHED))
            account.admitted[call.id] = call

    def observe(self, record: Record, session: Session) -> None:
        """Warn of a call that cannot be counted as soon as it ends; there may be no next one."""
        if record.call.kind == "generate" and record.call.source in SPENDING_SOURCES:
            self._spend(record.call)

    def _reached(self, spends: list[_Spend], other_calls: int) -> tuple[str, str] | None:
        """The limit that has been reached, and what was spent."""
        limits = self._settings
        if limits.max_calls is not None and other_calls >= limits.max_calls:
            return self._spelt("max_calls"), counted(other_calls, "model call")
        if limits.max_tokens is not None and (tokens := sum(spend.tokens for spend in spends)) >= limits.max_tokens:
            return self._spelt("max_tokens"), counted(tokens, "token")
        if limits.max_cost is not None and (cost := round(sum(spend.cost for spend in spends), 9)) >= limits.max_cost:
            is_estimate = any(spend.is_estimate for spend in spends)
            return self._spelt("max_cost"), f"an estimated {dollars(cost)}" if is_estimate else dollars(cost)
        return None

    def _read(self, name: str, known: dict[str, _Spend]) -> tuple[dict[str, _Spend], set[str]]:
        """The session's ended calls, of which only the new ones are loaded and priced, and its pending ones."""
        archive = Archive(self._database)
        outcomes = spending_outcomes(archive, name)
        pending = {call_id for call_id, outcome in outcomes.items() if outcome == "pending"}
        ended = {call_id: known[call_id] for call_id in outcomes if call_id in known}
        new = [call_id for call_id in outcomes if call_id not in pending and call_id not in known]
        ended |= {call.id: self._spend(call) for call in calls_with_ids(archive, new)}
        return ended, pending

    def _spend(self, call: Call) -> _Spend:
        usage = call.usage
        if not usage.total_tokens and call.outcome in ("ok", "cut", "cancelled"):
            usage = Usage(input_tokens=tokens_in_bytes(call.request_bytes))
            if call.outcome == "ok" and (self._settings.max_tokens, self._settings.max_cost) != (None, None):
                self._warn(f"{call.model} reports no usage, so the limits count a token for 4 bytes of each request")
        if is_billed(call):
            return _Spend(usage.total_tokens, call.billed_cost or 0)
        if self._settings.max_cost is None or call.source != "live" or not usage.total_tokens:
            return _Spend(usage.total_tokens)
        price = self._price(call.model or "", call.upstream)
        if price is None:
            return _Spend(usage.total_tokens)
        return _Spend(usage.total_tokens, price.cost(call, usage), price.basis == "estimated")

    def _price(self, model: str, upstream: str | None) -> Price | None:
        """Says, once, if the limit rests on anything but a price of the model's own."""
        price = price_of(model, upstream, self._settings)
        limit = self._spelt("max_cost")
        if price is None:
            self._warn(
                f"{limit} cannot price {model}, so its calls are not counted "
                f"unless the provider says what it billed; add it to [prices], or set {self._spelt('max_tokens')}"
            )
        elif price.relative:
            self._warn(
                f"{limit} has no price for {model}, and estimates its cost as that of {price.relative}; "
                "add it to [prices] to be exact"
            )
        elif price.basis == "local":
            self._warn(f"{limit} counts {model} as free, since it runs on this machine; [prices] can say otherwise")
        return price
