"""Learn from an upstream's refusals, since any list of which model takes which field goes stale.

When an error names something that we chose to send and can do without, the call is sent again without it. The
workaround is kept only if the call then succeeds, so an error that merely mentions "temperature" teaches nothing.
"""

import logging
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from cachetools import LRUCache

from proxy.call.model_call import ModelCall
from proxy.call.record import CallRecord
from proxy.call_errors import ErrorResponse
from proxy.sources.source import Source, SourceResponse
from shims.model import Failure
from shims.workarounds import Scope, Workaround, workarounds_for

log = logging.getLogger("shimtap")

_MAX_ATTEMPTS = 6
_REMEMBERED = 2000


class _Subject(NamedTuple):
    """What a workaround was learnt of."""

    upstream: str
    model: str
    reasons: bool  # whether reasoning is on, which changes what is refused
    session: str | None  # None for all of them


class LearnedWorkarounds:
    """The workarounds that have worked, each kept for its own scope."""

    def __init__(self) -> None:
        self._known: LRUCache[_Subject, tuple[Workaround, ...]] = LRUCache(_REMEMBERED)

    def for_call(self, call: ModelCall) -> list[Workaround]:
        subjects = (_subject(call, scope) for scope in (Scope.MODEL, Scope.CONVERSATION))
        return [workaround for subject in subjects for workaround in self._known.get(subject, ())]

    def learn(self, call: ModelCall, worked: Iterable[Workaround]) -> None:
        for workaround in worked:
            subject = _subject(call, workaround.scope)
            known = self._known.get(subject, ())
            if workaround.scope is Scope.CALL or workaround in known:
                continue
            self._known[subject] = (*known, workaround)
            who = f"calls of {subject.session}" if subject.session else "calls"
            message = "%s at %s refuses %s; %s go without from now on"
            log.warning(message, subject.model, subject.upstream, workaround.change, who)


class Adapting:
    """Applies what has been learnt of a model, and answers a refusal with another attempt if there is a way round."""

    def __init__(self, inner: Source) -> None:
        self._inner = inner
        self._learned = LearnedWorkarounds()

    async def open(self, call: ModelCall, record: CallRecord) -> SourceResponse:
        for workaround in self._learned.for_call(call):
            call = _with(workaround, call)
        tried: list[Workaround] = []
        while True:
            try:
                response = await self._inner.open(call, record)
            except ErrorResponse as error:
                way_round = _way_round(error.failure, call) if len(tried) + 1 < _MAX_ATTEMPTS else None
                if way_round is None:
                    raise
                workaround, call = way_round
                tried.append(workaround)
            else:
                self._learned.learn(call, tried)
                return response


def _way_round(failure: Failure, call: ModelCall) -> tuple[Workaround, ModelCall] | None:
    """The likeliest workaround that would change what is sent."""
    profile, refusals = call.destination.profile, call.destination.upstream.dialect.refusals
    for workaround in workarounds_for(failure, call.request, profile, refusals, forced=bool(call.forced)):
        changed = _with(workaround, call)
        if changed.outgoing.body != call.outgoing.body:
            return workaround, changed
    return None


def _with(workaround: Workaround, call: ModelCall) -> ModelCall:
    if call.is_tap and not workaround.for_taps:
        return call
    profile = workaround.change.applied(call.destination.profile)
    return replace(call, destination=replace(call.destination, profile=profile))


def _subject(call: ModelCall, scope: Scope) -> _Subject:
    thinking = call.request.thinking
    reasons = thinking is not None and not thinking.off
    session = None if scope is Scope.MODEL else call.session
    return _Subject(call.destination.upstream.name, call.destination.model, reasons, session)
