"""A chat request's tools and settings as the client wrote them."""

from shims import fields
from shims.model import Json
from shims.wire.declared import Declared, DeclaredTool, client_tool, hosted_tool, without


def declared(doc: Json) -> Declared:
    functions = [{"function": spec} for spec in fields.objects(doc, "functions")]
    tools = [_tool(tool) for tool in (*fields.objects(doc, "tools"), *functions)]
    if doc.get("web_search_options") is not None:
        tools.append(hosted_tool("web_search", doc["web_search_options"]))
    return Declared(tools, without(doc, ("model", "messages", "tools", "functions", "web_search_options")))


def _tool(tool: Json) -> DeclaredTool:
    kind = fields.string(tool, "type") or "function"
    if kind not in ("function", "custom"):
        return hosted_tool(kind, tool)
    spec = without(tool, (kind,)) | fields.obj(tool, kind)
    return client_tool(fields.string(spec, "name"), spec, "parameters")
