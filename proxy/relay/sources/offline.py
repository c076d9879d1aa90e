"""A stand-in for a model, so that an agent's prompts can be captured with no key and no network."""

from proxy.base.settings import OFFLINE
from proxy.relay.call.model_call import ModelCall
from proxy.relay.call.record import CallRecord
from proxy.relay.sources.body import CannedChunks, ResponseBody
from proxy.relay.sources.source import Source, SourceResponse
from shims.model import Reply
from shims.reply import placeholder
from shims.reply.pipes import PipeConfig


class Offline:
    """Answers the calls that are routed to the upstream `offline`, and passes on the rest."""

    def __init__(self, otherwise: Source) -> None:
        self._otherwise = otherwise

    async def open(self, call: ModelCall, record: CallRecord) -> SourceResponse:
        if not call.destination.upstream.offline:
            return await self._otherwise.open(call, record)
        record.call.source = "offline"
        record.call.upstream = record.detail.issuer = OFFLINE
        return local_response(placeholder.reply_to(call.request, call.identity.seed), call, record)


def local_response(reply: Reply, call: ModelCall, record: CallRecord) -> SourceResponse:
    dialect = call.inbound.dialect
    pieces = dialect.writer(call.request, call.shape, call.identity, record.notes).render(reply)
    body = ResponseBody(CannedChunks([(0, b"".join(pieces))]), record)
    return SourceResponse(body, PipeConfig(dialect, verbatim=True), known_reply=reply)
