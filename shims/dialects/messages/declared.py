"""A Messages request's tools and settings as the client wrote them."""

from shims import fields
from shims.model import Json
from shims.wire.declared import Declared, DeclaredTool, client_tool, hosted_tool, without


def declared(doc: Json) -> Declared:
    tools = [_tool(spec) for spec in fields.objects(doc, "tools")]
    return Declared(tools, without(doc, ("model", "system", "messages", "tools")))


def _tool(spec: Json) -> DeclaredTool:
    kind, name = fields.string(spec, "type"), fields.string(spec, "name")
    if kind in ("", "custom") or "input_schema" in spec:
        return client_tool(name, spec, "input_schema")
    return hosted_tool(name or kind, spec)
