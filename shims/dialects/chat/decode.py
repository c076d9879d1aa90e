"""A chat client's request, into the normalized model."""

from shims import fields
from shims.dialect import Route
from shims.dialects import openai
from shims.dialects.chat.reasoning import reasoning_in, signature_in, thinking_text
from shims.fitting import media
from shims.fitting.schemas import for_arguments
from shims.jsonio import Malformed, dumps_text
from shims.model import (
    Json,
    Media,
    Part,
    Reasoning,
    Request,
    Text,
    Thinking,
    Tool,
    ToolCall,
    ToolChoice,
    ToolResult,
)
from shims.notes import Notes
from shims.wire.transcript import Transcript

_KNOBS = {
    name: name
    for name in ("temperature", "top_p", "seed", "frequency_penalty", "presence_penalty", "top_k", "min_p", "typical_p")
}
_KNOWN = {
    *_KNOBS,
    *("model", "messages", "tools", "functions", "tool_choice", "parallel_tool_calls", "response_format", "stop"),
    *("max_tokens", "max_completion_tokens", "stream", "stream_options", "reasoning_effort", "web_search_options", "n"),
    "prompt_cache_key",
}
_LINKS = ("http://", "https://")
_WAV_IN_BASE64 = "UklGR"


def decode(doc: Json, route: Route, notes: Notes) -> Request:
    if doc.get("messages") is None:
        raise Malformed("the request needs 'messages'")
    notes.drop_unknown(doc, _KNOWN)
    if (fields.integer(doc, "n") or 1) > 1:
        notes.add("clamped", "n to 1")
    output = fields.obj(doc, "response_format")
    effort = fields.string(doc, "reasoning_effort")
    request = Request(
        model=fields.string(doc, "model"),
        tool_choice=_tool_choice(doc),
        parallel_calls=fields.flag(doc, "parallel_tool_calls"),
        output=openai.read_output(fields.string(output, "type"), fields.obj(output, "json_schema")),
        thinking=Thinking(effort, shown=True) if effort else None,
        sampling=fields.sampling(doc, _KNOBS),
        max_tokens=fields.integer(doc, "max_completion_tokens") or fields.integer(doc, "max_tokens"),
        stop=fields.strings(doc, "stop"),
        stream=bool(fields.flag(doc, "stream")),
        stream_usage=bool(fields.flag(fields.obj(doc, "stream_options"), "include_usage")),
        cache_key=fields.string(doc, "prompt_cache_key"),
    )
    if doc.get("web_search_options") is not None:
        request.hosted_tools.append("web_search")
    for tool in [*fields.objects(doc, "tools"), *({"function": spec} for spec in fields.objects(doc, "functions"))]:
        _add_tool(request, tool)
    ChatTranscript(request, notes).add(fields.objects(doc, "messages"))
    return request


class ChatTranscript(Transcript):
    def _add_item(self, item: Json) -> None:
        _add_message(self.request, item, self.notes)


def _add_tool(request: Request, tool: Json) -> None:
    kind = fields.string(tool, "type") or "function"
    if kind not in ("function", "custom"):
        request.hosted_tools.append(kind)
        return
    spec = fields.obj(tool, kind)
    name = fields.required(spec, "name", "a tool")
    about = fields.string(spec, "description")
    if kind == "custom":
        request.tools.append(Tool(name, about, openai.custom_tool_schema(spec), kind="custom"))
    else:
        schema = for_arguments(fields.obj(spec, "parameters"))
        request.tools.append(Tool(name, about, schema, bool(fields.flag(spec, "strict"))))


def _tool_choice(doc: Json) -> ToolChoice | None:
    if isinstance(doc.get("tool_choice"), str):
        return openai.read_choice(doc["tool_choice"])
    choice = fields.obj(doc, "tool_choice")
    if allowed := fields.obj(choice, "allowed_tools"):
        return openai.read_choice(fields.string(allowed, "mode"), tuple(map(_named, fields.objects(allowed, "tools"))))
    return ToolChoice("required", (_named(choice),)) if choice else None


def _named(choice: Json) -> str:
    return fields.required(fields.obj(choice, "function") or fields.obj(choice, "custom"), "name", "a tool choice")


def _add_message(request: Request, message: Json, notes: Notes) -> None:
    role = fields.string(message, "role")
    parts = [part for block in fields.blocks(message, "content") if (part := _part(block, notes))]
    if role in ("tool", "function"):
        name = fields.string(message, "name")
        content = [part for part in parts if isinstance(part, Text | Media)]
        request.add("user", [ToolResult(fields.string(message, "tool_call_id") or name, content, name=name)])
        return
    if message.get("name"):
        notes.add("dropped", "the name of a message's author")
    if role == "assistant":
        calls = [_call(call) for call in fields.objects(message, "tool_calls")]
        if (legacy := fields.obj(message, "function_call")).get("name"):
            calls.append(_call({"id": legacy["name"], "function": legacy}))
        if refusal := fields.string(message, "refusal"):
            parts.append(Text(refusal))
        request.add("assistant", [*reasoning_in(message), *parts, *calls])
    elif role in ("system", "developer", "user"):
        request.add("user" if role == "user" else "system", parts)
    else:
        raise Malformed(f"a message has the unknown role '{role}'")


def _call(call: Json) -> ToolCall:
    if call.get("type") == "custom":
        spec = fields.obj(call, "custom")
        arguments = dumps_text({"input": fields.string(spec, "input")})
    else:
        spec = fields.obj(call, "function")
        arguments = fields.json_text(spec, "arguments")
    name = fields.required(spec, "name", "a tool call")
    return ToolCall(fields.string(call, "id"), name, arguments, seal=signature_in(call))


def _part(block: Json, notes: Notes) -> Part | None:
    if "cache_control" in block:
        notes.add("dropped", "the client's cache_control marks")
    match kind := fields.string(block, "type"):
        case "text" | "refusal":
            return Text(fields.string(block, kind))
        case "thinking":
            return Reasoning(thinking_text(block), "content")
        case "image_url":
            return _image(block, notes)
        case "input_audio":
            return _audio(block)
        case "file":
            return _file(fields.obj(block, kind))
    notes.add("dropped", f"content of type '{kind}'")
    return None


def _image(block: Json, notes: Notes) -> Media:
    if isinstance(block.get("image_url"), str):
        return media.from_url(block["image_url"], "image/jpeg")
    image = fields.obj(block, "image_url")
    openai.note_detail(image, notes)
    return media.from_url(fields.required(image, "url", "an image"), "image/jpeg")


def _audio(block: Json) -> Media:
    bare = block.get("input_audio")
    if not isinstance(bare, str):
        audio = fields.obj(block, "input_audio")
        return Media(media.guess_mime(fields.string(audio, "format"), "audio/wav"), fields.string(audio, "data"))
    # Mistral's form is a link or the data itself, with no word of its format.
    if bare.startswith(("data:", *_LINKS)):
        return media.from_url(bare, "audio/mpeg")
    return Media("audio/wav" if bare.startswith(_WAV_IN_BASE64) else "audio/mpeg", bare)


def _file(file: Json) -> Media:
    name = fields.string(file, "filename")
    if file_id := fields.string(file, "file_id"):
        return Media(media.guess_mime(name, "application/pdf"), file_id=file_id, name=name)
    data = fields.required(file, "file_data", "a file")
    if data.startswith(_LINKS):
        return media.from_url(data, "application/pdf", name)
    return media.from_file_data(data, name)
