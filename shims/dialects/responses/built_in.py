"""OpenAI's own tools: an item such as `web_search_call`. The client runs some, and sends back `..._call_output`."""

import re
from collections.abc import Iterator

from shims import fields
from shims.dialects.responses import tools
from shims.model import Json
from shims.wire.built_in import BuiltInCall, BuiltInTools, arguments_in, readable

_RUN_BY_CLIENT = ("local_shell_call", "shell_call", "apply_patch_call", "computer_call")
_RESULT_FIELDS = ("output", "outputs", "results", "tools", "error")
_NOT_ARGUMENTS = (*_RESULT_FIELDS, "result", "name", "call_id", "execution", "sources")  # `result` is an image's bytes


def _calls(docs: list[Json]) -> Iterator[BuiltInCall]:
    """A stream has each item when it begins, when it is done, and in the last event."""
    items: dict[int, Json] = {}
    for doc in docs:
        items |= enumerate(fields.objects(fields.obj(doc, "response") or doc, "output"))
        if item := fields.obj(doc, "item"):
            index = fields.integer(doc, "output_index")
            items[len(items) if index is None else index] = item
    for item in items.values():
        kind = fields.string(item, "type")
        is_clients = kind in tools.CALL_TYPES and not tools.runs_at_provider(item)
        if kind.endswith(("_call", "_output", "_list_tools", "_approval_request")) and not is_clients:
            yield _call(item, kind)


def _call(item: Json, kind: str) -> BuiltInCall:
    action = fields.obj(item, "action") or fields.obj(item, "operation")
    found = [*(item.get(name) for name in _RESULT_FIELDS), action.get("sources")]
    return BuiltInCall(
        id=fields.string(item, "call_id") or fields.string(item, "id"),
        name=fields.string(item, "name") or kind.removesuffix("_output").removesuffix("_call"),
        arguments=fields.json_text(item, "arguments") or arguments_in(action or item, _NOT_ARGUMENTS),
        result=readable(list(filter(None, found))) or None,
        is_error=item.get("status") == "failed" or bool(item.get("error")),
        run_by_client=kind in _RUN_BY_CLIENT,
    )


def _results(request: Json) -> dict[str, str]:
    found = {}
    for item in fields.blocks(request, "input"):
        kind = fields.string(item, "type")
        if kind.endswith("_call_output"):  # Codex answers a local shell's call with a function's output
            output = "[a screenshot]" if kind == "computer_call_output" else readable(item.get("output") or "")
            found[fields.string(item, "call_id") or fields.string(item, "id")] = output
    return found


_MARK = rb'_(?:(?<!function_)(?<!custom_tool_)call|list_tools|approval_request)"'
BUILT_IN = BuiltInTools(re.compile(_MARK), _calls, _results)
