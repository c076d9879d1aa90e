"""Where a Messages request holds its conversation, for the steps that change it on a tap."""

from collections.abc import Mapping

from shims import fields
from shims.model import Json
from shims.wire.editing import ResultEditor, marked_like, replace_fields


def replace_results(doc: Json, texts: Mapping[int, str]) -> None:
    editor = ResultEditor(texts, lambda block: block.get("type") == "tool_result", _with_text)
    doc["messages"] = [editor.within(message, "content") for message in fields.objects(doc, "messages")]


def _with_text(block: Json, text: str) -> Json:
    return {**block, "content": marked_like(fields.blocks(block, "content"), text)}


def replace_conversation(doc: Json, other: Json) -> None:
    replace_fields(doc, other, "system", "messages", "tools", "tool_choice", "stop_sequences")
