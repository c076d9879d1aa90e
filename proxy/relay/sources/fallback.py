"""Go to another upstream while one is down. Once a reply has begun, it is too late for that."""

import logging
import time
from dataclasses import replace

import msgspec
from cachetools import LRUCache

from proxy.base.call_errors import CallFailed, ErrorResponse, StreamCut, UpstreamTimeout, UpstreamUnreachable
from proxy.base.terminal import one_line
from proxy.relay.call.model_call import ModelCall
from proxy.relay.call.record import CallRecord
from proxy.relay.sources.source import Source, SourceResponse
from proxy.relay.upstreams.routing import Destination, Upstreams
from shims.fitting.fit import Untranslatable

log = logging.getLogger("shimtap")

STAY_S = 600  # each change of upstream costs a session its prompt cache and its reasoning state
_SESSIONS = 4096


class Fallback:
    """Tries an upstream's fallbacks in order, and keeps a session with the one that answered for a while."""

    def __init__(self, upstreams: Upstreams, inner: Source) -> None:
        self._upstreams = upstreams
        self._inner = inner
        # By session, upstream and model: the place of its fallback among the choices, and until when.
        self._stays: LRUCache[tuple[str, str, str], tuple[int, float]] = LRUCache(_SESSIONS)

    async def open(self, call: ModelCall, record: CallRecord) -> SourceResponse:
        primary = call.destination
        held_upstream = bool(call.request.continues)  # only the primary has the rest of the conversation
        if not primary.upstream.fallbacks or held_upstream or not call.understood:
            return await self._inner.open(call, record)

        choices = [primary, *self._upstreams.fallbacks_of(primary, call.inbound.dialect)]
        key = (call.session, primary.upstream.name, primary.model)
        first = self._current(key)
        outages: list[CallFailed] = []
        for place in dict.fromkeys([first, *range(len(choices))]):
            attempt = _sent_to(choices[place], call) if place else call
            if place and not _can_be_sent(attempt):
                continue
            record.call.fallback = place > 0
            try:
                response = await self._inner.open(attempt, record)
            except CallFailed as error:
                if not _is_outage(error):
                    raise
                outages.append(error)
                continue
            if outages:
                self._stays[key] = (place, time.monotonic() + STAY_S)
                _log_move(call.session, choices[place], outages[0], record)
            if place:
                record.notes.add("forced", f"the fallback {_name(choices[place])} in place of {_name(primary)}")
            return response
        raise outages[-1]

    def _current(self, key: tuple[str, str, str]) -> int:
        place, until = self._stays.get(key, (0, 0))
        return place if time.monotonic() < until else 0


def _is_outage(error: CallFailed) -> bool:
    if isinstance(error, ErrorResponse):
        return error.failure.status == 429 or error.failure.status >= 500
    return isinstance(error, UpstreamUnreachable | UpstreamTimeout | StreamCut)


def _sent_to(fallback: Destination, call: ModelCall) -> ModelCall:
    profile = msgspec.structs.replace(
        fallback.profile,
        searches=call.destination.profile.searches,
        translate=fallback.profile.translate or bool(call.continues),  # it does not know the primary's ids
    )
    return replace(call, destination=replace(fallback, profile=profile))


def _can_be_sent(call: ModelCall) -> bool:
    try:
        return bool(call.outgoing)
    except Untranslatable:
        return False


def _name(destination: Destination) -> str:
    return f"{destination.model} at {destination.upstream.name}"


def _log_move(session: str, chosen: Destination, outage: CallFailed, record: CallRecord) -> None:
    cause = one_line(record.scrubber.text(f"{outage.failure.status}: {outage.failure.message}"), 200)
    log.warning("session %s goes to %s, after %s", one_line(session), one_line(_name(chosen)), cause)
