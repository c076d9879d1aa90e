"""A fitted request, for a Messages upstream."""

from shims import fields, media, schemas
from shims.fit import arguments_object
from shims.messages.decode import REDACTED, SIGNATURE
from shims.model import Json, Media, Message, Part, Reasoning, Request, Text, Tool, ToolCall, ToolResult
from shims.notes import Notes
from shims.profile import Profile

_IMAGES = ("image/jpeg", "image/png", "image/gif", "image/webp")
_MIN_BUDGET = 1024
_CACHED = {"type": "ephemeral"}
# Structured output refuses these keywords.
_UNSUPPORTED = (
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
    *("minLength", "maxLength", "maxItems", "uniqueItems"),
)


def encode(request: Request, profile: Profile, notes: Notes) -> Json:
    cap = request.max_tokens
    if cap is None:
        cap = min(profile.default_output_tokens, profile.max_output_tokens or profile.default_output_tokens)
        notes.add("added", f"max_tokens={cap}, since Messages demands a cap")
    system = list(request.system)
    output_format = _format(request, system, profile, notes)
    thinking = _thinking(request, cap, profile, notes)
    effort = request.thinking.level if request.thinking and thinking and thinking["type"] == "adaptive" else ""
    doc = fields.present(
        model=request.model,
        max_tokens=cap,
        system=[{"type": "text", "text": text} for text in system],
        tools=[_tool(tool) for tool in request.tools],
        messages=[_message(turn, notes) for turn in request.messages],
        tool_choice=_tool_choice(request),
        thinking=thinking,
        output_config=fields.present(format=output_format, effort=None if "effort" in profile.refused else effort),
        stop_sequences=request.stop,
        stream=request.stream or None,
    )
    if "cache_control" not in profile.refused:
        # One breakpoint after the fixed prefix, and the top-level one, which follows the conversation by itself.
        for block in (doc.get("system") or doc.get("tools") or [])[-1:]:
            block["cache_control"] = _CACHED
        doc["cache_control"] = _CACHED
        notes.add("added", "cache breakpoints, which the client's dialect cannot ask for")
    return doc


def _tool(tool: Tool) -> Json:
    spec = fields.present(name=tool.name, description=tool.description, strict=tool.strict or None)
    return {**spec, "input_schema": tool.schema}


def _tool_choice(request: Request) -> Json | None:
    choice = request.tool_choice
    if choice and choice.mode == "none":
        return {"type": "none"}
    serial = {"disable_parallel_tool_use": True} if request.parallel_calls is False else {}
    if choice and choice.mode == "required":
        return {"type": "tool", "name": choice.names[0], **serial} if choice.names else {"type": "any", **serial}
    return {"type": "auto", **serial} if choice or serial else None


def _format(request: Request, system: list[str], profile: Profile, notes: Notes) -> Json | None:
    output = request.output
    if output is None:
        return None
    if not output.schema or "json_schema" in profile.refused:
        system.append(schemas.as_instruction(output))
        notes.add("added", "the demand for JSON, in words, to the system prompt")
        return None
    schema = schemas.rewrite(output.schema, _closed)
    if schema != output.schema:
        notes.add("repaired", "the output schema's objects were closed and its bounds moved into descriptions")
    return {"type": "json_schema", "schema": schema}


def _closed(node: Json) -> Json:
    if node.get("type") == "object" or "properties" in node:
        node.setdefault("additionalProperties", False)
    if bounds := [f"{key}: {node.pop(key)}" for key in _UNSUPPORTED if key in node]:
        node["description"] = f"{node.get('description', '')} ({', '.join(bounds)})".lstrip()
    return node


def _thinking(request: Request, cap: int, profile: Profile, notes: Notes) -> Json | None:
    thinking = request.thinking
    if thinking is None or thinking.off:
        return None
    budget = min(max(thinking.tokens or 8192, _MIN_BUDGET), cap - 1)
    forms: list[Json] = [{"type": "adaptive"}, {"type": "enabled", "budget_tokens": budget}]
    # Older models take only a budget and the newest only adaptive thinking, so either can stand in for the other.
    forms = [
        form
        for form in (reversed(forms) if thinking.budget else forms)
        if f"thinking.{form['type']}" not in profile.refused and form.get("budget_tokens", _MIN_BUDGET) >= _MIN_BUDGET
    ]
    if request.tool_choice and request.tool_choice.mode == "required":
        why = "Messages does not allow it with a forced tool"
    elif not forms or "thinking" in profile.refused:
        why = "this model or output cap does not allow it"
    elif forms[0]["type"] == "enabled" and _tool_loop_lacks_thinking(request.messages):
        why = "the tool loop under way began without it"
    else:
        if thinking.budget and forms[0].get("budget_tokens", thinking.budget) != thinking.budget:
            notes.add("clamped", f"thinking budget from {thinking.budget} to {budget}")
        return forms[0]
    notes.add("dropped", f"thinking: {why}")
    return None


def _tool_loop_lacks_thinking(turns: list[Message]) -> bool:
    opening = None
    for turn in reversed(turns):
        if turn.role == "assistant":
            opening = turn
        elif not turn.results:
            break
    return opening is not None and not opening.seals


def _message(turn: Message, notes: Notes) -> Json:
    blocks = [block for part in turn.parts if (block := _block(part, turn, notes))]
    return {"role": turn.role, "content": blocks or [{"type": "text", "text": "[shimtap: empty message]"}]}


def _block(part: Part, turn: Message, notes: Notes) -> Json | None:
    match part:
        case Text():
            return {"type": "text", "text": part.text} if part.text.strip() else None  # a blank block is refused
        case ToolCall():
            return {"type": "tool_use", "id": part.id, "name": part.name, "input": arguments_object(part, notes)}
        case ToolResult():
            content = [block for inner in part.content if (block := _block(inner, turn, notes))]
            rest = fields.present(content=content, is_error=part.is_error or None)
            return {"type": "tool_result", "tool_use_id": part.call_id, **rest}
        case Media():
            return (turn.role == "user" and _media(part)) or _block(media.as_text(part, notes), turn, notes)
    if turn.native:
        return thinking_block(part, "")
    notes.add("dropped", "earlier reasoning that this upstream did not sign")
    return None


def thinking_block(part: Reasoning, unsigned: str) -> Json:
    if part.seal and part.seal.kind == REDACTED:
        return {"type": "redacted_thinking", "data": part.seal.data}
    signature = part.seal.data if part.seal and part.seal.kind == SIGNATURE else unsigned
    return {"type": "thinking", "thinking": part.text, "signature": signature}


def _media(item: Media) -> Json | None:
    kind = "image" if item.mime in _IMAGES else "document" if item.mime == "application/pdf" else None
    if kind is None or item.file_id:
        return None
    inline = {"type": "base64", "media_type": item.mime, "data": item.data}
    return {"type": kind, "source": {"type": "url", "url": item.url} if item.url else inline}
