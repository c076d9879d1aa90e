"""A Gemini request's tools and settings as the client wrote them."""

from shims import fields
from shims.dialects.gemini.spelling import camel, section, sections
from shims.model import Json
from shims.wire.declared import Declared, DeclaredTool, client_tool, hosted_tool, without

_FUNCTIONS = "functionDeclarations"


def declared(doc: Json) -> Declared:
    doc = camel(doc)
    doc = section(doc, "generateContentRequest") or doc
    tools: list[DeclaredTool] = []
    for group in sections(doc, "tools"):
        tools += [_function(spec) for spec in sections(group, _FUNCTIONS)]
        tools += [hosted_tool(name, spec) for name, spec in without(group, (_FUNCTIONS,)).items()]
    return Declared(tools, without(doc, ("model", "contents", "systemInstruction", "tools")))


def _function(spec: Json) -> DeclaredTool:
    schema_key = "parametersJsonSchema" if spec.get("parametersJsonSchema") else "parameters"
    return client_tool(fields.string(spec, "name"), spec, schema_key)
