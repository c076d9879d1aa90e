"""The circuit breaker: once a session has used up a limit, its model calls are refused.

What was spent is read from the store before each call, so instances that share a store share a budget. The calls that
this process has let through are laid over that, since the store hears of them a moment late. A call's tokens are known
only when it ends, so the last call, or the last few in parallel, can overshoot a limit on tokens or cost.
"""

import asyncio
import logging
from contextlib import suppress
from dataclasses import dataclass, field

from cachetools import LRUCache
from sqlalchemy import select

from proxy.agents import stopping
from proxy.errors import StoreError
from proxy.pricing import load_prices, usage_cost
from proxy.records import Call, Record, Session
from proxy.relay.relay import Relay
from proxy.relay.source import Refusal
from proxy.settings import Settings
from proxy.store import tables
from proxy.store.archive import Archive
from proxy.store.database import Database
from proxy.terminal import one_line
from proxy.wording import counted, dollars
from shims.model import Usage

log = logging.getLogger("shimtap")

_SESSIONS = 4096
_IDS_PER_QUERY = 500
_BYTES_PER_TOKEN = 4
_SPENDING_SOURCES = ("live", "offline")

_calls, _sessions = tables.calls.c, tables.sessions.c


@dataclass(frozen=True, slots=True)
class _Spend:
    tokens: int = 0
    cost: float = 0


@dataclass
class _Account:
    ended: dict[str, _Spend] = field(default_factory=dict)  # by call id, as last read from the store
    pending: set[str] = field(default_factory=set)
    admitted: dict[str, Call] = field(default_factory=dict)  # by this process, until the store has their end
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)


def install(relay: Relay) -> None:
    settings = relay.settings
    if (settings.max_calls, settings.max_tokens, settings.max_cost) != (None, None, None):
        breaker = Breaker(settings, relay.database)
        relay.gates.append(breaker.admit)
        relay.observers.append(breaker.ended)
        if settings.max_cost is not None:
            load_prices()


class Breaker:
    def __init__(self, settings: Settings, database: Database) -> None:
        self._settings = settings
        self._database = database
        self._accounts: LRUCache[str, _Account] = LRUCache(_SESSIONS)
        self._warned: set[str] = set()

    async def admit(self, call: Call, session: Session) -> None:
        account = self._accounts.setdefault(session.name, _Account())
        async with account.lock:
            with suppress(StoreError):  # the recorder reports it; what was last read still holds
                account.ended, account.pending = await asyncio.to_thread(self._read, session.name, account.ended)
            account.admitted = {
                call_id: own
                for call_id, own in account.admitted.items()
                if call_id not in account.ended and (own.outcome == "pending" or own.source in _SPENDING_SOURCES)
            }
            own_spends = {id_: self._spend(own) for id_, own in account.admitted.items()}
            spends = dict.fromkeys(account.pending, _Spend()) | own_spends | account.ended
            if reached := self._reached(list(spends.values())):
                flag, spent = reached
                self._warn(f"session {session.name} is stopped by {flag}: it has spent {spent}")
                # No figure: OpenCode retries any error whose text holds a number such as 500.
                message = f"shimtap stopped this session, which has reached {flag}. Raise it, or start a new session."
                raise Refusal(stopping(call.agent, message, "session_budget"))
            account.admitted[call.id] = call

    def ended(self, record: Record, session: Session) -> None:
        """Warn of a call that cannot be counted as soon as it ends; there may be no next one."""
        if record.call.kind == "generate" and record.call.source in _SPENDING_SOURCES:
            self._spend(record.call)

    def _reached(self, spends: list[_Spend]) -> tuple[str, str] | None:
        """The limit that has been reached, and what was spent."""
        limits = self._settings
        if limits.max_calls is not None and len(spends) >= limits.max_calls:
            return "--max-calls", counted(len(spends), "model call")
        if limits.max_tokens is not None and (tokens := sum(spend.tokens for spend in spends)) >= limits.max_tokens:
            return "--max-tokens", counted(tokens, "token")
        if limits.max_cost is not None and (cost := round(sum(spend.cost for spend in spends), 9)) >= limits.max_cost:
            return "--max-cost", dollars(cost)
        return None

    def _read(self, name: str, known: dict[str, _Spend]) -> tuple[dict[str, _Spend], set[str]]:
        """The session's ended calls, of which only the new ones are loaded and priced, and its pending ones."""
        archive = Archive(self._database)
        of_session = _calls.session_id == select(_sessions.id).where(_sessions.name == name).scalar_subquery()
        spending = (_calls.kind == "generate", _calls.source.in_(_SPENDING_SOURCES))
        rows = archive.rows(select(_calls.id, _calls.outcome).where(of_session, *spending))
        ended = {call_id: known[call_id] for call_id, _ in rows if call_id in known}
        new = [call_id for call_id, outcome in rows if outcome != "pending" and call_id not in known]
        for start in range(0, len(new), _IDS_PER_QUERY):
            for call in archive.find_calls(_calls.id.in_(new[start : start + _IDS_PER_QUERY])):
                ended[call.id] = self._spend(call)
        return ended, {call_id for call_id, outcome in rows if outcome == "pending"}

    def _spend(self, call: Call) -> _Spend:
        usage = call.usage
        if not usage.total_tokens and call.outcome in ("ok", "cut", "cancelled"):
            usage = Usage(input_tokens=call.request_bytes // _BYTES_PER_TOKEN)
            if call.outcome == "ok" and (self._settings.max_tokens, self._settings.max_cost) != (None, None):
                self._warn(f"{call.model} reports no usage, so the limits count a token for 4 bytes of each request")
        if self._settings.max_cost is None or call.source != "live" or not usage.total_tokens:
            return _Spend(usage.total_tokens)
        cost = usage_cost(usage, call.model or "", call.upstream, call.started_at, self._settings)
        if cost is None:
            self._warn(f"--max-cost cannot price {call.model}, so its calls are not counted; add it to [prices]")
        return _Spend(usage.total_tokens, cost or 0)

    def _warn(self, text: str) -> None:
        if text not in self._warned:
            self._warned.add(text)
            log.warning("%s", one_line(text))
