"""JSON Schema passes as it is wherever it can. These are the few rewrites that a dialect demands."""

from collections.abc import Callable
from typing import Any

from shims.jsonio import dumps_text
from shims.model import Json, Output

_MAPS = frozenset({"properties", "patternProperties", "$defs", "definitions", "dependentSchemas"})
_NESTED = frozenset(
    {"items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf", "not", "if", "then", "else", "contains"}
)


def rewrite(schema: Json, change: Callable[[Json], Json]) -> Json:
    """Apply `change` at each schema position and nowhere else: a property may itself be named `type`."""
    copy = change(dict(schema))
    for key, value in copy.items():
        if key in _NESTED:
            copy[key] = _visit(value, change)
        elif key in _MAPS and type(value) is dict:
            copy[key] = {name: _visit(child, change) for name, child in value.items()}
    return copy


def _visit(node: Any, change: Callable[[Json], Json]) -> Any:
    if type(node) is dict:
        return rewrite(node, change)
    return [_visit(item, change) for item in node] if type(node) is list else node


def for_arguments(schema: Json) -> Json:
    """A tool's schema must describe an object, even if the tool takes nothing."""
    if "type" in schema:
        return schema
    return {"type": "object", **schema} if schema else {"type": "object", "properties": {}}


def can_be_strict(schema: Json) -> bool:
    """Whether every object is closed and requires all its properties, without which OpenAI refuses strict mode."""
    loose = []

    def look(node: Json) -> Json:
        if node.get("type") == "object" or "properties" in node:
            properties, required = node.get("properties", {}), node.get("required", [])
            complete = type(properties) is dict and type(required) is list and all(p in required for p in properties)
            loose.append(not complete or node.get("additionalProperties") is not False)
        return node

    rewrite(schema, look)
    return not any(loose)


def as_instruction(output: Output) -> str:
    """The demand for JSON in words, for an upstream that has no field for it."""
    demand = "Answer with one JSON value and nothing else."
    return f"{demand} It must be valid for this JSON Schema: {dumps_text(output.schema)}" if output.schema else demand
