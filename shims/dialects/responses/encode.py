"""A fitted request, for a Responses upstream. Nothing is stored there: the whole history goes each time."""

from shims import fields
from shims.dialects.responses.decode import ENCRYPTED
from shims.fitting import efforts, media, schemas
from shims.fitting.fit import flagged_text
from shims.fitting.omit import object_root
from shims.model import Json, Media, Message, Reasoning, Request, Text, Tool, ToolCall, ToolChoice, ToolResult
from shims.notes import Notes
from shims.profile import Feature, Profile

_MIN_CAP = 16
_EFFORTS = (*efforts.USUAL, "xhigh")


def encode_turns(turns: list[Message], model: str, profile: Profile, notes: Notes) -> list[Json]:
    items: list[Json] = []
    for turn in turns:
        write = _assistant if turn.role == "assistant" else _user
        items += write(turn, notes)
    return items


def encode(request: Request, turns: list[Json], profile: Profile, notes: Notes) -> Json:
    items = list(turns)
    output_format = _format(request, items, profile, notes)
    if request.stop:
        notes.add("dropped", "stop sequences, which Responses has no field for")
    cap = request.max_tokens and max(request.max_tokens, _MIN_CAP)
    if cap != request.max_tokens:
        notes.add("clamped", f"output cap from {request.max_tokens} to {cap}, the least that Responses takes")
    tools = [_tool(tool, notes) for tool in request.tools]
    if request.hosted_tools:
        tools.append({"type": "web_search"})
    return fields.present(
        model=request.model,
        instructions="\n\n".join(request.system),
        tools=tools,
        input=items,
        tool_choice=_tool_choice(request.tool_choice),
        parallel_tool_calls=request.parallel_calls,
        text=fields.present(format=output_format),
        reasoning=_reasoning(request, profile, notes),
        max_output_tokens=cap,
        store=False,
        include=["reasoning.encrypted_content"],
        stream=request.stream or None,
    )


def _tool(tool: Tool, notes: Notes) -> Json:
    schema = object_root(tool.schema, notes)
    named = fields.present(name=tool.name, description=tool.description)
    # Unless told otherwise, Responses makes a tool strict, and the model then fills in every optional argument.
    return {"type": "function", **named, "parameters": schema, "strict": tool.strict and schema is tool.schema}


def _tool_choice(choice: ToolChoice | None) -> Json | str | None:
    if choice is None:
        return None
    if choice.names:
        return {"type": "function", "name": choice.names[0]}
    return choice.mode


def _format(request: Request, items: list[Json], profile: Profile, notes: Notes) -> Json | None:
    output = request.output
    if output is None:
        return None
    if output.schema and not profile.refuses(Feature.JSON_SCHEMA):
        return {"type": "json_schema", "name": output.name, "schema": output.schema, "strict": output.strict}
    # JSON mode is refused unless the input itself asks for JSON.
    items.insert(0, {"type": "message", "role": "system", "content": schemas.as_instruction(output)})
    notes.add("added", "the demand for JSON, in words, to the system prompt")
    return {"type": "json_object"}


def _reasoning(request: Request, profile: Profile, notes: Notes) -> Json | None:
    thinking = request.thinking
    if thinking is None:
        return None
    if thinking.budget and not thinking.effort:
        notes.add("clamped", f"reasoning effort from {thinking.budget} to {thinking.level}")
    effort = efforts.nearest(efforts.asked_effort(thinking), profile.efforts or _EFFORTS, notes)
    wants_summary = thinking.shown and not thinking.off and not profile.refuses(Feature.THINKING_SUMMARY)
    return fields.present(effort=effort, summary="auto" if wants_summary else None)


def _assistant(turn: Message, notes: Notes) -> list[Json]:
    items: list[Json] = []
    for part in turn.parts:
        if isinstance(part, ToolCall):
            arguments = part.arguments or "{}"
            items.append({"type": "function_call", "call_id": part.id, "name": part.name, "arguments": arguments})
        elif isinstance(part, Text | Media):
            text = part if isinstance(part, Text) else media.as_text(part, notes)
            phase = fields.present(phase=text.phase if turn.native else None)
            items.append({"type": "message", "role": "assistant", "content": text.text, **phase})
        elif isinstance(part, Reasoning):
            if turn.native and part.seal and part.seal.kind == ENCRYPTED and (part.seal.data or part.form == "content"):
                items.append(reasoning_item(part, part.seal.id))
            else:  # a bare id points at a stored item, and we store none
                notes.add("dropped", "earlier reasoning that has no encrypted content from this upstream")
    while items[-1]["type"] == "reasoning":  # refused without the item that it led to
        items.pop()
    return items


def reasoning_item(part: Reasoning, item_id: str) -> Json:
    item: Json = {"type": "reasoning", "summary": [], **fields.present(id=item_id)}
    if part.form == "content" and part.seal is not None:
        item["content"] = [{"type": "reasoning_text", "text": part.text}]
    elif part.text:
        item["summary"] = [{"type": "summary_text", "text": part.text}]
    if part.seal and part.seal.kind == ENCRYPTED and part.seal.data:
        item["encrypted_content"] = part.seal.data
    return item


def _user(turn: Message, notes: Notes) -> list[Json]:
    items = [_output(result, notes) for result in turn.results]
    if content := [_block(part, notes) for part in turn.parts if isinstance(part, Text | Media)]:
        items.append({"type": "message", "role": "user", "content": content})
    return items


def _output(result: ToolResult, notes: Notes) -> Json:
    text = flagged_text(result)
    parts: list[Text | Media] = [Text(text), *result.media] if text else [*result.media]
    output = [_block(part, notes) for part in parts] if result.media else text
    return {"type": "function_call_output", "call_id": result.call_id, "output": output}


def _block(part: Text | Media, notes: Notes) -> Json:
    if isinstance(part, Text):
        return {"type": "input_text", "text": part.text}
    if media.is_image(part) and not part.file_id:
        return {"type": "input_image", "image_url": media.to_url(part), "detail": "auto"}
    if part.mime == "application/pdf" and part.url:
        return {"type": "input_file", "file_url": part.url}
    if part.mime == "application/pdf" and part.data:
        return {"type": "input_file", "filename": part.name or "document.pdf", "file_data": media.to_url(part)}
    return _block(media.as_text(part, notes), notes)
