"""Where a chat request holds its conversation, for the steps that change it on a tap."""

from collections.abc import Mapping

from shims import fields
from shims.model import Json
from shims.wire.editing import ResultEditor, marked_like, replace_fields


def replace_results(doc: Json, texts: Mapping[int, str]) -> None:
    editor = ResultEditor(texts, lambda message: message.get("role") in ("tool", "function"), _with_text)
    doc["messages"] = editor.among(fields.objects(doc, "messages"))


def _with_text(message: Json, text: str) -> Json:
    return {**message, "content": marked_like(fields.blocks(message, "content"), text)}


def replace_conversation(doc: Json, other: Json) -> None:
    about_tools = ("tools", "tool_choice", "parallel_tool_calls", "functions", "function_call")
    replace_fields(doc, other, "messages", "stop", *about_tools)
