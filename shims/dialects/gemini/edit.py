"""Where a Gemini request holds its conversation, for the steps that change it on a tap."""

from collections.abc import Mapping

from shims import fields
from shims.dialects.gemini.patch import generation_config
from shims.dialects.gemini.spelling import camel, section
from shims.model import Json
from shims.wire.editing import ResultEditor, replace_fields


def replace_results(doc: Json, texts: Mapping[int, str]) -> None:
    editor = ResultEditor(texts, lambda part: bool(section(camel(part), "functionResponse")), _with_text)
    doc["contents"] = [editor.within(content, "parts") for content in fields.objects(doc, "contents")]


def _with_text(part: Json, text: str) -> Json:
    part = camel(part)
    without_media = {key: value for key, value in section(part, "functionResponse").items() if key != "parts"}
    return {**part, "functionResponse": {**without_media, "response": {"output": text}}}


def replace_conversation(doc: Json, other: Json) -> None:
    other_spellings = ("system_instruction", "tool_config")
    replace_fields(doc, other, "systemInstruction", "contents", "tools", "toolConfig", *other_spellings)
    replace_fields(generation_config(doc), fields.obj(other, "generationConfig"), "stopSequences")
