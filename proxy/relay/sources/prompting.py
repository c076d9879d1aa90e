"""Give tools to a model that has no tool calling."""

import logging
from dataclasses import replace
from functools import partial

from cachetools import LRUCache

from proxy.base.call_errors import ErrorResponse
from proxy.base.settings import Settings
from proxy.base.terminal import one_line
from proxy.relay.call.model_call import ModelCall
from proxy.relay.call.record import CallRecord
from proxy.relay.sources.source import Sequel, Source, SourceResponse
from proxy.relay.upstreams.probing import Servers
from shims.errors.failures import refuses_tools
from shims.errors.lost_input import dropped_the_tools
from shims.model import Reply
from shims.reply.repairs.calls import Limits
from shims.reply.repairs.text_calls import TextCalls
from shims.request.steps.prompted import prompted_tools

log = logging.getLogger("shimtap")

_MODELS = 1000


class Prompting:
    """Sends tools as text when the user says so, or when the server says or shows that the model takes none."""

    def __init__(self, settings: Settings, servers: Servers, inner: Source) -> None:
        self._mode = settings.tool_calls
        self._servers = servers
        self._inner = inner
        self._takes_tools: LRUCache[tuple[str, str], bool] = LRUCache(_MODELS)  # by upstream and model

    async def open(self, call: ModelCall, record: CallRecord) -> SourceResponse:
        if self._mode == "prompted" and call.understood:
            return await self._prompted(call, record)
        if self._mode == "native" or not (call.understood and call.is_on_chosen_model):
            return await self._inner.open(call, record)
        if _key(call) not in self._takes_tools and await self._is_said_to_take_none(call):
            self._switch(call, "its chat template has no place for them")
        if self._takes_tools.get(_key(call)) is False:
            return await self._prompted(call, record)
        try:
            response = await self._inner.open(call, record)
        except ErrorResponse as error:
            if not (call.request.tools and refuses_tools(error.failure)):
                raise
            response = await self._prompted(call, record)
            self._switch(call, "the server refuses them")
            return response
        return response.reviewed_by(partial(self._review, call, record))

    async def _is_said_to_take_none(self, call: ModelCall) -> bool:
        if not (call.request.tools and call.destination.is_pinned):
            return False
        return (await self._servers.facts(call.destination, call.inbound)).takes_tools is False

    async def _prompted(self, call: ModelCall, record: CallRecord) -> SourceResponse:
        has_to_do_with_tools = call.request.tools or any(message.calls for message in call.request.messages)
        if not has_to_do_with_tools:
            return await self._inner.open(call, record)
        response = await self._inner.open(call.with_step(prompted_tools), record)
        if response.config.filters or not call.request.tools:  # repairs are on, and read the calls themselves
            return response
        text_calls = partial(TextCalls, limits=Limits(call.request.max_tokens), expected=True)
        return replace(response, config=replace(response.config, filters=[text_calls]))

    def _review(self, call: ModelCall, record: CallRecord, reply: Reply) -> Sequel | None:
        if self._takes_tools.get(_key(call)):
            return None
        if reply.message.calls:
            self._takes_tools[_key(call)] = True
        elif dropped_the_tools(call.request, reply):
            self._switch(call, "the server left them out of the prompt")
            return partial(self._asked_again, call, record)
        return None

    async def _asked_again(self, call: ModelCall, record: CallRecord) -> SourceResponse:
        response = await self._prompted(call, record)
        record.notes.add("added", "a second reply, with the tools as text, since the first was made without them")
        return response

    def _switch(self, call: ModelCall, evidence: str) -> None:
        if self._takes_tools.get(_key(call)) is not False:
            self._takes_tools[_key(call)] = False
            upstream, model = _key(call)
            message = "%s at %s takes no tools (%s); they go in the system prompt from now on"
            log.warning(message, one_line(model), upstream, evidence)


def _key(call: ModelCall) -> tuple[str, str]:
    return call.destination.upstream.name, call.destination.model
