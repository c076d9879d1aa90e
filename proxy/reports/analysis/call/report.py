"""One call in full, with its request and reply in chat form, whatever dialect they came in."""

from collections.abc import Iterable
from typing import Any

import msgspec

from proxy.base import records
from proxy.base.errors import NotFound
from proxy.base.records import Call, Session
from proxy.store.archive import Archive
from shims import fields
from shims.fitting.media import to_url
from shims.model import Json, Media, Message, Reasoning, Request, Text, Tool

LEGS = ("client-request", "upstream-request", "upstream-response", "client-response")

_INTERNAL = ("session_id", "preamble", "thread", "handle", "answer", "reply_id", "client", "owner")


def pick_call(session: Session, calls: list[Call], reference: str) -> Call:
    """Find a call by its number in the session, counted from 1, by its id, or as `last`."""
    by_reference = {"last": calls[-1]} if calls else {}
    by_reference |= {key: call for number, call in enumerate(calls, 1) for key in (str(number), call.id)}
    if reference not in by_reference:
        raise NotFound(f"no call '{reference}' in {session.name}, which has {len(calls)}")
    return by_reference[reference]


def leg_bytes(archive: Archive, call: Call, leg: str, attempt: int | None = None) -> bytes:
    """The exact bytes of one leg. Attempts count from 1; the default is the last."""
    if leg not in LEGS:
        raise NotFound(f"no leg '{leg}'; the legs are {', '.join(LEGS)}")
    index = (attempt or len(archive.detail(call).attempts)) - 1
    slots = {
        "client-request": records.CLIENT_REQUEST,
        "upstream-request": records.upstream_request(index),
        "upstream-response": records.upstream_response(index),
        "client-response": records.CLIENT_RESPONSE,
    }
    body = archive.body(call, slots[leg])
    if body is None:
        raise NotFound(f"call {call.id} has no {leg}: its source is {call.source} and its outcome {call.outcome}")
    return body


def call_report(archive: Archive, call: Call) -> Json:
    detail, request = archive.detail(call), archive.request(call)
    facts = {name: value for name, value in msgspec.structs.asdict(call).items() if name not in _INTERNAL}
    more = {name: value for name, value in msgspec.structs.asdict(detail).items() if name not in ("reply", "issuer")}
    reply = detail.reply and {
        "message": chat_messages(detail.reply.message)[0],
        **msgspec.to_builtins(detail.reply.end),
    }
    return {**facts, "request": request and chat_request(request), "reply": reply, **msgspec.to_builtins(more)}


def chat_request(request: Request) -> Json:
    """The request as it was asked. Unlike a translation, this repairs and renames nothing."""
    system = [{"role": "system", "content": text} for text in request.system]
    rest = ("hosted_tools", "tool_choice", "parallel_calls", "output", "thinking", "max_tokens", "stop", "stream")
    return fields.present(
        model=request.model,
        messages=[*system, *(out for message in request.messages for out in chat_messages(message))],
        tools=chat_tools(request.tools),
        **{name: msgspec.to_builtins(getattr(request, name)) for name in rest},
        **request.sampling,
    )


def chat_tools(tools: Iterable[Tool]) -> list[Json]:
    specs = [{"name": tool.name, "description": tool.description, "parameters": tool.schema} for tool in tools]
    return [{"type": "function", "function": spec} for spec in specs]


def chat_tool_calls(message: Message) -> list[Json]:
    return [
        {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
        for call in message.calls
    ]


def chat_messages(message: Message) -> list[Json]:
    out: list[Json] = [
        {"role": "tool", "tool_call_id": result.call_id, "content": _content(result.content)}
        | fields.present(is_error=result.is_error or None)
        for result in message.results
    ]
    said = [part for part in message.parts if isinstance(part, Text | Media)]
    if said or not out:
        reasoning = "".join(part.text for part in message.parts if isinstance(part, Reasoning))
        extras = fields.present(reasoning_content=reasoning, tool_calls=chat_tool_calls(message))
        out.append({"role": message.role, "content": _content(said), **extras})
    return out


def _content(parts: list[Text | Media]) -> Any:
    if len(parts) == 1 and isinstance(parts[0], Text):
        return parts[0].text
    return [_block(part) for part in parts] or None


def _block(part: Text | Media) -> Json:
    if isinstance(part, Text):
        return {"type": "text", "text": part.text}
    if part.file_id:
        return {"type": "file", "file": {"file_id": part.file_id}}
    if part.mime.startswith("image/"):
        return {"type": "image_url", "image_url": {"url": to_url(part)}}
    return {"type": "file", "file": {"filename": part.name, "file_data": to_url(part)}}
