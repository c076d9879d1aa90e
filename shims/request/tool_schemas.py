"""Change the schemas of the tools in a client's own JSON. Every dialect but Gemini's has them in one of two fields."""

from collections.abc import Callable
from typing import Any

from shims.model import Json

_SCHEMA_FIELDS = ("parameters", "input_schema")
_HOLDERS = ("function", "tools")  # chat wraps each tool, and Responses groups them in namespaces


def changed(tools: Any, change: Callable[[Json], Json]) -> Any:
    """A copy of a request's `tools`, or of one of them."""
    if isinstance(tools, list):
        return [changed(tool, change) for tool in tools]
    if not isinstance(tools, dict):
        return tools
    copy = dict(tools)
    for key, value in tools.items():
        if key in _SCHEMA_FIELDS and isinstance(value, dict):
            copy[key] = change(value)
        elif key in _HOLDERS:
            copy[key] = changed(value, change)
    return copy
