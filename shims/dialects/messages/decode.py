"""A Messages client's request, into the normalized model."""

from base64 import b64encode

from shims import fields
from shims.dialect import Route
from shims.fitting import media
from shims.fitting.schemas import for_arguments
from shims.jsonio import Malformed
from shims.model import (
    Json,
    Media,
    Output,
    Part,
    Reasoning,
    ReasoningState,
    Request,
    Role,
    Text,
    Thinking,
    Tool,
    ToolCall,
    ToolChoice,
    ToolResult,
)
from shims.notes import Notes
from shims.wire.transcript import Transcript

KNOBS = {name: name for name in ("temperature", "top_p", "top_k")}
SIGNATURE, REDACTED = "signature", "redacted"  # the kinds of Anthropic's seals

_KNOWN = {
    *KNOBS,
    *("model", "system", "messages", "tools", "tool_choice", "max_tokens", "stop_sequences", "stream"),
    *("thinking", "output_config", "output_format"),
}
ROLES: dict[str, Role] = {"user": "user", "assistant": "assistant", "system": "system"}
BILLING_LINE = "x-anthropic-billing-header:"


def decode(doc: Json, route: Route, notes: Notes) -> Request:
    if doc.get("messages") is None:
        raise Malformed("the request needs 'messages'")
    config = fields.obj(doc, "output_config")
    choice = fields.obj(doc, "tool_choice")
    notes.drop_unknown(doc, _KNOWN)
    notes.drop_unknown(config, ("effort", "format"), "output_config.")
    output = fields.obj(config, "format") or fields.obj(doc, "output_format")
    request = Request(
        model=fields.string(doc, "model"),
        system=_system(doc, notes),
        tool_choice=_tool_choice(choice),
        parallel_calls=False if choice.get("disable_parallel_tool_use") else None,
        output=Output(fields.obj(output, "schema") or None) if output else None,
        thinking=_thinking(fields.obj(doc, "thinking"), fields.string(config, "effort")),
        sampling=fields.sampling(doc, KNOBS),
        max_tokens=fields.integer(doc, "max_tokens"),
        stop=fields.strings(doc, "stop_sequences"),
        stream=bool(fields.flag(doc, "stream")),
    )
    for tool in fields.objects(doc, "tools"):
        _add_tool(request, tool)
    MessagesTranscript(request, notes).add(fields.objects(doc, "messages"))
    return request


class MessagesTranscript(Transcript):
    def _add_item(self, item: Json) -> None:
        role = fields.string(item, "role")
        if role not in ROLES:
            raise Malformed(f"a message has the unknown role '{role}'")
        self.notes.drop_unknown(item, ("role", "content"), "messages[].")
        parts = [part for block in fields.blocks(item, "content") for part in _parts(block, self.notes)]
        self.request.add(ROLES[role], parts)


def _system(doc: Json, notes: Notes) -> list[str]:
    texts = []
    for block in fields.blocks(doc, "system"):
        text = fields.string(block, "text")
        if text.startswith(BILLING_LINE):  # it changes between calls, and would defeat every prefix cache
            notes.add("dropped", "the billing line of the system prompt, which is meant for Anthropic alone")
            text = text.partition("\n")[2]
        if text:
            texts.append(text)
    return texts


def _add_tool(request: Request, tool: Json) -> None:
    kind = fields.string(tool, "type")
    if kind not in ("", "custom") and "input_schema" not in tool:  # only Anthropic's models know its schema
        request.hosted_tools.append(fields.string(tool, "name") or kind)
        return
    name = fields.required(tool, "name", "a tool")
    schema = for_arguments(fields.obj(tool, "input_schema"))
    about = fields.string(tool, "description")
    request.tools.append(Tool(name, about, schema, bool(tool.get("strict")), bool(tool.get("defer_loading"))))


def _tool_choice(choice: Json) -> ToolChoice | None:
    match fields.string(choice, "type"):
        case "tool":
            return ToolChoice("required", (fields.required(choice, "name", "a tool choice"),))
        case "any":
            return ToolChoice("required")
        case "none":
            return ToolChoice("none")
    return ToolChoice("auto") if choice else None


def _thinking(thinking: Json, effort: str) -> Thinking | None:
    if thinking.get("type") in ("disabled", "between_tools"):
        return Thinking("none")
    if not thinking:
        return Thinking(effort) if effort else None
    return Thinking(effort, fields.integer(thinking, "budget_tokens"), shown=True)


def reasoning_of(block: Json) -> Reasoning:
    if block.get("type") == "redacted_thinking":
        return Reasoning("", REDACTED, ReasoningState(REDACTED, fields.string(block, "data")))
    signature = fields.string(block, "signature")
    return Reasoning(fields.string(block, "thinking"), seal=ReasoningState(SIGNATURE, signature) if signature else None)


def _parts(block: Json, notes: Notes) -> list[Part]:
    match fields.string(block, "type"):
        case "thinking" | "redacted_thinking":
            return [reasoning_of(block)]
        case "tool_use":
            name = fields.required(block, "name", "a tool_use block")
            return [ToolCall(fields.string(block, "id"), name, fields.json_text(block, "input") or "{}")]
        case "tool_result":
            content = [part for inner in fields.blocks(block, "content") for part in _content(inner, notes)]
            return [ToolResult(fields.string(block, "tool_use_id"), content, bool(block.get("is_error")))]
    return [*_content(block, notes)]


def _content(block: Json, notes: Notes) -> list[Text | Media]:
    if "cache_control" in block:
        notes.add("dropped", "the client's cache_control marks")
    match kind := fields.string(block, "type"):
        case "text":
            return [Text(fields.string(block, "text"))]
        case "image" | "document":
            return _source(block, "image/jpeg" if kind == "image" else "application/pdf", notes)
        case "tool_reference" | "tool_addition":
            notes.add("repaired", "tool references sent as text")
            return [Text(f"The tool {referred_tool(block)} is now available.")]
        case "search_result":
            head = Text(f"{fields.string(block, 'title')} ({fields.string(block, 'source')})")
            return [head, *(part for inner in fields.blocks(block, "content") for part in _content(inner, notes))]
    notes.add("dropped", f"content of type '{kind}'")
    return []


def referred_tool(block: Json) -> str:
    return fields.string(block, "tool_name") or fields.string(fields.obj(block, "tool"), "name")


def _source(block: Json, default_mime: str, notes: Notes) -> list[Text | Media]:
    source = fields.obj(block, "source")
    name = fields.string(block, "title")
    mime = fields.string(source, "media_type") or default_mime
    match fields.string(source, "type"):
        case "url":
            return [media.from_url(fields.required(source, "url", "a source"), mime, name)]
        case "file":
            return [Media(mime, file_id=fields.required(source, "file_id", "a source"), name=name)]
        case "text":
            data = b64encode(fields.string(source, "data").encode(errors="replace")).decode()
            return [Media("text/plain", data, name=name)]
        case "content":
            return [part for inner in fields.blocks(source, "content") for part in _content(inner, notes)]
    return [Media(mime, fields.required(source, "data", "a source"), name=name)]
