"""Say which models an upstream has, when it lacks the one that was asked for."""

from proxy.agents import stopping
from proxy.base.call_errors import CallFailed, ErrorResponse
from proxy.relay.call.model_call import ModelCall
from proxy.relay.call.record import CallRecord
from proxy.relay.sources.source import Source, SourceResponse
from proxy.relay.upstreams.client import UpstreamClient
from proxy.relay.upstreams.model_list import ModelList
from proxy.relay.upstreams.probing import Probe
from shims.errors.failures import MODEL_NOT_FOUND, says_model_is_missing
from shims.model import Failure


class MissingModel:
    """Turns that error into one that names the cure, and that an agent gives up on."""

    def __init__(self, client: UpstreamClient, inner: Source) -> None:
        self._client = client
        self._inner = inner

    async def open(self, call: ModelCall, record: CallRecord) -> SourceResponse:
        try:
            return await self._inner.open(call, record)
        except ErrorResponse as error:
            if failure := await self._explained(error.failure, call):
                raise CallFailed(failure) from None
            raise

    async def _explained(self, failure: Failure, call: ModelCall) -> Failure | None:
        """None if the upstream's error should go on as it is."""
        model = call.destination.model
        if call.is_with_own_vendor or not says_model_is_missing(failure, model):
            return None
        models = await Probe(call.destination, self._client, call.inbound).models()
        if models.find(model):
            return None
        message = _explanation(call, models, failure)
        if call.caller.agent:
            return stopping(call.caller.name, message, MODEL_NOT_FOUND)
        # Another program may look for the upstream's own error, so that is changed only for a sure gain.
        is_about_this_name = model in failure.message or call.destination.is_pinned
        if not (models.entries and is_about_this_name):
            return None
        return Failure(failure.status, message, "final", MODEL_NOT_FOUND)


def _explanation(call: ModelCall, models: ModelList, failure: Failure) -> str:
    destination = call.destination
    has = f"It has {models.in_words(like=destination.model)}" if models.entries else "It lists none"
    return (
        f"shimtap: {destination.upstream.name} has no model '{destination.model}'. {has}. "
        f"Name one with shimtap's --model, or in its config file. The upstream said: {failure.message}"
    )
