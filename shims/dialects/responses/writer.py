"""Events, for a Responses client.

Every item goes through its whole life: added, deltas, done. Codex acts on `output_item.done` alone, and the SDK's
stream helper needs all the rest. Text that resumes after a call is a new item.
"""

import math
from typing import Any

from msgspec.structs import replace

from shims.dialects import openai
from shims.dialects.responses.encode import reasoning_item
from shims.dialects.responses.tools import call_item
from shims.ids import mint
from shims.model import Content, End, Failure, Json, Reasoning, Reply, Request, Text, ToolCall, Usage, continues, fold
from shims.notes import Notes
from shims.wire.framing import Shape, named_event
from shims.wire.writer import ReplyIdentity, Writer

_INCOMPLETE = {"length": "max_output_tokens", "refusal": "content_filter"}
# For each kind of call: the prefix of its id, the field that streams, and the name of its events.
_CALLS = {
    "function_call": ("fc", "arguments", "function_call_arguments"),
    "custom_tool_call": ("ctc", "input", "custom_tool_call_input"),
    "tool_search_call": ("tsc", "", ""),
}


class ResponsesWriter(Writer):
    WANTS_INTEGERS = True

    def __init__(self, request: Request, shape: Shape, identity: ReplyIdentity, notes: Notes) -> None:
        super().__init__(request, shape, identity, notes)
        self._id = mint("resp", identity.seed)
        self._sequence = 0
        self._items: list[Json] = []
        self._pieces: list[Content] = []  # of the open item
        self._place: Json = {}  # where the open item's text belongs

    def resume(self, frames: int, response_id: str) -> None:
        self._sequence, self._id = frames, response_id or self._id  # the SDK refuses a stream whose id changes

    def start(self) -> bytes:
        response = self._response("in_progress")
        return self._send("created", response=response) + self._send("in_progress", response=response)

    def event(self, event: Content) -> bytes:
        more = bool(self._pieces) and continues(self._pieces[-1], event)
        if not (more or self._visible(event)):
            return b""
        if isinstance(event, ToolCall):
            return self._close_item() + self._call(event)
        assert isinstance(event, Text | Reasoning)
        out = b"" if more else self._close_item() + self._open_item(event)
        self._pieces.append(event)
        if isinstance(event, Text):
            return out + self._send("output_text.delta", **self._place, delta=event.text, logprobs=[])
        return out + self._send("reasoning_summary_text.delta", **self._place, delta=event.text) if event.text else out

    def end(self, end: End) -> bytes:
        out, response = self._close_item(), self._final(end)
        return out + self._send(response["status"], response=response)

    def fail(self, failure: Failure) -> bytes:
        message, code = openai.error(failure)[1]["error"]["message"], "server_error"
        if failure.kind == "overflow":
            code = openai.OVERFLOW_CODE
        elif failure.status == 429:
            code = "rate_limit_exceeded"
            if failure.retry_after is not None:  # Codex reads the delay from these words
                message += f" Please try again in {math.ceil(failure.retry_after)}s."
        elif failure.status == 400:
            code = "invalid_prompt"
        return self._send("failed", response={**self._response("failed"), "error": {"code": code, "message": message}})

    def keepalive(self) -> bytes:
        # A comment would not reset Codex's idle timer.
        return self._send("in_progress", response=self._response("in_progress"))

    def whole(self, reply: Reply) -> Json:
        for part in filter(self._visible, reply.parts):
            self._items.append(self._item(part))
        return self._final(reply.end)

    def _visible(self, event: Content) -> bool:
        return self._shows(event) and (not isinstance(event, Reasoning) or bool(event.text or event.seal))

    def _item(self, part: Content) -> Json:
        seed, number = self._identity.seed, len(self._items)
        if isinstance(part, ToolCall):
            item = call_item(part, next((tool for tool in self._request.tools if tool.name == part.name), None))
            return {"id": mint(_CALLS[item["type"]][0], seed, number), **item, "status": "completed"}
        if isinstance(part, Reasoning):
            return reasoning_item(
                replace(part, form="summary"), (part.seal and part.seal.id) or mint("rs", seed, number)
            )
        assert isinstance(part, Text)
        item = {"id": mint("msg", seed, number), "type": "message", "role": "assistant", "status": "completed"}
        return {**item, "content": [_text_part(part.text)], **({"phase": part.phase} if part.phase else {})}

    def _open_item(self, event: Text | Reasoning) -> bytes:
        item = self._item(event)
        self._place = {"item_id": item["id"], "output_index": len(self._items)}
        if isinstance(event, Text):
            self._place["content_index"] = 0
            added = self._announce("added", {**item, "status": "in_progress", "content": []})
            return added + self._send("content_part.added", **self._place, part=_text_part(""))
        self._place["summary_index"] = 0
        added = self._announce("added", {**item, "summary": []})
        return added + self._send("reasoning_summary_part.added", **self._place, part=_summary_part(""))

    def _close_item(self) -> bytes:
        if not self._pieces:
            return b""
        [block], self._pieces = fold(self._pieces), []
        assert isinstance(block, Text | Reasoning)
        if isinstance(block, Text):
            out = self._send("output_text.done", **self._place, text=block.text, logprobs=[])
            out += self._send("content_part.done", **self._place, part=_text_part(block.text))
        else:
            out = self._send("reasoning_summary_text.done", **self._place, text=block.text)
            out += self._send("reasoning_summary_part.done", **self._place, part=_summary_part(block.text))
        return out + self._finish(self._item(block))

    def _call(self, call: ToolCall) -> bytes:
        item = self._item(call)
        _, field, events = _CALLS[item["type"]]
        out = self._announce("added", {**item, "status": "in_progress", **({field: ""} if field else {})})
        if field:
            place = {"item_id": item["id"], "output_index": len(self._items)}
            out += self._send(f"{events}.delta", **place, delta=item[field])
            out += self._send(f"{events}.done", **place, name=item["name"], **{field: item[field]})
        return out + self._finish(item)

    def _announce(self, stage: str, item: Json) -> bytes:
        return self._send(f"output_item.{stage}", output_index=len(self._items), item=item)

    def _finish(self, item: Json) -> bytes:
        out = self._announce("done", item)
        self._items.append(item)
        return out

    def _send(self, kind: str, **fields: Any) -> bytes:
        self._sequence += 1
        return named_event({"type": f"response.{kind}", "sequence_number": self._sequence - 1, **fields})

    def _response(self, status: str) -> Json:
        return {
            "id": self._id,
            "object": "response",
            "created_at": self._identity.created,
            "status": status,
            "model": self._request.model,
            "output": [] if status == "in_progress" else self._items,
            "parallel_tool_calls": self._request.parallel_calls is not False,
            "previous_response_id": self._request.continues or None,
            "tool_choice": "auto",
            "tools": [],
            "error": None,
            "incomplete_details": None,
            "usage": None,
        }

    def _final(self, end: End) -> Json:
        reason = _INCOMPLETE.get(end.stop)
        return {
            **self._response("incomplete" if reason else "completed"),
            "incomplete_details": reason and {"reason": reason},
            "usage": end.usage and _usage(end.usage),
        }


def _text_part(text: str) -> Json:
    return {"type": "output_text", "text": text, "annotations": [], "logprobs": []}


def _summary_part(text: str) -> Json:
    return {"type": "summary_text", "text": text}


def _usage(usage: Usage) -> Json:
    """Codex fails the stream if any of these is missing."""
    return {
        "input_tokens": usage.input_tokens or 0,
        "input_tokens_details": {
            "cached_tokens": usage.cached_tokens or 0,
            "cache_write_tokens": usage.cache_write_tokens or 0,
        },
        "output_tokens": usage.output_tokens or 0,
        "output_tokens_details": {"reasoning_tokens": usage.reasoning_tokens or 0},
        "total_tokens": usage.total_tokens,
    }
