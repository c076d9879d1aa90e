"""The least reply that a request allows, for when no model is asked."""

import math
from typing import Any

from shims.ids import mint
from shims.jsonio import dumps_text
from shims.model import End, Json, Reply, Request, Text, ToolCall

MARK = "[shimtap offline] No model was asked; this request was only recorded."

_FORMATS = {
    "date": "1970-01-01",
    "date-time": "1970-01-01T00:00:00Z",
    "time": "00:00:00Z",
    "email": "offline@example.com",
    "uri": "https://example.com/",
    "uuid": "00000000-0000-4000-8000-000000000000",
}
_MAX_DEPTH = 24
_MAX_VALUES = 2000  # a schema can ask for an answer of any size


def reply_to(request: Request, seed: str) -> Reply:
    choice = request.tool_choice
    forced = [t for t in request.tools if choice and choice.mode == "required" and t.name in (choice.names or [t.name])]
    if forced:
        value = example(forced[0].schema, {})
        call = ToolCall(mint("call", seed, 0), forced[0].name, dumps_text(value if isinstance(value, dict) else {}))
        return Reply([call], End("tool_calls"))
    if request.output:
        return Reply([Text(dumps_text(example(request.output.schema or {}, {"note": MARK})))], End("end"))
    return Reply([Text(MARK)], End("end"))


def example(schema: Json, fallback: Json) -> Any:
    """A small value that is valid for the schema; `fallback` if the schema is empty or makes no sense."""
    try:
        return _Example(schema).of(schema, 0) if schema else fallback
    except (TypeError, ValueError, LookupError, AttributeError, ArithmeticError):
        return fallback


class _Example:
    def __init__(self, root: Json) -> None:
        self._root = root
        self._values = 0

    def of(self, schema: Any, depth: int) -> Any:
        self._values += 1
        if depth > _MAX_DEPTH or self._values > _MAX_VALUES:
            raise ValueError("the schema has no small example")
        if not isinstance(schema, dict):
            return MARK
        if "const" in schema or schema.get("enum"):
            return schema["const"] if "const" in schema else schema["enum"][0]
        if parts := self._parts(schema):
            own = {key: value for key, value in schema.items() if key not in ("$ref", "allOf", "anyOf", "oneOf")}
            return self.of(_combined([own, *parts]), depth + 1)
        kind = schema.get("type") or _implied_type(schema)
        if isinstance(kind, list):
            kind = "null" if "null" in kind and depth > 2 else next((k for k in kind if k != "null"), "null")
        if kind == "object":
            properties = schema.get("properties", {})
            names = schema.get("required") or (properties if depth == 0 else [])
            return {str(name): self.of(properties.get(name), depth + 1) for name in names}
        if kind == "array":
            first = schema.get("prefixItems", [])
            more = range(len(first), min(schema.get("minItems", 0), _MAX_VALUES))
            items = schema.get("items", {})
            rest = [_nth(items, n) if schema.get("uniqueItems") else items for n in more]
            return [self.of(item, depth + 1) for item in [*first, *rest]]
        return _scalar(kind, schema)

    def _parts(self, schema: Json) -> list[Any]:
        parts = list(schema.get("allOf", []))
        if "$ref" in schema:
            target: Any = self._root
            for step in schema["$ref"].split("/")[1:]:
                target = target[step.replace("~1", "/").replace("~0", "~")]
            parts.append(target)
        if options := schema.get("anyOf") or schema.get("oneOf"):
            parts.append(min(options, key=lambda option: "$ref" in option))  # a reference may be the recursive one
        return parts


def _nth(schema: Json, n: int) -> Json:
    """The schema, narrowed so that its example differs for each n."""
    if schema.get("enum"):
        return {"const": schema["enum"][n]}
    least = schema.get("minimum", schema.get("exclusiveMinimum", -1) + 1)
    return {**schema, "minimum": least + n * schema.get("multipleOf", 1), "minLength": len(MARK) + n}


def _combined(schemas: list[Json]) -> Json:
    out: Json = {}
    for schema in schemas:
        properties = {**out.get("properties", {}), **schema.get("properties", {})}
        required = [*out.get("required", []), *schema.get("required", [])]
        out |= schema | ({"properties": properties, "required": required} if properties else {})
    return out


def _implied_type(schema: Json) -> str | None:
    if "properties" in schema:
        return "object"
    return "array" if "items" in schema else None


def _scalar(kind: str | None, schema: Json) -> Any:
    if kind in ("integer", "number"):
        low: Any = schema.get("minimum", schema.get("exclusiveMinimum"))
        high = schema.get("maximum", schema.get("exclusiveMaximum"))
        step = schema.get("multipleOf", 1)
        if low is not None:
            value = (math.ceil(low / step) if "minimum" in schema else math.floor(low / step) + 1) * step
        else:
            value = step if high is None or high > step else (math.ceil(high / step) - 1) * step
        too_high = high is not None and (value > high or (value == high and "maximum" not in schema))
        return (low + high) / 2 if too_high else value
    if kind in ("boolean", "null"):
        return False if kind == "boolean" else None
    text = _FORMATS.get(schema.get("format", ""), MARK)
    return text.ljust(min(schema.get("minLength", 0), 10_000), ".")[: schema.get("maxLength")]
