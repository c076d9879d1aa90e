"""Spare the model a call whose answer cannot matter."""

from proxy.base.records import Purpose
from proxy.relay.call.model_call import ModelCall
from proxy.relay.call.record import CallRecord
from proxy.relay.policy.knowledge import ModelKnowledge
from proxy.relay.sources.offline import local_response
from proxy.relay.sources.source import Source, SourceResponse
from proxy.relay.upstreams.logins import LoginUpstream
from proxy.relay.upstreams.routing import Upstreams
from shims.model import Usage
from shims.reply import placeholder

_NOTE = (
    "an answer made locally, with no model asked: this call only chooses a model, and every turn goes to the same one"
)


class NeedlessCalls:
    """Answers an agent's question of which model to use, if shimtap will send its turn to one model anyway."""

    def __init__(self, upstreams: Upstreams, knowledge: ModelKnowledge, otherwise: Source) -> None:
        self._upstreams = upstreams
        self._knowledge = knowledge
        self._otherwise = otherwise

    async def open(self, call: ModelCall, record: CallRecord) -> SourceResponse:
        if not await self._is_needless(call, record.call.purpose):
            return await self._otherwise.open(call, record)
        record.call.source = "local"
        record.notes.add("added", _NOTE)
        reply = placeholder.reply_to(call.request, call.identity.seed)
        reply.end.usage = Usage(input_tokens=0, output_tokens=0)
        return local_response(reply, call, record)

    async def _is_needless(self, call: ModelCall, purpose: Purpose) -> bool:
        agent, upstream = call.caller.agent, call.destination.upstream
        if agent is None or purpose not in agent.choosing_a_model:
            return False
        if upstream.offline or isinstance(upstream, LoginUpstream):  # it costs nothing, or keeps its own model
            return False
        if self._upstreams.has_route_for(purpose):  # the user's word that it is wanted
            return False
        if self._upstreams.sends_turns_to_one_model:
            return True
        if self._upstreams.has_routes or upstream.fallbacks or call.is_with_own_vendor:
            return False
        return (await self._knowledge.facts(call.destination, call.inbound)).has_one_model
