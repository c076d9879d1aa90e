"""Make a variant's edits in a request. Each edit that is made leaves a note."""

from msgspec.structs import replace

from shims.dialect import Dialect
from shims.model import Json, Media, Part, Request, Text, ToolResult
from shims.notes import Notes
from shims.request.edits.editor import Editor, Finders
from shims.request.edits.edits import Edits
from shims.wire.texts import TextKind


def edited_json(doc: Json, dialect: Dialect, request: Request, edits: Edits, finders: Finders, notes: Notes) -> Json:
    """The client's own JSON with the edits. `request` is what it decodes to."""
    editor, doc = Editor(edits, request, finders, notes), dict(doc)
    if dropped := editor.dropped_tools():
        dialect.drop_tools(doc, dropped)
    dialect.change_texts(doc, editor.texts)
    if prompt := editor.missing_prompt():
        dialect.add_system(doc, prompt)
    return doc


def edited_request(request: Request, edits: Edits, finders: Finders, notes: Notes) -> Request:
    """Make the edits in a request that has no JSON, such as one whose conversation has been spelled out."""
    editor = Editor(edits, request, finders, notes)
    dropped = editor.dropped_tools()
    system = editor.texts("prompt", request.system) if request.system else []
    messages = []
    is_opening = not request.continues
    for message in request.messages:
        if message.role == "assistant":
            is_opening = False
            messages.append(message)
            continue
        kind: TextKind = "prompt" if message.role == "system" and is_opening else message.role
        if parts := [_with_result_edited(part, editor) for part in _edited_parts(message.parts, kind, editor)]:
            messages.append(replace(message, parts=parts))
    edited = replace(
        request,
        system=[text for text in (*system, editor.missing_prompt()) if text],
        messages=messages,
        tools=[tool for tool in request.tools if tool.name not in dropped],
        hosted_tools=[name for name in request.hosted_tools if name not in dropped],
    )
    if dropped and not (edited.tools or edited.hosted_tools):
        return replace(edited, tool_choice=None, parallel_calls=None)
    return edited


def _edited_parts(parts: list[Part], kind: TextKind, editor: Editor) -> list[Part]:
    old = [part.text for part in parts if isinstance(part, Text)]
    if not old or (new := editor.texts(kind, old)) == old:
        return parts
    texts = iter(new)
    changed = [replace(part, text=next(texts)) if isinstance(part, Text) else part for part in parts]
    return [part for part in changed if not isinstance(part, Text) or part.text]


def _with_result_edited(part: Part, editor: Editor) -> Part:
    if not isinstance(part, ToolResult):
        return part
    content = [each for each in _edited_parts([*part.content], "result", editor) if isinstance(each, Text | Media)]
    return part if content == part.content else replace(part, content=content)
