"""Go to another upstream while one is down. Once a reply has begun, it is too late for that."""

import logging
import time
from collections.abc import Callable
from dataclasses import replace

import msgspec
from cachetools import TTLCache

from proxy.base.call_errors import CallFailed, ErrorResponse, StreamCut, UpstreamTimeout, UpstreamUnreachable
from proxy.base.once import Warnings
from proxy.base.terminal import one_line
from proxy.relay.call.model_call import Fallbacks, ModelCall
from proxy.relay.call.record import CallRecord
from proxy.relay.sources.source import SendAgain, Source, SourceResponse
from proxy.relay.upstreams.routing import Destination, Upstreams
from shims.errors.failures import MODEL_NOT_FOUND
from shims.fitting.fit import Untranslatable
from shims.model import Failure

log = logging.getLogger("shimtap")

STAY_S = 600  # each change of upstream costs a session its prompt cache and its reasoning state
_SESSIONS = 4096
_NO_ACCESS = (401, 402, 403, 404)


class Fallback:
    """Tries an upstream's fallbacks in order, and keeps a session with the one that answered for a while."""

    def __init__(self, upstreams: Upstreams, inner: Source, clock: Callable[[], float] = time.monotonic) -> None:
        self._upstreams = upstreams
        self._inner = inner
        self._warnings = Warnings()
        # By session, and by the primary's upstream and model: the name of the fallback that the session stays with.
        self._stays: TTLCache[tuple[str, str], str] = TTLCache(_SESSIONS, STAY_S, timer=clock)

    async def open(self, call: ModelCall, record: CallRecord) -> SourceResponse:
        if call.fallbacks is None:
            call = self._with_choices(call)
        fallbacks = call.fallbacks
        if fallbacks is None:
            return await self._inner.open(call, record)
        try:
            response = await self._inner.open(call, record)
        except CallFailed as error:
            is_unusable = call.destination is not fallbacks.primary and _is_set_up_wrongly(error)
            if not (is_unusable or _is_outage(error)):
                raise
            if is_unusable:
                cause = record.scrubber.text(f"{error.failure.status}: {error.failure.message}")
                self._warnings.once(f"the fallback {_name(call.destination)} cannot be used: {cause}")
            # The client can wait out an outage, which a fallback's own trouble would hide from it.
            for_client = (fallbacks.outage or error) if is_unusable else error
            reason = f"{_name(call.destination)} failed with {error.failure.status}"
            rest = replace(fallbacks, outage=fallbacks.outage or error)
            elsewhere = _first_possible(replace(call, reason=reason), rest)
            if elsewhere is None:
                raise for_client from None
            raise SendAgain(elsewhere, for_client) from None
        self._answered(call, fallbacks, record)
        return response

    def _with_choices(self, call: ModelCall) -> ModelCall:
        primary = call.destination
        is_held_upstream = bool(call.request.continues)  # only the primary has the rest of the conversation
        if not primary.upstream.fallbacks or is_held_upstream or not call.understood:
            return call
        others = self._upstreams.fallbacks_of(primary, call.inbound.dialect)
        choices = [primary, *(_standing_in(other, call) for other in others)]
        stay = self._stays.get((call.session, _name(primary)))
        choices.sort(key=lambda choice: _name(choice) != stay)
        return _first_possible(call, Fallbacks(primary, tuple(choices))) or call

    def _answered(self, call: ModelCall, fallbacks: Fallbacks, record: CallRecord) -> None:
        chosen, primary = _name(call.destination), _name(fallbacks.primary)
        key = (call.session, primary)
        if fallbacks.outage and self._stays.get(key) != chosen:
            self._stays[key] = chosen
            _log_move(call.session, chosen, fallbacks.outage.failure, record)
        if call.destination is not fallbacks.primary:
            record.call.fallback = True
            record.notes.add("forced", f"the fallback {chosen} in place of {primary}")


def _first_possible(call: ModelCall, fallbacks: Fallbacks) -> ModelCall | None:
    """The call for the first untried destination that can take it."""
    for position, destination in enumerate(fallbacks.untried, 1):
        rest = replace(fallbacks, untried=fallbacks.untried[position:])
        moved = replace(call.sent_to(destination), fallbacks=rest)
        if destination is fallbacks.primary or _can_be_sent(moved):
            return moved
    return None


def _is_outage(error: CallFailed) -> bool:
    if isinstance(error, ErrorResponse):
        return error.failure.status == 429 or error.failure.status >= 500
    return isinstance(error, UpstreamUnreachable | UpstreamTimeout | StreamCut)


def _is_set_up_wrongly(error: CallFailed) -> bool:
    return error.failure.status in _NO_ACCESS or error.failure.code == MODEL_NOT_FOUND


def _standing_in(fallback: Destination, call: ModelCall) -> Destination:
    profile = msgspec.structs.replace(
        fallback.profile,
        searches=call.destination.profile.searches,
        translate=fallback.profile.translate or bool(call.continues),  # it does not know the primary's ids
    )
    return replace(fallback, profile=profile)


def _can_be_sent(call: ModelCall) -> bool:
    try:
        return bool(call.outgoing)
    except Untranslatable:
        return False


def _name(destination: Destination) -> str:
    return f"{destination.model} at {destination.upstream.name}"


def _log_move(session: str, chosen: str, outage: Failure, record: CallRecord) -> None:
    cause = one_line(record.scrubber.text(f"{outage.status}: {outage.message}"), 200)
    log.warning("session %s goes to %s, after %s", one_line(session), one_line(chosen), cause)
