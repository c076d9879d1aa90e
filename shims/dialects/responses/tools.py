"""Responses has four kinds of client tool. Other dialects have functions, so each becomes one and is restored."""

from collections.abc import Iterator

from shims import fields
from shims.dialects import openai
from shims.fitting.schemas import for_arguments
from shims.jsonio import dumps_text, parse_object
from shims.model import Json, Tool, ToolCall

SEARCH = "tool_search"
CALL_TYPES = ("function_call", "custom_tool_call", "tool_search_call")

_DEFAULT_NAMESPACE = "functions"


def flat_name(namespace: str, name: str) -> str:
    return name if namespace in ("", _DEFAULT_NAMESPACE) else f"{namespace}__{name}"


def read_tools(specs: list[Json], namespace: str = "") -> Iterator[Tool | str]:
    """The client's tools, and the type of each hosted one."""
    for spec in specs:
        kind = fields.string(spec, "type") or "function"
        about = fields.string(spec, "description")
        schema = for_arguments(fields.obj(spec, "parameters"))
        if kind == "namespace":
            yield from read_tools(fields.objects(spec, "tools"), fields.required(spec, "name", "a namespace"))
        elif kind == SEARCH and spec.get("execution") == "client":
            yield Tool(SEARCH, about, schema, kind="search")
        elif kind in ("function", "custom"):
            name = flat_name(namespace, fields.required(spec, "name", "a tool"))
            tool = Tool(name, about, schema, bool(spec.get("strict")), bool(spec.get("defer_loading")))
            tool.namespace = namespace
            if kind == "custom":
                tool.kind = "custom"
                tool.schema = openai.custom_tool_schema(spec)
            yield tool
        else:
            yield kind


def runs_at_provider(item: Json) -> bool:
    return item.get("execution") == "server"


def call_name(item: Json) -> str:
    if item.get("type") == "tool_search_call":
        return SEARCH
    return flat_name(fields.string(item, "namespace"), fields.string(item, "name"))


def call_arguments(item: Json) -> str:
    if item.get("type") == "custom_tool_call":
        return dumps_text({"input": fields.string(item, "input")})
    return fields.json_text(item, "arguments")


def call_item(call: ToolCall, tool: Tool | None) -> Json:
    """A call as the kind of item that the client declared its tool to be."""
    if tool and tool.kind == "search":
        arguments = parse_object(call.arguments)
        return {"type": "tool_search_call", "call_id": call.id, "execution": "client", "arguments": arguments}
    namespace = tool.namespace if tool else ""
    named = fields.present(call_id=call.id, name=call.name.removeprefix(flat_name(namespace, "")), namespace=namespace)
    if tool and tool.kind == "custom":
        text = openai.custom_tool_input(parse_object(call.arguments) or {})
        return {"type": "custom_tool_call", **named, "input": text}
    return {"type": "function_call", **named, "arguments": call.arguments}
