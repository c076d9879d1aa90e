"""A fitted request, for a chat upstream."""

from shims import fields
from shims.dialects.chat.caching import with_cache_marks
from shims.dialects.chat.reasoning import GOOGLE, required_effort, signed, with_signature, write_reasoning
from shims.fitting import efforts, media, schemas
from shims.fitting.fit import arguments_object, flagged_text
from shims.jsonio import dumps_text, parse_object
from shims.model import Json, Media, Message, Request, Text, Thinking, Tool, ToolCall, ToolChoice, ToolResult
from shims.notes import Notes
from shims.profile import Feature, Profile

_AUDIO_FORMATS = {"audio/wav": "wav", "audio/x-wav": "wav", "audio/mpeg": "mp3", "audio/mp3": "mp3"}
_MAX_STOPS = 4


def encode_turns(turns: list[Message], model: str, profile: Profile, notes: Notes) -> list[Json]:
    messages: list[Json] = []
    for turn in turns:
        if turn.role == "assistant":
            messages.append(_assistant(turn, profile, notes))
        else:
            messages += _user(turn, profile, notes)
    return messages


def encode(request: Request, turns: list[Json], profile: Profile, notes: Notes) -> Json:
    system = list(request.system)
    response_format = _response_format(request, system, profile, notes)
    messages = [{"role": "system", "content": "\n\n".join(system)}, *turns] if system else turns
    if len(request.stop) > _MAX_STOPS:
        notes.add("clamped", f"stop sequences to the first {_MAX_STOPS}")
    doc = {"model": request.model, "messages": with_cache_marks(messages, request.model, profile, notes)}
    options = fields.present(
        tools=[_tool(tool) for tool in request.tools],
        tool_choice=_tool_choice(request.tool_choice),
        parallel_tool_calls=request.parallel_calls,
        response_format=response_format,
        reasoning_effort=_effort(request, profile, notes),
        stop=request.stop[:_MAX_STOPS],
        stream=request.stream or None,
        stream_options={"include_usage": True} if request.stream else None,
        **{profile.cap_field: request.max_tokens},
    )
    if request.hosted_tools:
        options["web_search_options"] = {}
    return doc | options


def _tool_choice(choice: ToolChoice | None) -> Json | str | None:
    if choice is None:
        return None
    if choice.names:
        return {"type": "function", "function": {"name": choice.names[0]}}
    return choice.mode


def _tool(tool: Tool) -> Json:
    spec = fields.present(name=tool.name, description=tool.description, strict=tool.strict or None)
    return {"type": "function", "function": {**spec, "parameters": tool.schema}}


def _response_format(request: Request, system: list[str], profile: Profile, notes: Notes) -> Json | None:
    output = request.output
    if output is None:
        return None
    if output.schema and not profile.refuses(Feature.JSON_SCHEMA):
        spec = {"name": output.name, "schema": output.schema, "strict": output.strict}
        return {"type": "json_schema", "json_schema": spec}
    # JSON mode is refused unless the prompt itself asks for JSON.
    system.append(schemas.as_instruction(output))
    notes.add("added", "the demand for JSON, in words, to the system prompt")
    return {"type": "json_object"}


def _effort(request: Request, profile: Profile, notes: Notes) -> str:
    thinking = request.thinking or Thinking()
    if thinking.budget and not thinking.effort:
        notes.add("dropped", "the thinking budget, which chat has no field for")
    if required := required_effort(thinking.effort, bool(request.tools), profile, notes):
        return required
    return efforts.nearest(thinking.effort, profile.efforts or efforts.USUAL, notes)


def _assistant(turn: Message, profile: Profile, notes: Notes) -> Json:
    text = turn.text + "".join([media.as_text(part, notes).text for part in turn.parts if isinstance(part, Media)])
    out: Json = {"role": "assistant", "content": text}
    if not text and not profile.refuses(Feature.NULL_CONTENT):
        out["content"] = None
    if calls := [_call(call, notes) for call in turn.calls]:
        out["tool_calls"] = signed(calls, notes) if profile.signed_calls else calls
    write_reasoning(turn, out, profile, notes)
    return out


def _call(call: ToolCall, notes: Notes) -> Json:
    # Servers parse earlier arguments to fill their chat template, and fail on any that are not an object.
    arguments = call.arguments
    if parse_object(arguments) is None:
        arguments = dumps_text(arguments_object(call, notes))
    out: Json = {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": arguments}}
    if call.seal and call.seal.kind == GOOGLE:
        out |= with_signature(call.seal.data)
    return out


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
                blocks += [_block(item, profile, notes) for item in attached]
            out.append({"role": "tool", "tool_call_id": part.call_id, "content": text})
        elif isinstance(part, Text | Media):
            blocks.append(_block(part, profile, notes))
    if blocks:
        if out and profile.assistant_after_tool:
            notes.add("added", "an assistant message between tool results and the user's")
            out.append({"role": "assistant", "content": "OK."})
        out.append({"role": "user", "content": _content(blocks)})
    return out


def _content(blocks: list[Json]) -> str | list[Json]:
    """A string wherever that will do, since some servers take nothing else."""
    if all(block["type"] == "text" for block in blocks):
        return "\n\n".join(block["text"] for block in blocks)
    return blocks


def _block(part: Text | Media, profile: Profile, notes: Notes) -> Json:
    if isinstance(part, Text):
        return {"type": "text", "text": part.text}
    if media.is_image(part) and not part.file_id:
        return {"type": "image_url", "image_url": {"url": media.to_url(part)}}
    if profile.bare_audio and part.mime.startswith("audio/") and not part.file_id:
        return {"type": "input_audio", "input_audio": part.data or part.url}
    if part.data and part.mime in _AUDIO_FORMATS:
        return {"type": "input_audio", "input_audio": {"data": part.data, "format": _AUDIO_FORMATS[part.mime]}}
    if part.data and part.mime == "application/pdf":
        return {"type": "file", "file": {"filename": part.name or "document.pdf", "file_data": media.to_url(part)}}
    return _block(media.as_text(part, notes), profile, notes)
