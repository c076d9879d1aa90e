"""A fitted request, for a chat upstream."""

from shims import fields, media, schemas
from shims.chat.reasoning import GOOGLE, signed, with_signature, write_reasoning
from shims.fit import arguments_object, flagged_text
from shims.jsonio import dumps_text, parse_object
from shims.model import Json, Media, Message, Request, Text, Tool, ToolCall, ToolResult
from shims.notes import Notes
from shims.profile import Profile

_AUDIO_FORMATS = {"audio/wav": "wav", "audio/x-wav": "wav", "audio/mpeg": "mp3", "audio/mp3": "mp3"}
_MAX_STOPS = 4


def encode(request: Request, profile: Profile, notes: Notes) -> Json:
    system = list(request.system)
    response_format = _response_format(request, system, profile, notes)
    messages: list[Json] = [{"role": "system", "content": "\n\n".join(system)}] if system else []
    for turn in request.messages:
        messages += [_assistant(turn, profile, notes)] if turn.role == "assistant" else _user(turn, profile, notes)
    if len(request.stop) > _MAX_STOPS:
        notes.add("clamped", f"stop sequences to the first {_MAX_STOPS}")
    choice = request.tool_choice
    named = {"type": "function", "function": {"name": choice.names[0]}} if choice and choice.names else None
    return {
        "model": request.model,
        "messages": messages,
        **fields.present(
            tools=[_tool(tool) for tool in request.tools],
            tool_choice=named or (choice and choice.mode),
            parallel_tool_calls=request.parallel_calls,
            response_format=response_format,
            reasoning_effort=_effort(request, notes),
            stop=request.stop[:_MAX_STOPS],
            stream=request.stream or None,
            stream_options={"include_usage": True} if request.stream else None,
            **{profile.cap_field: request.max_tokens},
        ),
    }


def _tool(tool: Tool) -> Json:
    spec = fields.present(name=tool.name, description=tool.description, strict=tool.strict or None)
    return {"type": "function", "function": {**spec, "parameters": tool.schema}}


def _response_format(request: Request, system: list[str], profile: Profile, notes: Notes) -> Json | None:
    output = request.output
    if output is None:
        return None
    if output.schema and not profile.refused & {"json_schema", "response_format"}:
        spec = {"name": output.name, "schema": output.schema, "strict": output.strict}
        return {"type": "json_schema", "json_schema": spec}
    # JSON mode is refused unless the prompt itself asks for JSON.
    system.append(schemas.as_instruction(output))
    notes.add("added", "the demand for JSON, in words, to the system prompt")
    return {"type": "json_object"}


def _effort(request: Request, notes: Notes) -> str:
    thinking = request.thinking
    if thinking is None:
        return ""
    if not thinking.effort:
        if thinking.budget:
            notes.add("dropped", "the thinking budget, which chat has no field for")
        return ""
    if thinking.level != thinking.effort:
        notes.add("clamped", f"reasoning effort from {thinking.effort} to {thinking.level}")
    return thinking.level


def _assistant(turn: Message, profile: Profile, notes: Notes) -> Json:
    text = turn.text + "".join([media.as_text(part, notes).text for part in turn.parts if isinstance(part, Media)])
    out: Json = {"role": "assistant", "content": text or None}
    if calls := [_call(call, notes) for call in turn.calls]:
        out["tool_calls"] = signed(calls, notes) if profile.signed_calls else calls
    write_reasoning(turn, out, profile, notes)
    return out


def _call(call: ToolCall, notes: Notes) -> Json:
    # Servers parse earlier arguments to fill their chat template, and fail on any that are not an object.
    valid = parse_object(call.arguments) is not None
    arguments = call.arguments if valid else dumps_text(arguments_object(call, notes))
    out = {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": arguments}}
    return {**out, **with_signature(call.seal.data)} if call.seal and call.seal.kind == GOOGLE else out


def _user(turn: Message, profile: Profile, notes: Notes) -> list[Json]:
    """Tool messages hold only text, so their media follow the whole run of them in a user message."""
    out: list[Json] = []
    blocks: list[Json] = []
    for part in turn.parts:
        if isinstance(part, ToolResult):
            text = flagged_text(part)
            if attached := part.media:
                notes.add("repaired", "media in a tool result moved to a user message after it")
                text = f"{text}\n[The result's attachment follows in the next user message.]".lstrip("\n")
                blocks.append({"type": "text", "text": f"[Attached to the result of {part.name}, {part.call_id}]"})
                blocks += [_block(item, notes) for item in attached]
            out.append({"role": "tool", "tool_call_id": part.call_id, "content": text})
        elif isinstance(part, Text | Media):
            blocks.append(_block(part, notes))
    if blocks:
        if out and profile.assistant_after_tool:
            notes.add("added", "an assistant message between tool results and the user's")
            out.append({"role": "assistant", "content": "OK."})
        plain = all(block["type"] == "text" for block in blocks)
        out.append({"role": "user", "content": "\n\n".join(block["text"] for block in blocks) if plain else blocks})
    return out


def _block(part: Text | Media, notes: Notes) -> Json:
    if isinstance(part, Text):
        return {"type": "text", "text": part.text}
    if media.is_image(part) and not part.file_id:
        return {"type": "image_url", "image_url": {"url": media.to_url(part)}}
    if part.data and part.mime in _AUDIO_FORMATS:
        return {"type": "input_audio", "input_audio": {"data": part.data, "format": _AUDIO_FORMATS[part.mime]}}
    if part.data and part.mime == "application/pdf":
        return {"type": "file", "file": {"filename": part.name or "document.pdf", "file_data": media.to_url(part)}}
    return _block(media.as_text(part, notes), notes)
