"""Tell the wrappers further in what the server has said of its model."""

from dataclasses import replace

import msgspec

from proxy.relay.call.model_call import ModelCall
from proxy.relay.call.record import CallRecord
from proxy.relay.sources.source import Source, SourceResponse
from proxy.relay.upstreams.probing import Servers


class Windowed:
    """Records the model's window, and keeps the output cap within the server's."""

    def __init__(self, servers: Servers, inner: Source) -> None:
        self._servers = servers
        self._inner = inner

    async def open(self, call: ModelCall, record: CallRecord) -> SourceResponse:
        destination = call.destination
        facts = self._servers.known(destination)
        record.detail.window = facts.window
        if facts.output_cap and not destination.profile.max_output_tokens:
            profile = msgspec.structs.replace(destination.profile, max_output_tokens=facts.output_cap)
            call = replace(call, destination=replace(destination, profile=profile))
        return await self._inner.open(call, record)
