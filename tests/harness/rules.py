"""Rules that several vendors share. Each raises `Refusal`."""

import base64
import json
import re

from .seen import Refusal

OPENAI_NAME = r"[a-zA-Z0-9_-]{1,64}"
TYPES = {"object", "array", "string", "number", "integer", "boolean", "null"}


def require(condition, message, status=400):
    if not condition:
        raise Refusal(message, status)


def only(value, fields, where):
    require(isinstance(value, dict), f"{where}: expected an object")
    unknown = sorted(set(value) - set(fields.split()))
    require(not unknown, f"Unknown parameter: '{where}.{''.join(unknown[:1])}'.")


def matches(pattern, value, where):
    require(isinstance(value, str) and re.fullmatch(pattern, value), f"{where}: {value!r} does not match '{pattern}'")


def subschemas(schema):
    """Every schema position, so that a property named `type` is not taken for the keyword."""
    if not isinstance(schema, dict):
        return
    yield schema
    for key in ("properties", "$defs", "definitions"):
        for child in (schema.get(key) or {}).values():
            yield from subschemas(child)
    for key in ("items", "additionalProperties", "anyOf", "oneOf", "allOf", "prefixItems"):
        children = schema.get(key)
        for child in children if isinstance(children, list) else [children]:
            yield from subschemas(child)


def object_schema(schema, where, closed=False, all_required=False):
    require(isinstance(schema, dict), f"{where}: the schema is missing")
    require(schema.get("type") == "object", f"{where}: the schema must have type 'object', not {schema.get('type')!r}")
    for node in subschemas(schema):
        types = node.get("type", [])
        types = types if isinstance(types, list) else [types]
        require(set(types) <= TYPES, f"{where}: {types} is not a valid JSON Schema type")
        if closed and "object" in types:
            require(node.get("additionalProperties") is False, f"{where}: 'additionalProperties' must be false")
        if all_required:
            missing = set(node.get("properties", {})) - set(node.get("required", []))
            require(not missing, f"{where}: 'required' must include every property; missing {sorted(missing)}")


def openai_schema(holder, key, where):
    matches(OPENAI_NAME, holder.get("name"), f"{where}.name")
    strict = holder.get("strict") is True
    object_schema(holder.get(key), f"{where} {holder['name']}", closed=strict, all_required=strict)
    return holder[key]


def add_tool(seen, name, schema):
    require(name not in seen.tools, f"Tool names must be unique: {name}")
    seen.tools[name] = schema


def add_call(seen, call):
    require(call.id is None or all(call.id != known.id for known in seen.calls), f"Duplicate tool call id {call.id}")
    seen.calls.append(call)
    return call


def parse_arguments(text):
    require(isinstance(text, str), "arguments: expected a string")
    try:
        return json.loads(text)
    except ValueError:
        return text


def add_media(seen, media_type, data):
    require(media_type, "The media type is missing")
    try:
        seen.images.append((media_type, base64.b64decode(data, altchars=b"-_", validate=True)))
    except ValueError:
        raise Refusal("Invalid base64 data") from None


def add_media_url(seen, url):
    if inline := re.fullmatch(r"data:([^;,]+);base64,(.*)", url, re.DOTALL):
        add_media(seen, *inline.groups())
    else:
        require(url.startswith(("http://", "https://")), f"Invalid URL {url[:40]!r}")
        seen.images.append((None, url))


def sampling(body):
    return {name: body[name] for name in ("temperature", "top_p", "top_k", "seed") if name in body}
