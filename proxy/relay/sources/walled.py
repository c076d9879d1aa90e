"""Keep an agent in a sandbox from reaching the network through its provider's own tools, such as a web search."""

import re
from dataclasses import replace

import msgspec

from proxy.base.call_errors import CallFailed
from proxy.relay.call.confinement import WALLED_IN
from proxy.relay.call.model_call import ModelCall
from proxy.relay.call.record import CallRecord
from proxy.relay.sources.source import Source, SourceResponse
from shims.jsonio import dumps
from shims.model import Failure

# Built-in tools that the client runs, or that only choose among its tools. Any other may reach out.
_STAYS_INSIDE = re.compile(r"tool_search|local_shell|apply_patch|bash|computer|memory|str_replace|text_editor")


class Walled:
    def __init__(self, inner: Source) -> None:
        self._inner = inner

    async def open(self, call: ModelCall, record: CallRecord) -> SourceResponse:
        asked = call.asked
        reaching = [name for name in asked.request.hosted_tools if not _STAYS_INSIDE.match(name)]
        if not call.understood:
            raise _refusal("a request that it cannot read")
        if asked.doc.get("mcp_servers"):
            raise _refusal("a request that has the provider call MCP servers")
        if not reaching:
            return await self._inner.open(call, record)
        if not asked.request.tools:
            raise _refusal(f"a request that exists to use the provider's {reaching[0]}")

        for name in reaching:
            record.notes.add("dropped", f"hosted tool {name}, since the sandbox has no network")
        doc = dict(asked.doc)
        call.inbound.dialect.drop_tools(doc, reaching)
        kept = [name for name in asked.request.hosted_tools if name not in reaching]
        request = msgspec.structs.replace(asked.request, hosted_tools=kept)
        asked = replace(asked, body=dumps(doc), doc=doc, request=request)
        return await self._inner.open(replace(call, asked=asked), record)


def _refusal(what: str) -> CallFailed:
    return CallFailed(Failure(400, f"the sandbox has no network, so shimtap does not pass {what}", "final", WALLED_IN))
