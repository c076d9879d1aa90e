"""Where a chat request holds its conversation, for the steps and edits that change it there."""

from collections.abc import Container, Mapping

from shims import fields
from shims.model import Json
from shims.wire.editing import ResultEditor, marked_like, replace_fields
from shims.wire.texts import ItemKind, TextChange, history_with_texts, set_list, without

_KINDS: dict[str, ItemKind] = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "assistant": "assistant",
    "tool": "result",
    "function": "result",
}


def replace_results(doc: Json, texts: Mapping[int, str]) -> None:
    editor = ResultEditor(texts, lambda message: message.get("role") in ("tool", "function"), _with_text)
    doc["messages"] = editor.among(fields.objects(doc, "messages"))


def _with_text(message: Json, text: str) -> Json:
    return {**message, "content": marked_like(fields.blocks(message, "content"), text)}


def replace_conversation(doc: Json, other: Json) -> None:
    about_tools = ("tools", "tool_choice", "parallel_tool_calls", "functions", "function_call")
    replace_fields(doc, other, "messages", "stop", *about_tools)


def change_texts(doc: Json, change: TextChange) -> None:
    doc["messages"] = history_with_texts(fields.objects(doc, "messages"), _place, change)


def _place(message: Json) -> tuple[ItemKind, str]:
    return _KINDS.get(fields.string(message, "role"), "other"), "content"


def add_system(doc: Json, text: str) -> None:
    doc["messages"] = [{"role": "system", "content": text}, *fields.objects(doc, "messages")]


def drop_tools(doc: Json, names: Container[str]) -> None:
    tools = without(fields.objects(doc, "tools"), lambda tool: _name_of(tool) in names)
    set_list(doc, "tools", tools, "tool_choice", "parallel_tool_calls")
    functions = without(fields.objects(doc, "functions"), lambda function: function["name"] in names)
    set_list(doc, "functions", functions, "function_call")
    if "web_search" in names:
        doc.pop("web_search_options", None)


def _name_of(tool: Json) -> str:
    kind = fields.string(tool, "type") or "function"
    return fields.string(fields.obj(tool, kind), "name") if kind in ("function", "custom") else kind
