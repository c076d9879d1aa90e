"""A recorded call in the words of OpenTelemetry's conventions for generative AI."""

from typing import Any
from urllib.parse import urlsplit

from proxy.base.records import Record, Session, request_slot
from proxy.store.archive import decode_request
from shims.jsonio import dumps_text, parse_object
from shims.model import Json, Media, Part, Reasoning, Text, ToolCall, ToolResult
from shims.registry import DIALECTS

_FINISH_REASONS = {"end": "stop", "tool_calls": "tool_call", "refusal": "content_filter"}
_SAMPLING = ("temperature", "top_p", "top_k", "seed", "frequency_penalty", "presence_penalty")


def describe(record: Record, session: Session) -> dict[str, Any]:
    """All but what was said."""
    call, detail = record.call, record.detail
    dialect = DIALECTS.get(call.upstream_dialect or "") or DIALECTS[call.client_dialect]
    end = detail.reply.end if detail.reply else None
    server = urlsplit(detail.attempts[-1].url if detail.attempts else "")
    failed = str(detail.failure.status) if detail.failure and call.outcome == "error" else call.outcome
    attributes = {
        "gen_ai.operation.name": dialect.telemetry_operation,
        "gen_ai.provider.name": dialect.telemetry_provider,
        "gen_ai.conversation.id": session.name,
        "gen_ai.agent.name": call.agent,
        "gen_ai.request.model": call.model,
        "gen_ai.request.stream": call.stream,
        **{f"gen_ai.request.{name}": detail.sent.get(name) for name in _SAMPLING},
        "gen_ai.response.model": end and end.model,
        "gen_ai.response.id": end and end.response_id,
        "gen_ai.response.finish_reasons": end and [_FINISH_REASONS.get(end.stop, end.stop)],
        "gen_ai.response.time_to_first_chunk": call.ttfb_ms / 1000 if call.stream and call.ttfb_ms else None,
        "gen_ai.usage.input_tokens": call.input_tokens,
        "gen_ai.usage.output_tokens": call.output_tokens,
        "gen_ai.usage.cache_read.input_tokens": call.cached_tokens,
        "gen_ai.usage.cache_write.input_tokens": call.cache_write_tokens,
        "gen_ai.usage.cache_creation.input_tokens": call.cache_write_tokens,  # its older name
        "gen_ai.usage.reasoning.output_tokens": call.reasoning_tokens,
        "server.address": server.hostname,
        "server.port": server.port or {"http": 80, "https": 443}.get(server.scheme),
        "error.type": None if call.outcome == "ok" else failed,
        "session.id": session.name,  # Langfuse and Phoenix group by this
        "shimtap.call.id": call.id,
        "shimtap.client_dialect": call.client_dialect,
        "shimtap.purpose": call.purpose,
        "shimtap.source": call.source,
        "shimtap.tool_calls": call.tool_calls,
    }
    return {name: value for name, value in attributes.items() if value not in (None, "")}


def content(record: Record) -> dict[str, str]:
    """What was said, as JSON. It is read from the record, which holds no credential."""
    found: dict[str, list[Json]] = {}
    if request := decode_request(record.call, record.bodies.get(request_slot(record.bodies))):
        found["gen_ai.system_instructions"] = [_part(Text(text)) for text in request.system]
        found["gen_ai.input.messages"] = [
            {"role": "tool" if message.results else message.role, "parts": [_part(part) for part in message.parts]}
            for message in request.messages
        ]
        found["gen_ai.tool.definitions"] = [
            {"type": "function", "name": tool.name, "description": tool.description, "parameters": tool.schema}
            for tool in request.tools
        ]
    if reply := record.detail.reply:
        parts, reason = [_part(part) for part in reply.parts], _FINISH_REASONS.get(reply.end.stop, reply.end.stop)
        found["gen_ai.output.messages"] = [{"role": "assistant", "parts": parts, "finish_reason": reason}]
    return {name: dumps_text(value) for name, value in found.items() if value}


def _part(part: Part) -> Json:
    match part:
        case Text():
            return {"type": "text", "content": part.text}
        case Reasoning():
            return {"type": "reasoning", "content": part.text}
        case ToolCall():
            parsed = parse_object(part.arguments)
            arguments = part.arguments if parsed is None else parsed
            return {"type": "tool_call", "id": part.id, "name": part.name, "arguments": arguments}
        case ToolResult():
            return {"type": "tool_call_response", "id": part.call_id, "response": part.text}
        case Media():  # the bytes stay in the store: collectors refuse spans of many megabytes
            return {"type": "media", "mime_type": part.mime}
