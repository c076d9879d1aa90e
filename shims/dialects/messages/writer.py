"""Events and errors, for a Messages client. One block is open at a time, and each is stopped before the next."""

from msgspec.structs import replace

from shims import fields
from shims.dialects.messages.encode import thinking_block
from shims.ids import mint
from shims.jsonio import dumps, loads
from shims.model import Content, End, Failure, Json, Reasoning, Reply, Text, ToolCall, Usage, continues
from shims.wire.framing import named_event
from shims.wire.writer import Writer

OVERFLOW_WORDS = "prompt is too long"  # Claude Code compacts when it reads this

_PINGS_PER_DELTA = 4
_TEXT_DELTA = (
    b"event: content_block_delta\n"
    b'data: {"type":"content_block_delta","index":%d,"delta":{"type":"text_delta","text":%b}}\n\n'
)
_STOP = {"end": "end_turn", "tool_calls": "tool_use", "length": "max_tokens", "refusal": "refusal"}
_EMPTY: Json = {"text": "", "thinking": "", "signature": "", "input": {}}  # as a block starts; deltas fill these in
_ERROR_TYPES = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    503: "overloaded_error",
    504: "timeout_error",
    529: "overloaded_error",
}


def error(failure: Failure) -> tuple[int, Json]:
    status, message = failure.status, failure.message
    if failure.kind == "overflow" and OVERFLOW_WORDS not in message:
        message = f"{OVERFLOW_WORDS}: {message}"
    kind = _ERROR_TYPES.get(status, "api_error" if status >= 500 else "invalid_request_error")
    return status, {"type": "error", "error": {"type": kind, "message": message}}


class MessagesWriter(Writer):
    _index = -1
    _latest: Content | None = None  # the last event of the open block
    _pings = 0  # since the last event
    _resumed = False

    def resume(self, frames: int, response_id: str) -> None:
        self._resumed = True

    def start(self) -> bytes:
        return named_event({"type": "message_start", "message": self._message([], None, None)})

    def event(self, event: Content) -> bytes:
        more = self._latest is not None and continues(self._latest, event)
        if more and type(event) is Text:  # as nearly every event is
            self._pings = 0
            return _TEXT_DELTA % (self._index, dumps(event.text))
        if not self._visible(event, more):
            return b""
        out = b""
        if not more:
            out = self._stop_block()
            self._index += 1
            empty = {key: _EMPTY.get(key, value) for key, value in self._block(event).items()}
            out += named_event({"type": "content_block_start", "index": self._index, "content_block": empty})
        self._latest = event
        self._pings = 0
        if isinstance(event, ToolCall):
            return out + self._delta(type="input_json_delta", partial_json=event.arguments) + self._stop_block()
        if isinstance(event, Text):
            return out + self._delta(type="text_delta", text=event.text)
        if isinstance(event, Reasoning) and event.text:
            return out + self._delta(type="thinking_delta", thinking=event.text)
        return out

    def end(self, end: End) -> bytes:
        delta = {"stop_reason": _STOP[end.stop], "stop_sequence": None}
        closing = named_event({"type": "message_delta", "delta": delta, "usage": self._usage(end)})
        return self._stop_block() + closing + named_event({"type": "message_stop"})

    def fail(self, failure: Failure) -> bytes:
        return named_event(error(failure)[1])

    def keepalive(self) -> bytes:
        """Claude Code gives up on a stream of pings alone, as when a call's arguments take minutes. Deltas count."""
        self._pings += 1
        if self._pings % _PINGS_PER_DELTA or self._resumed:
            return named_event({"type": "ping"})
        if isinstance(self._latest, Reasoning) and self._latest.seal is None:
            return self._delta(type="thinking_delta", thinking="")
        return self.event(replace(self._latest, text="") if isinstance(self._latest, Text) else Text(""))

    def whole(self, reply: Reply) -> Json:
        blocks = [self._block(part) for part in reply.parts if self._visible(part, False)]
        return self._message(blocks, _STOP[reply.end.stop], self._usage(reply.end))

    def _visible(self, event: Content, more: bool) -> bool:
        if isinstance(event, Reasoning) and not (event.text or event.seal or more):
            return False
        return self._shows(event, reasoning=self._asked_for_reasoning)

    def _block(self, part: Content) -> Json:
        if isinstance(part, Reasoning):
            # Our own mark as the signature leads back to this reply, and tells a later tap not to pass it on.
            return thinking_block(part, mint("shimtap", self._identity.seed))
        if isinstance(part, ToolCall):
            return {"type": "tool_use", "id": part.id, "name": part.name, "input": loads(part.arguments)}
        assert isinstance(part, Text)
        return {"type": "text", "text": part.text}

    def _delta(self, **delta: str) -> bytes:
        return named_event({"type": "content_block_delta", "index": self._index, "delta": delta})

    def _stop_block(self) -> bytes:
        latest, self._latest = self._latest, None
        if latest is None:
            return b""
        signature = self._block(latest).get("signature") if isinstance(latest, Reasoning) else None
        out = self._delta(type="signature_delta", signature=signature) if signature else b""
        return out + named_event({"type": "content_block_stop", "index": self._index})

    def _message(self, content: list[Json], stop: str | None, usage: Json | None) -> Json:
        return {
            "id": mint("msg", self._identity.seed),
            "type": "message",
            "role": "assistant",
            "model": self._request.model,
            "content": content,
            "stop_reason": stop,
            "stop_sequence": None,
            "usage": usage or {"input_tokens": 0, "output_tokens": 0},
        }

    def _usage(self, end: End) -> Json:
        usage = end.usage or Usage()
        if end.usage is None:
            self._notes.add("added", "zero token counts for the client, whose dialect demands some")
        total = usage.input_tokens or 0
        cached = min(usage.cached_tokens or 0, total)
        written = min(usage.cache_write_tokens or 0, total - cached)
        return fields.present(
            input_tokens=total - cached - written,
            cache_read_input_tokens=cached,
            cache_creation_input_tokens=written,
            output_tokens=usage.output_tokens or 0,
            output_tokens_details=fields.present(thinking_tokens=usage.reasoning_tokens),
        )
