"""A request's tools and settings as the client wrote them.

The normalized request keeps what a translation can carry, and reshapes some of it. A report that shows a prompt, or
says what changed between two requests, needs all of it and in the client's own words.
"""

from collections.abc import Container

from msgspec import Struct

from shims import fields
from shims.model import Json


class DeclaredTool(Struct):
    name: str
    description: str
    schema: Json  # empty for a tool that has none of its own
    settings: Json  # whatever else was said of it: strictness, examples, a grammar, allowed domains
    hosted: bool = False  # run by the provider


class Declared(Struct):
    tools: list[DeclaredTool]
    settings: Json  # every field of the request but its model, conversation, prompt and tools


def without(doc: Json, keys: Container[str]) -> Json:
    return {key: value for key, value in doc.items() if key not in keys and value is not None}


def client_tool(name: str, spec: Json, schema_key: str) -> DeclaredTool:
    # A cache mark sits on whichever tool comes last, and says nothing of that tool.
    settings = without(spec, ("name", "description", schema_key, "cache_control"))
    if settings.get("type") == "function":
        del settings["type"]
    return DeclaredTool(name, fields.string(spec, "description"), fields.obj(spec, schema_key), settings)


def hosted_tool(name: str, spec: object) -> DeclaredTool:
    settings = without(spec, ("name", "cache_control")) if isinstance(spec, dict) else {}
    if settings.get("type") == name:
        del settings["type"]
    return DeclaredTool(name, "", {}, settings, hosted=True)
