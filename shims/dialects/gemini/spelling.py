"""Gemini's JSON comes from protobuf, which gives it two spellings of every field and a schema language of its own."""

import re
from functools import lru_cache

from shims import fields
from shims.fitting import schemas
from shims.model import Json

SIGNATURE = "thought_signature"  # the kind of Gemini's seals
PLACEHOLDER_SIGNATURE = "skip_thought_signature_validator"  # Google's word for "another model wrote this"

# Protobuf's JSON may give an enum as its number, as Google's older clients do.
_NUMBERED_TYPES = {1: "STRING", 2: "NUMBER", 3: "INTEGER", 4: "BOOLEAN", 5: "ARRAY", 6: "OBJECT", 7: "NULL"}
_INT64_KEYWORDS = ("minItems", "maxItems", "minLength", "maxLength", "minProperties", "maxProperties")


@lru_cache(maxsize=256)
def _camel_key(key: str) -> str:
    return re.sub(r"_([a-z])", lambda match: match[1].upper(), key)


def camel(doc: Json) -> Json:
    """One level only: what lies below may be user data, such as a call's `args`."""
    for key in doc:
        if "_" in key:
            return {_camel_key(key) if len(key) < 64 else key: value for key, value in doc.items()}
    return doc


def spelt(doc: Json, key: str) -> str:
    """The key as this object spells it."""
    return next((own for own in doc if len(own) < 64 and _camel_key(own) == key), key)


def section(doc: Json, key: str) -> Json:
    return camel(fields.obj(doc, key))


def sections(doc: Json, key: str) -> list[Json]:
    return [camel(item) for item in fields.objects(doc, key)]


def json_schema(doc: Json, json_key: str, openapi_key: str) -> Json:
    """The schema in either of its two fields, as JSON Schema."""
    if schema := fields.obj(doc, json_key):
        return schemas.rewrite(schema, _standard_types)  # Gemini CLI writes upper-case types here too
    return schemas.rewrite(fields.obj(doc, openapi_key), _from_openapi)


def _standard_types(node: Json) -> Json:
    kind = node.get("type")
    if type(kind) is int:
        kind = _NUMBERED_TYPES.get(kind, "TYPE_UNSPECIFIED")
    if type(kind) is str:
        node["type"] = kind.lower()
        if kind == "TYPE_UNSPECIFIED":
            del node["type"]
    elif type(kind) is list:
        node["type"] = [item.lower() if type(item) is str else item for item in kind]
    if "nullable" in node and node.pop("nullable") is True:
        if type(node.get("type")) is str and node["type"] != "null":
            node["type"] = [node["type"], "null"]
        elif type(node.get("type")) is list and "null" not in node["type"]:
            node["type"] = [*node["type"], "null"]
        elif type(node.get("anyOf")) is list:
            node["anyOf"] = [*node["anyOf"], {"type": "null"}]
        elif inner := {key: node.pop(key) for key in ("$ref", "oneOf", "allOf") if key in node}:
            node["anyOf"] = [inner, {"type": "null"}]
        if type(node.get("enum")) is list and None not in node["enum"]:
            node["enum"] = [*node["enum"], None]
    return node


def _from_openapi(node: Json) -> Json:
    node = dict(camel(node))
    node.pop("propertyOrdering", None)
    for key in _INT64_KEYWORDS:  # protobuf writes 64-bit numbers as strings
        if type(value := node.get(key)) is str and re.fullmatch(r"[0-9]{1,18}", value):
            node[key] = int(value)
    if "defs" in node:
        node["$defs"] = node.pop("defs")
    if type(node.get("ref")) is str:
        node["$ref"] = node.pop("ref").replace("#/defs/", "#/$defs/")
    return _standard_types(node)
