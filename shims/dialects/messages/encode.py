"""A fitted request, for a Messages upstream."""

from shims import fields
from shims.dialects.messages.decode import REDACTED, SIGNATURE
from shims.dialects.messages.thinking import thinking_options
from shims.fitting import media, schemas
from shims.fitting.fit import arguments_object
from shims.fitting.omit import MODEST_CAP, object_root
from shims.fitting.plain_schemas import describe
from shims.model import Json, Media, Message, Part, Reasoning, Request, Text, Tool, ToolCall, ToolResult
from shims.notes import Notes
from shims.profile import Feature, Profile

_IMAGES = ("image/jpeg", "image/png", "image/gif", "image/webp")
_BLOCK_TYPES = {**dict.fromkeys(_IMAGES, "image"), "application/pdf": "document"}
_SEARCH = {"type": "web_search_20250305", "name": "web_search"}
_CACHED = {"type": "ephemeral"}
# Structured output refuses these keywords.
_UNSUPPORTED = (
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
    *("minLength", "maxLength", "maxItems", "uniqueItems"),
)


def encode_turns(turns: list[Message], model: str, profile: Profile, notes: Notes) -> list[Json]:
    return [_message(turn, notes) for turn in turns]


def encode(request: Request, turns: list[Json], profile: Profile, notes: Notes) -> Json:
    cap = request.max_tokens
    if cap is None:
        cap = _default_cap(profile)
        notes.add("added", f"max_tokens={cap}, since Messages demands a cap")
    system = list(request.system)
    output_format = _format(request, system, profile, notes)
    thinking, effort = thinking_options(request, cap, profile, notes)
    tools = [_tool(tool, notes) for tool in request.tools]
    if request.hosted_tools:
        tools.append(dict(_SEARCH))
    doc = fields.present(
        model=request.model,
        max_tokens=cap,
        system=[{"type": "text", "text": text} for text in system],
        tools=tools,
        messages=turns,
        tool_choice=_tool_choice(request),
        thinking=thinking,
        output_config=fields.present(format=output_format, effort=effort),
        stop_sequences=request.stop,
        stream=request.stream or None,
    )
    if not profile.refuses(Feature.CACHE_MARKS):
        # One breakpoint after the fixed prefix, and the top-level one, which follows the conversation by itself.
        if prefix := doc.get("system") or doc.get("tools"):
            prefix[-1]["cache_control"] = _CACHED
        doc["cache_control"] = _CACHED
        notes.add("added", "cache breakpoints, which the client's dialect cannot ask for")
    return doc


def _default_cap(profile: Profile) -> int:
    cap = MODEST_CAP if profile.refuses(Feature.LARGE_CAP) else profile.default_output_tokens
    return min(cap, profile.max_output_tokens or cap)


def _tool(tool: Tool, notes: Notes) -> Json:
    schema = object_root(tool.schema, notes)
    strict = tool.strict and schema is tool.schema
    spec = fields.present(name=tool.name, description=tool.description, strict=strict or None)
    return {**spec, "input_schema": schema}


def _tool_choice(request: Request) -> Json | None:
    choice = request.tool_choice
    if choice and choice.mode == "none":
        return {"type": "none"}
    serial = {"disable_parallel_tool_use": True} if request.parallel_calls is False else {}
    if choice and choice.names:
        return {"type": "tool", "name": choice.names[0], **serial}
    if choice and choice.mode == "required":
        return {"type": "any", **serial}
    if choice or serial:
        return {"type": "auto", **serial}
    return None


def _format(request: Request, system: list[str], profile: Profile, notes: Notes) -> Json | None:
    output = request.output
    if output is None:
        return None
    if not output.schema or profile.refuses(Feature.JSON_SCHEMA):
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
    return describe(node, [key for key in _UNSUPPORTED if key in node])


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
            if turn.role == "user" and (block := _media(part)):
                return block
            return _block(media.as_text(part, notes), turn, notes)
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
    kind = _BLOCK_TYPES.get(item.mime)
    if kind is None or item.file_id:
        return None
    if item.url:
        return {"type": kind, "source": {"type": "url", "url": item.url}}
    return {"type": kind, "source": {"type": "base64", "media_type": item.mime, "data": item.data}}
