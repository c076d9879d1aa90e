"""Say so when a server loses input in silence."""

import logging
from functools import partial

from cachetools import LRUCache

from proxy.base.terminal import one_line
from proxy.relay.call.model_call import ModelCall
from proxy.relay.call.record import CallRecord
from proxy.relay.sources.source import Source, SourceResponse
from proxy.relay.upstreams.probing import Servers
from proxy.relay.upstreams.server_facts import how_to_enlarge
from shims.errors.lost_input import cut_the_prompt, dropped_the_tools
from shims.model import Reply
from shims.notes import CautionKind

log = logging.getLogger("shimtap")

_TOLD = 1000


class LossWatch:
    """Compares each reply's count of input with what was sent. Each call gets its caution, and the log one for all."""

    def __init__(self, servers: Servers, inner: Source) -> None:
        self._servers = servers
        self._inner = inner
        self._told: LRUCache[tuple[str, str, CautionKind], bool] = LRUCache(_TOLD)

    async def open(self, call: ModelCall, record: CallRecord) -> SourceResponse:
        response = await self._inner.open(call, record)
        if call.destination.upstream.is_vendor or not call.understood:
            return response
        return response.reviewed_by(partial(self._review, call, record))

    def _review(self, call: ModelCall, record: CallRecord, reply: Reply) -> None:
        usage, request = reply.end.usage, call.after_steps
        if reply.end.failure or not usage:
            return
        counted = f"the server counted {usage.input_tokens or 0:,} input tokens"
        if dropped_the_tools(request, reply):
            cure = "Use --tool-calls prompted, or a chat template that takes tools (llama-server needs --jinja)"
            self._caution(call, record, "tools_dropped", f"{counted}, so it left the tools out. {cure}")
        elif sent := cut_the_prompt(request, len(call.inbound.body), reply):
            cure = how_to_enlarge(self._servers.known(call.destination))
            self._caution(call, record, "input_lost", f"{counted} of about {sent:,} sent, so it cut the prompt: {cure}")

    def _caution(self, call: ModelCall, record: CallRecord, kind: CautionKind, text: str) -> None:
        record.notes.caution(kind, text)
        upstream, model = call.destination.upstream.name, call.destination.model
        if (upstream, model, kind) not in self._told:
            self._told[upstream, model, kind] = True
            log.warning("%s at %s: %s", one_line(model), upstream, text)
