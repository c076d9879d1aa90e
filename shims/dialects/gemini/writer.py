"""Events and errors, for a Gemini client.

Gemini CLI is strict about streams: a comment or `[DONE]` is fatal, a call must come in one piece, and an error sent
as a `data:` event is ignored. So keep-alives are bare newlines, and an error is bare JSON.
"""

import math
from functools import cached_property

from shims import fields
from shims.dialects.gemini.encode import media_part
from shims.dialects.gemini.spelling import SIGNATURE
from shims.errors.failures import standard_status
from shims.ids import mint
from shims.jsonio import dumps, loads
from shims.model import Content, End, Failure, Json, Media, Reply, Text, ToolCall, Usage
from shims.wire.framing import data_event
from shims.wire.writer import Writer

_FINISH = {"end": "STOP", "tool_calls": "STOP", "length": "MAX_TOKENS", "refusal": "SAFETY"}
_STATUS = {
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    409: "ABORTED",
    429: "RESOURCE_EXHAUSTED",
    499: "CANCELLED",
    501: "UNIMPLEMENTED",
    502: "UNAVAILABLE",
    503: "UNAVAILABLE",
    504: "DEADLINE_EXCEEDED",
}


def error(failure: Failure) -> tuple[int, Json]:
    status, message = standard_status(failure), failure.message
    if failure.kind == "overflow":
        message = f"The input token count exceeds the maximum number of tokens allowed. {message}"
    name = _STATUS.get(status, "INTERNAL" if status >= 500 else "INVALID_ARGUMENT")
    body: Json = {"code": status, "message": message, "status": name}
    if failure.retry_after is not None:  # Gemini CLI reads the delay here, not in the header
        delay = f"{math.ceil(failure.retry_after)}s"
        body["details"] = [{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": delay}]
    return status, {"error": body}


class GeminiWriter(Writer):
    _frames = 0

    def resume(self, frames: int, response_id: str) -> None:
        self._frames = frames

    def event(self, event: Content) -> bytes:
        if type(event) is Text and self._shape == "sse":
            return dumps(event.text).join(self._around_text)
        part = self._part(event)
        return self._frame(self._chunk([part])) if part else b""

    def end(self, end: End) -> bytes:
        return self._frame(self._chunk([{"text": ""}], end)) + (b"]" if self._shape == "array" else b"")

    def fail(self, failure: Failure) -> bytes:
        body = error(failure)[1]
        # With no blank line after it, a client that misses the error still sees a stream that ends badly.
        return self._frame(body) + b"]" if self._shape == "array" else dumps(body) + b"\n"

    def keepalive(self) -> bytes:
        return b"\n\n"

    def whole(self, reply: Reply) -> Json:
        return self._chunk([part for event in reply.parts if (part := self._part(event))] or [{"text": ""}], reply.end)

    def _frame(self, doc: Json) -> bytes:
        if self._shape == "sse":
            return data_event(doc)
        self._frames += 1
        return (b"[" if self._frames == 1 else b",\n") + dumps(doc)

    def _chunk(self, parts: list[Json], end: End | None = None) -> Json:
        candidate: Json = {"content": {"role": "model", "parts": parts}, "index": 0}
        doc = {"candidates": [candidate], "modelVersion": self._request.model, "responseId": self._id}
        if end:
            candidate["finishReason"] = _FINISH[end.stop]
            if end.usage:
                return {**doc, "usageMetadata": _usage(end.usage)}
        return doc

    @cached_property
    def _around_text(self) -> list[bytes]:
        """What comes before and after the text in a chunk, which is the same in all of them."""
        return data_event(self._chunk([{"text": ""}])).split(b'""', 1)

    @cached_property
    def _id(self) -> str:
        return mint("resp", self._identity.seed)

    def _part(self, event: Content) -> Json | None:
        if isinstance(event, Text):
            return {"text": event.text}
        if isinstance(event, Media):
            return media_part(event)
        signed = {"thoughtSignature": event.seal.data} if event.seal and event.seal.kind == SIGNATURE else {}
        if isinstance(event, ToolCall):
            call = {**fields.present(id=event.id), "name": event.name, "args": loads(event.arguments)}
            return {"functionCall": call, **signed}
        if self._shows(event, reasoning=self._asked_for_reasoning) and event.text:
            return {"text": event.text, "thought": True, **signed}
        return {"text": "", **signed} if signed else None


def _usage(usage: Usage) -> Json:
    output = usage.output_tokens
    thoughts = min(usage.reasoning_tokens or 0, output or 0)
    return fields.present(
        promptTokenCount=usage.input_tokens,
        cachedContentTokenCount=usage.cached_tokens or None,
        candidatesTokenCount=None if output is None else output - thoughts,
        thoughtsTokenCount=thoughts or None,
        totalTokenCount=usage.total_tokens,
    )
