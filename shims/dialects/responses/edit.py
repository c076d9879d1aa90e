"""Where a Responses request holds its conversation, for the steps and edits that change it there."""

from collections.abc import Container, Mapping
from functools import partial

from shims import fields
from shims.dialects.responses import tools
from shims.dialects.responses.decode import ROLES
from shims.model import Json
from shims.wire.editing import ResultEditor, replace_fields
from shims.wire.texts import ItemKind, TextChange, TextKind, history_with_texts, set_list, with_texts

_ABOUT_ITEM = "internal_chat_message_metadata_passthrough"
_BLOCK_LABELS = ("content_item_kinds", "content_item_metadata")
_OUTPUTS = ("function_call_output", "custom_tool_call_output")


def replace_results(doc: Json, texts: Mapping[int, str]) -> None:
    doc["input"] = ResultEditor(texts, _is_result, _with_text).among(fields.objects(doc, "input"))


def _is_result(item: Json) -> bool:
    if item.get("type") == "tool_search_output":
        return not tools.runs_at_provider(item)
    return item.get("type") in _OUTPUTS


def _with_text(item: Json, text: str) -> Json:
    """The result of a search for tools is those tools, which must stay."""
    return item if item["type"] == "tool_search_output" else {**item, "output": text}


def replace_conversation(doc: Json, other: Json) -> None:
    replace_fields(doc, other, "instructions", "input", "tools", "tool_choice", "parallel_tool_calls")


def change_texts(doc: Json, change: TextChange) -> None:
    if doc.get("instructions"):
        doc.update(with_texts(doc, "instructions", "prompt", change))
    if isinstance(doc.get("input"), str):
        doc.update(with_texts(doc, "input", "user", change))
    elif items := fields.objects(doc, "input"):
        is_opening = not doc.get("previous_response_id")
        changed = history_with_texts(items, _place, partial(_without_adding, change), is_opening=is_opening)
        doc["input"] = list(map(_with_true_labels, changed))


def _without_adding(change: TextChange, kind: TextKind, texts: list[str]) -> list[str]:
    """Codex labels each block of a message, in lists beside them. So further text joins the last block."""
    changed = change(kind, texts)
    last = max((position for position, text in enumerate(changed[: len(texts)]) if text), default=0)
    joined = "\n\n".join(filter(None, changed[last:]))
    return [*changed[:last], joined, *[""] * (len(texts) - last - 1)]


def _with_true_labels(item: Json) -> Json:
    """Drop Codex's lists of labels for a message's blocks once a block is gone, since they would be out of step."""
    about, blocks = item.get(_ABOUT_ITEM), item.get("content")
    if not (isinstance(about, dict) and isinstance(blocks, list)):
        return item
    stale = [key for key in _BLOCK_LABELS if isinstance(about.get(key), list) and len(about[key]) > len(blocks)]
    return {**item, _ABOUT_ITEM: {key: about[key] for key in about if key not in stale}} if stale else item


def _place(item: Json) -> tuple[ItemKind, str]:
    kind = item.get("type") or "message"
    if kind == "message":
        return ROLES.get(fields.string(item, "role"), "other"), "content"
    if kind in _OUTPUTS:
        return "result", "output"
    if kind == "reasoning" or (kind in tools.CALL_TYPES and not tools.runs_at_provider(item)):
        return "assistant", ""
    return "other", ""


def add_system(doc: Json, text: str) -> None:
    """Add the text as a system message, which a request that continues this one inherits."""
    asked = doc.get("input")
    items = [{"role": "user", "content": asked}] if isinstance(asked, str) else fields.objects(doc, "input")
    doc["input"] = [{"role": "system", "content": text}, *items]


def drop_tools(doc: Json, names: Container[str]) -> None:
    """Tools are also offered in the history: by Codex at its start, and as the result of a search for them."""
    offered = _without_tools(fields.objects(doc, "tools"), names)
    items = []
    if isinstance(doc.get("input"), list):
        items = [_item_without_tools(item, names) for item in doc["input"]]
        doc["input"] = [item for item in items if item.get("type") != "additional_tools" or item.get("tools")]
    set_list(doc, "tools", offered)
    if not (offered or any(item.get("tools") for item in items)):
        replace_fields(doc, {}, "tool_choice", "parallel_tool_calls")


def _item_without_tools(item: Json, names: Container[str]) -> Json:
    if item.get("type") not in ("additional_tools", "tool_search_output"):
        return item
    return {**item, "tools": _without_tools(fields.objects(item, "tools"), names)}


def _without_tools(specs: list[Json], names: Container[str], namespace: str = "") -> list[Json]:
    kept = []
    for spec in specs:
        if spec.get("type") == "namespace":
            if members := _without_tools(fields.objects(spec, "tools"), names, spec["name"]):
                kept.append({**spec, "tools": members})
            continue
        [tool] = tools.read_tools([spec], namespace)
        if (tool if isinstance(tool, str) else tool.name) not in names:
            kept.append(spec)
    return kept
