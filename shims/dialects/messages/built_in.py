"""Anthropic's own tools: a block such as `server_tool_use` or `mcp_tool_use`, and another with its result."""

import re
from collections.abc import Iterator

from shims import fields
from shims.jsonio import dumps_text
from shims.model import Json
from shims.wire.built_in import BuiltInCall, BuiltInTools, readable


def _calls(docs: list[Json]) -> Iterator[BuiltInCall]:
    for block, fragments in _blocks(docs):
        kind = fields.string(block, "type")
        if kind.endswith("_tool_use"):
            arguments = "".join(fragments) or dumps_text(block.get("input") or {})
            yield BuiltInCall(fields.string(block, "id"), fields.string(block, "name"), arguments)
        elif kind.endswith("_tool_result"):
            content = block.get("content") or ""
            failed = bool(block.get("is_error")) or (isinstance(content, dict) and "error_code" in content)
            name = kind.removesuffix("_tool_result")
            yield BuiltInCall(fields.string(block, "tool_use_id"), name, result=readable(content), is_error=failed)


def _blocks(docs: list[Json]) -> list[tuple[Json, list[str]]]:
    """A reply's content blocks, each with the fragments of its input, if that was streamed."""
    blocks: list[tuple[Json, list[str]]] = []
    for doc in docs:
        whole = fields.blocks(fields.obj(doc, "message") or doc, "content")
        blocks += [(block, []) for block in whole + fields.objects(doc, "content_block")]
        if blocks:
            blocks[-1][1].append(fields.string(fields.obj(doc, "delta"), "partial_json"))
    return blocks


BUILT_IN = BuiltInTools(re.compile(rb'_tool_(?:use|result)"'), _calls)
