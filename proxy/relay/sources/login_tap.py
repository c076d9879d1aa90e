"""A call with a subscription login is only tapped."""

from dataclasses import replace

import msgspec

from proxy.agents.launching import PLACEHOLDER_KEY
from proxy.base.settings import Settings
from proxy.relay.call.model_call import ModelCall
from proxy.relay.call.record import CallRecord
from proxy.relay.sources.source import Source, SourceResponse
from proxy.relay.upstreams.logins import LoginUpstream

_ASKS_FOR_DECODING = {"decoding", "temperature", "top_p", "seed"}


class LoginTap:
    """Sends such a call as it came, past every wrapper that could change or divert it. Records each call's login."""

    def __init__(self, settings: Settings, live: Source, otherwise: Source) -> None:
        asked_by_name = settings.model_fields_set & _ASKS_FOR_DECODING
        self._forced = settings.forced_sampling if asked_by_name else {}
        self._live = live
        self._otherwise = otherwise

    async def open(self, call: ModelCall, record: CallRecord) -> SourceResponse:
        upstream = call.destination.upstream
        if isinstance(upstream, LoginUpstream):
            record.call.login = "subscription"
            return await self._live.open(self._unchanged(call), record)
        if (upstream.key or call.inbound.key) not in (None, PLACEHOLDER_KEY) and not upstream.offline:
            record.call.login = "api key"
        return await self._otherwise.open(call, record)

    def _unchanged(self, call: ModelCall) -> ModelCall:
        """A tap patches only the history that it has read, so it is given none."""
        unread = msgspec.structs.replace(call.request, messages=[])
        return replace(call, asked=replace(call.asked, request=unread), continues="", forced=self._forced)
