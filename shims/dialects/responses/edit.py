"""Where a Responses request holds its conversation, for the steps that change it on a tap."""

from collections.abc import Mapping

from shims import fields
from shims.dialects.responses import tools
from shims.model import Json
from shims.wire.editing import ResultEditor, replace_fields


def replace_results(doc: Json, texts: Mapping[int, str]) -> None:
    doc["input"] = ResultEditor(texts, _is_result, _with_text).among(fields.objects(doc, "input"))


def _is_result(item: Json) -> bool:
    if item.get("type") == "tool_search_output":
        return not tools.runs_at_provider(item)
    return item.get("type") in ("function_call_output", "custom_tool_call_output")


def _with_text(item: Json, text: str) -> Json:
    """The result of a search for tools is those tools, which must stay."""
    return item if item["type"] == "tool_search_output" else {**item, "output": text}


def replace_conversation(doc: Json, other: Json) -> None:
    replace_fields(doc, other, "instructions", "input", "tools", "tool_choice", "parallel_tool_calls")
