"""Where a Messages request holds its conversation, for the steps and edits that change it there."""

from collections.abc import Callable, Container, Mapping
from typing import Any

from shims import fields
from shims.dialects.messages.decode import BILLING_LINE, ROLES, referred_tool
from shims.model import Json
from shims.wire.editing import ResultEditor, marked_like, replace_fields
from shims.wire.texts import ItemKind, TextChange, append_changed, history_with_texts, set_list, with_texts, without

_REFERENCES = ("tool_reference", "tool_addition", "tool_removal")


def replace_results(doc: Json, texts: Mapping[int, str]) -> None:
    editor = ResultEditor(texts, lambda block: block.get("type") == "tool_result", _with_text)
    doc["messages"] = [editor.within(message, "content") for message in fields.objects(doc, "messages")]


def _with_text(block: Json, text: str) -> Json:
    return {**block, "content": marked_like(fields.blocks(block, "content"), text)}


def replace_conversation(doc: Json, other: Json) -> None:
    replace_fields(doc, other, "system", "messages", "tools", "tool_choice", "stop_sequences")


def change_texts(doc: Json, change: TextChange) -> None:
    if doc.get("system"):
        doc["system"] = _changed_system(doc, change)
        if not doc["system"]:
            del doc["system"]
    messages = history_with_texts(fields.objects(doc, "messages"), _place, change)
    doc["messages"] = [
        _with_results(message, lambda result: with_texts(result, "content", "result", change)) for message in messages
    ]


def _changed_system(doc: Json, change: TextChange) -> Any:
    """The billing line is for Anthropic's API and not for the model, so it stays first whatever else changes."""
    blocks = fields.blocks(doc, "system")
    line, _, rest = fields.string(blocks[0], "text").partition("\n")
    if not line.startswith(BILLING_LINE):
        return with_texts(doc, "system", "prompt", change)["system"]
    billing, own = blocks[0], blocks[1:]
    if rest:
        billing, own = {"type": "text", "text": line}, [{**billing, "text": rest}, *own]
    changed = with_texts({"system": own}, "system", "prompt", change)["system"]
    return doc["system"] if changed == own else [billing, *changed]


def _place(message: Json) -> tuple[ItemKind, str]:
    return ROLES[message["role"]], "content"


def _with_results(message: Json, change: Callable[[Json], Json]) -> Json:
    blocks = fields.blocks(message, "content")
    changed = [change(block) if block.get("type") == "tool_result" else block for block in blocks]
    return message if changed == blocks else {**message, "content": changed}


def add_system(doc: Json, text: str) -> None:
    billing = [block for block in fields.blocks(doc, "system") if block.get("text")]
    doc["system"] = [*billing, {"type": "text", "text": text}]


def drop_tools(doc: Json, names: Container[str]) -> None:
    """A reference to a tool that is not offered is refused, so those go too. Earlier calls of it can stay."""

    def without_references(holder: Json) -> Json:
        blocks = fields.blocks(holder, "content")
        kept = without(blocks, lambda block: block.get("type") in _REFERENCES and referred_tool(block) in names)
        return holder if len(kept) == len(blocks) else {**holder, "content": kept}

    def result_without_references(result: Json) -> Json:
        changed = without_references(result)
        if changed is result or changed["content"]:
            return changed
        return {**result, "content": marked_like(fields.blocks(result, "content"), "No tools were found.")}

    tools = without(fields.objects(doc, "tools"), lambda tool: (tool.get("name") or tool.get("type")) in names)
    set_list(doc, "tools", tools, "tool_choice")
    history: list[Json] = []
    for message in fields.objects(doc, "messages"):
        changed = _with_results(without_references(message), result_without_references)
        append_changed(history, message, changed, "content")
    doc["messages"] = history
