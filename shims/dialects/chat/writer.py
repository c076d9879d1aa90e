"""Events, for a chat client."""

from shims import fields
from shims.dialects import openai
from shims.dialects.chat.reasoning import GOOGLE, with_signature
from shims.ids import mint
from shims.jsonio import parse_object
from shims.model import Content, End, Failure, Json, Reasoning, Reply, Text, ToolCall, Usage
from shims.wire.framing import data_event
from shims.wire.writer import Writer

_FINISH = {"end": "stop", "tool_calls": "tool_calls", "length": "length", "refusal": "content_filter"}


class ChatWriter(Writer):
    CAN_TAKE_OVER = True

    _calls = 0
    _resumed_id = ""

    def resume(self, frames: int, response_id: str) -> None:
        self._resumed_id = response_id

    def start(self) -> bytes:
        return self._chunk({"role": "assistant", "content": ""})

    def event(self, event: Content) -> bytes:
        if isinstance(event, Text):
            return self._chunk({"content": event.text})
        if isinstance(event, ToolCall):
            self._calls += 1
            return self._chunk({"tool_calls": [{"index": self._calls - 1, **self._call(event)}]})
        if self._shows(event) and isinstance(event, Reasoning) and event.text:
            return self._chunk({"reasoning_content": event.text})
        return b""

    def end(self, end: End) -> bytes:
        out = self._chunk({}, _FINISH[end.stop])
        if end.usage and self._request.stream_usage:
            out += data_event({**self._head("chat.completion.chunk"), "choices": [], "usage": _usage(end.usage)})
        return out + b"data: [DONE]\n\n"

    def fail(self, failure: Failure) -> bytes:
        return data_event(openai.error(failure)[1])

    def keepalive(self) -> bytes:
        return b": keep-alive\n\n"

    def whole(self, reply: Reply) -> Json:
        parts = [part for part in reply.parts if self._shows(part)]
        calls = [self._call(call) for call in reply.message.calls]
        message = {
            "role": "assistant",
            "content": reply.message.text or (None if calls else ""),
            **fields.present(
                reasoning_content="".join(part.text for part in parts if isinstance(part, Reasoning)), tool_calls=calls
            ),
        }
        choice = {"index": 0, "message": message, "logprobs": None, "finish_reason": _FINISH[reply.end.stop]}
        usage = fields.present(usage=reply.end.usage and _usage(reply.end.usage))
        return {**self._head("chat.completion"), "choices": [choice], **usage}

    def _head(self, kind: str) -> Json:
        reply_id = self._resumed_id or mint("chatcmpl", self._identity.seed)
        return {"id": reply_id, "object": kind, "created": self._identity.created, "model": self._request.model}

    def _chunk(self, delta: Json, finish: str | None = None) -> bytes:
        choice = {"index": 0, "delta": delta, "finish_reason": finish}
        return data_event({**self._head("chat.completion.chunk"), "choices": [choice]})

    def _call(self, call: ToolCall) -> Json:
        if any(tool.name == call.name and tool.kind == "custom" for tool in self._request.tools):
            text = openai.custom_tool_input(parse_object(call.arguments) or {})
            return {"id": call.id, "type": "custom", "custom": {"name": call.name, "input": text}}
        out = {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
        return {**out, **with_signature(call.seal.data)} if call.seal and call.seal.kind == GOOGLE else out


def _usage(usage: Usage) -> Json:
    return fields.present(
        prompt_tokens=usage.input_tokens or 0,
        completion_tokens=usage.output_tokens or 0,
        total_tokens=usage.total_tokens,
        prompt_tokens_details=fields.present(
            cached_tokens=usage.cached_tokens, cache_write_tokens=usage.cache_write_tokens
        ),
        completion_tokens_details=fields.present(reasoning_tokens=usage.reasoning_tokens),
    )
