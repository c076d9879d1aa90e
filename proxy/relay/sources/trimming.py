"""Keep a conversation within the window for an agent that cannot do so itself."""

from functools import partial

from cachetools import LRUCache

from proxy.base.call_errors import CallFailed
from proxy.base.settings import Settings
from proxy.relay.call.model_call import ModelCall
from proxy.relay.call.record import CallRecord
from proxy.relay.sources.source import Source, SourceResponse
from proxy.relay.upstreams.probing import Servers
from shims.model import Reply
from shims.request.steps.trim import Trim, plan_trim

_CHARACTERS_PER_TOKEN = 3.6  # of code and prose. Denser text, such as logs, shows itself and lowers the budget
_AFTER_AN_OVERFLOW = 0.75
_LEAST_CORRECTION = 0.9  # each new budget costs the prefix cache, so small corrections are not made
_UNLIMITED = 2**40
_SESSIONS = 4096


class Trimming:
    """Trims to a budget that follows from the window, and lowers it for a session if the server shows it too high."""

    def __init__(self, settings: Settings, servers: Servers, inner: Source) -> None:
        self._on_overflow = settings.on_overflow
        self._servers = servers
        self._inner = inner
        self._lowered: LRUCache[tuple[str, str, str], int] = LRUCache(_SESSIONS)  # budgets, in characters

    async def open(self, call: ModelCall, record: CallRecord) -> SourceResponse:
        if not self._is_wanted(call):
            return await self._inner.open(call, record)
        window = (await self._servers.facts(call.destination, call.inbound)).window
        budget = self._lowered.get(_key(call), _UNLIMITED)
        if window:
            budget = min(budget, int(_room(window, call) * _CHARACTERS_PER_TOKEN))
        trim = plan_trim(call.request, budget)
        while True:
            record.call.trimmed = len(trim.results)
            try:
                response = await self._inner.open(call.with_step(trim) if trim.results else call, record)
            except CallFailed as error:
                tighter = _tighter(call, trim) if error.failure.kind == "overflow" else None
                if tighter is None:
                    raise
                budget, trim = tighter
                self._lowered[_key(call)] = budget
            else:
                return response.reviewed_by(partial(self._calibrate, call, trim, budget, window))

    def _is_wanted(self, call: ModelCall) -> bool:
        if not call.understood or call.request.continues:
            return False
        if self._on_overflow:
            return self._on_overflow == "trim"
        agent = call.caller.agent
        return bool(agent and agent.dies_on_overflow and call.destination.upstream.is_named)

    def _calibrate(self, call: ModelCall, trim: Trim, budget: int, window: int | None, reply: Reply) -> None:
        """A server that cuts a prompt in silence never refuses, so its count is all that shows dense text."""
        counted = reply.end.usage.input_tokens if reply.end.usage else None
        if not (window and counted and counted > window / 2):
            return
        fitting = int(trim.size / counted * _room(window, call))
        if fitting < budget * _LEAST_CORRECTION:
            self._lowered[_key(call)] = int(fitting * _LEAST_CORRECTION)


def _tighter(call: ModelCall, trim: Trim) -> tuple[int, Trim] | None:
    """A budget well below what has just overflowed, and its trim. None if there is nothing left to trim."""
    budget = int(trim.size * _AFTER_AN_OVERFLOW)
    tighter = plan_trim(call.request, budget)
    return (budget, tighter) if tighter.size < trim.size else None


def _room(window: int, call: ModelCall) -> int:
    """The tokens that a request may take, leaving some for the reply."""
    return window - min(call.request.max_tokens or window // 8, window // 4)


def _key(call: ModelCall) -> tuple[str, str, str]:
    return call.session, call.destination.upstream.name, call.destination.model
