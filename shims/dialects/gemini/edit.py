"""Where a Gemini request holds its conversation, for the steps and edits that change it there."""

from collections.abc import Container, Mapping

from shims import fields
from shims.dialects.gemini.decode import result_of, role_of
from shims.dialects.gemini.patch import generation_config
from shims.dialects.gemini.spelling import camel, section, sections, spelt
from shims.model import Json
from shims.wire.editing import ResultEditor, replace_fields
from shims.wire.texts import ItemKind, TextChange, history_with_texts, set_list, with_texts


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


def change_texts(doc: Json, change: TextChange) -> None:
    key = spelt(doc, "systemInstruction")
    if isinstance(doc.get(key), str):
        doc.update(with_texts(doc, key, "prompt", change))
    elif contents := fields.objects(doc, key):
        changed = [with_texts(content, "parts", "prompt", change) for content in contents]
        if changed != contents:
            doc[key] = {**changed[0], "parts": [part for each in changed for part in fields.objects(each, "parts")]}
        if not any(content.get("parts") for content in changed):
            del doc[key]
    history = history_with_texts(fields.objects(doc, "contents"), _place, change)
    doc["contents"] = [_with_changed_results(content, change) for content in history]


def _place(content: Json) -> tuple[ItemKind, str]:
    return role_of(content, sections(content, "parts")), "parts"


def _with_changed_results(content: Json, change: TextChange) -> Json:
    parts = fields.objects(content, "parts")
    changed = [_with_changed_result(part, change) for part in parts]
    return content if changed == parts else {**content, "parts": changed}


def _with_changed_result(part: Json, change: TextChange) -> Json:
    key = spelt(part, "functionResponse")
    if not (spec := fields.obj(part, key)):
        return part
    result = result_of(camel(spec))
    [text] = change("result", [result.text])
    if text == result.text:
        return part
    return {**part, key: {**spec, "response": {"error" if result.is_error else "output": text}}}


def add_system(doc: Json, text: str) -> None:
    key = spelt(doc, "systemInstruction")
    contents = [] if isinstance(doc.get(key), str) else fields.objects(doc, key)
    media = [part for content in contents for part in fields.objects(content, "parts") if "text" not in part]
    doc[key] = {"parts": [*media, {"text": text}]}


def drop_tools(doc: Json, names: Container[str]) -> None:
    groups = [kept for group in sections(doc, "tools") if (kept := _without_tools(group, names))]
    set_list(doc, "tools", groups)
    key = spelt(doc, "toolConfig")
    if key in doc and not any("functionDeclarations" in group for group in groups):
        doc[key] = {name: value for name, value in section(doc, key).items() if name != "functionCallingConfig"}
        if not doc[key]:
            del doc[key]


def _without_tools(group: Json, names: Container[str]) -> Json:
    """A hosted tool is a key of its own."""
    kept = {key: value for key, value in group.items() if key not in names}
    declared = [spec for spec in fields.objects(group, "functionDeclarations") if spec["name"] not in names]
    set_list(kept, "functionDeclarations", declared)
    return kept
