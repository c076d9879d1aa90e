"""A Responses client's request, into the normalized model. A run of the model's items is one assistant turn."""

import re

from shims import fields
from shims.dialect import Route
from shims.dialects import openai
from shims.dialects.responses import tools
from shims.fitting import media
from shims.jsonio import Malformed
from shims.model import (
    Json,
    Media,
    Reasoning,
    ReasoningState,
    Request,
    Role,
    Text,
    Thinking,
    ToolCall,
    ToolChoice,
    ToolResult,
)
from shims.notes import Notes
from shims.wire.transcript import Transcript

KNOBS = {name: name for name in ("temperature", "top_p")}
ENCRYPTED = "encrypted"  # the kind of OpenAI's seals

_KNOWN = {
    *KNOBS,
    *("model", "instructions", "input", "tools", "tool_choice", "parallel_tool_calls", "text", "reasoning"),
    *("max_output_tokens", "stream", "previous_response_id", "store", "include", "prompt_cache_key"),
}
_CIPHERTEXT = re.compile(r"gAAAA[A-Za-z0-9_=-]+")  # a Fernet token
ROLES: dict[str, Role] = {"user": "user", "assistant": "assistant", "system": "system", "developer": "system"}


def decode(doc: Json, route: Route, notes: Notes) -> Request:
    state = next((key for key in ("conversation", "prompt") if doc.get(key)), "")
    if doc.get("input") is None and not (state or doc.get("previous_response_id")):
        raise Malformed("the request needs 'input'")
    text = fields.obj(doc, "text")
    reasoning = fields.obj(doc, "reasoning")
    instructions = fields.string(doc, "instructions")
    notes.drop_unknown(doc, _KNOWN)
    notes.drop_unknown(text, ("format",), "text.")
    output = fields.obj(text, "format")
    request = Request(
        model=fields.string(doc, "model"),
        system=[instructions] if instructions else [],
        tool_choice=_tool_choice(doc),
        parallel_calls=fields.flag(doc, "parallel_tool_calls"),
        output=openai.read_output(fields.string(output, "type"), output),
        thinking=Thinking(fields.string(reasoning, "effort"), shown=True) if any(reasoning.values()) else None,
        sampling=fields.sampling(doc, KNOBS),
        max_tokens=fields.integer(doc, "max_output_tokens"),
        stream=bool(fields.flag(doc, "stream")),
        continues=fields.string(doc, "previous_response_id"),
        transient_system=1 if instructions else 0,
        cache_key=fields.string(doc, "prompt_cache_key"),
        provider_state=state,
    )
    _add_tools(request, fields.objects(doc, "tools"), notes)
    if isinstance(doc.get("input"), str):
        request.add("user", [Text(doc["input"])])
    else:
        ResponsesTranscript(request, notes).add(fields.objects(doc, "input"))
    return request


class ResponsesTranscript(Transcript):
    def _add_item(self, item: Json) -> None:
        _add_item(self.request, item, self.notes)


def _add_tools(request: Request, specs: list[Json], notes: Notes) -> list[str]:
    """Offer these tools, each once, and return their names."""
    known = {tool.name for tool in request.tools}
    names = []
    if any(spec.get("type") == "namespace" and spec.get("description") for spec in specs):
        notes.add("dropped", "the descriptions of tool namespaces")
    for tool in tools.read_tools(specs):
        if isinstance(tool, str):
            request.hosted_tools.append(tool)
            continue
        names.append(tool.name)
        _note_flattening(tool.namespace, tool.name.removeprefix(tools.flat_name(tool.namespace, "")), notes)
        if tool.name not in known:
            known.add(tool.name)
            request.tools.append(tool)
    return names


def _note_flattening(namespace: str, name: str, notes: Notes) -> None:
    if (flat := tools.flat_name(namespace, name)) != name:
        notes.add("renamed", f"tool {name} of the namespace {namespace} to {flat}")


def _tool_choice(doc: Json) -> ToolChoice | None:
    if isinstance(doc.get("tool_choice"), str):
        return openai.read_choice(doc["tool_choice"])
    choice = fields.obj(doc, "tool_choice")
    if choice.get("type") == "allowed_tools":
        return openai.read_choice(fields.string(choice, "mode"), tuple(map(_named, fields.objects(choice, "tools"))))
    return ToolChoice("required", (_named(choice),)) if choice else None


