"""A Responses request's tools and settings as the client wrote them."""

from collections.abc import Iterator

from shims import fields
from shims.dialects.responses.tools import SEARCH, flat_name
from shims.model import Json
from shims.wire.declared import Declared, DeclaredTool, client_tool, hosted_tool, without

_CONTENT = ("model", "instructions", "input", "tools")
_NEW_ON_EVERY_TURN = ("previous_response_id", "client_metadata")
_ITEMS_WITH_TOOLS = ("additional_tools", "tool_search_output")


def declared(doc: Json) -> Declared:
    items = [] if isinstance(doc.get("input"), str) else fields.objects(doc, "input")
    holders = [doc, *(item for item in items if item.get("type") in _ITEMS_WITH_TOOLS)]
    by_name: dict[str, DeclaredTool] = {}
    for holder in holders:
        for tool in _tools(fields.objects(holder, "tools"), {}):
            # Several MCP servers are all called "mcp", but a function that is offered twice is one function.
            by_name.setdefault(f"{tool.name} {tool.settings}" if tool.hosted else tool.name, tool)
    return Declared(list(by_name.values()), without(doc, _CONTENT + _NEW_ON_EVERY_TURN))


def _tools(specs: list[Json], namespace: Json) -> Iterator[DeclaredTool]:
    for spec in specs:
        kind = fields.string(spec, "type") or "function"
        if kind == "namespace":
            yield from _tools(fields.objects(spec, "tools"), without(spec, ("type", "tools")))
        elif kind == SEARCH and spec.get("execution") == "client":
            yield client_tool(SEARCH, spec, "parameters")
        elif kind in ("function", "custom"):
            name = flat_name(fields.string(namespace, "name"), fields.string(spec, "name"))
            yield client_tool(name, spec | fields.present(namespace=namespace), "parameters")
        else:
            yield hosted_tool(kind, spec)