def _named(choice: Json) -> str:
    return tools.call_name(choice) or fields.string(choice, "type")


def reasoning_seal(item: Json) -> ReasoningState | None:
    """The blob is bound to the item's id, so they travel together."""
    blob, item_id = fields.string(item, "encrypted_content"), fields.string(item, "id")
    return ReasoningState(ENCRYPTED, blob, item_id) if blob or item_id else None


def reasoning_of(item: Json) -> Reasoning:
    for form, glue in (("content", ""), ("summary", "\n\n")):
        if text := glue.join(fields.string(block, "text") for block in fields.blocks(item, form)):
            return Reasoning(text, form, reasoning_seal(item))
    return Reasoning("", "summary", reasoning_seal(item))


def _add_item(request: Request, item: Json, notes: Notes) -> None:
    kind = fields.string(item, "type") or "message"
    call_id = fields.string(item, "call_id")
    if kind == "message" and "role" in item:
        role = fields.string(item, "role")
        if role not in ROLES:
            raise Malformed(f"a message has the unknown role '{role}'")
        request.add(ROLES[role], [*_content(item, "content", notes)])
    elif kind == "reasoning":
        request.add("assistant", [reasoning_of(item)])
    elif kind in tools.CALL_TYPES and not tools.runs_at_provider(item):
        if not (name := tools.call_name(item)):
            raise Malformed(f"a {kind} needs 'name'")
        _note_flattening(fields.string(item, "namespace"), fields.string(item, "name"), notes)
        request.add("assistant", [ToolCall(call_id, name, tools.call_arguments(item))])
    elif kind in ("function_call_output", "custom_tool_call_output"):
        request.add("user", [ToolResult(call_id, _content(item, "output", notes))])
    elif kind in ("additional_tools", "tool_search_output"):
        names = _add_tools(request, fields.objects(item, "tools"), notes)
        if kind == "tool_search_output" and not tools.runs_at_provider(item):
            found = f"These tools are now available: {', '.join(names)}." if names else "No tools were found."
            request.add("user", [ToolResult(call_id, [Text(found)])])
    elif kind == "compaction":
        request.add("user", [media.gap(media.ENCRYPTED_SUMMARY, notes)])
    elif kind == "item_reference" or (kind == "message" and "id" in item):
        request.provider_state = "item_reference"
    elif kind == "message":
        raise Malformed("a message needs 'role'")
    elif kind == "agent_message":  # between Codex's own agents
        request.add("user", [*_content(item, "content", notes)])
    else:
        notes.add("dropped", f"input item of type '{kind}'")


def readable_payload(block: Json) -> str | None:
    """The text in an `encrypted_content` block. Only OpenAI's models encrypt what they put there."""
    if block.get("type") != "encrypted_content":
        return None
    payload = fields.string(block, "encrypted_content")
    return None if _CIPHERTEXT.fullmatch(payload) else payload


def _content(item: Json, key: str, notes: Notes) -> list[Text | Media]:
    parts: list[Text | Media] = []
    phase = fields.string(item, "phase")
    for block in fields.blocks(item, key):
        match kind := fields.string(block, "type"):
            case "input_text" | "output_text" | "text":
                parts.append(Text(fields.string(block, "text"), phase))
            case "refusal":
                parts.append(Text(fields.string(block, "refusal"), phase))
            case "encrypted_content":
                payload = readable_payload(block)
                parts.append(media.gap("text encrypted by OpenAI", notes) if payload is None else Text(payload))
            case "input_image" | "input_file":
                parts.append(_media(block, kind, notes))
            case _:
                notes.add("dropped", f"content of type '{kind}'")
    return parts


def _media(block: Json, kind: str, notes: Notes) -> Media:
    name = fields.string(block, "filename")
    default_mime = "image/jpeg" if kind == "input_image" else media.guess_mime(name, "application/pdf")
    if data := fields.string(block, "file_data"):
        return media.from_file_data(data, name)
    if url := fields.string(block, "image_url") or fields.string(block, "file_url"):
        openai.note_detail(block, notes)
        return media.from_url(url, default_mime, name)
    return Media(default_mime, file_id=fields.required(block, "file_id", f"an {kind}"), name=name)
