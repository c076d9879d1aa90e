"""A Messages upstream's reply, into events."""

from collections.abc import Mapping
from typing import ClassVar

from shims import fields
from shims.dialects.messages.decode import SIGNATURE, reasoning_of
from shims.jsonio import Malformed
from shims.model import Json, Reasoning, ReasoningState, Stop, Text, Usage
from shims.notes import Notes
from shims.profile import Profile
from shims.wire.open_call import OpenCall
from shims.wire.reader import Reader, UnknownEvent, details


class MessagesReader(Reader):
    STOPS: ClassVar[Mapping[str, Stop]] = {
        **dict.fromkeys(("end_turn", "stop_sequence"), "end"),
        **dict.fromkeys(("max_tokens", "model_context_window_exceeded", "pause_turn"), "length"),
        **dict.fromkeys(("compaction", "server_timeout"), "length"),
        "tool_use": "tool_calls",
        "refusal": "refusal",
    }

    def __init__(self, profile: Profile, notes: Notes, *, forgiving: bool = False) -> None:
        super().__init__(profile, notes, forgiving=forgiving)
        self._open: dict[int | None, OpenCall] = {}
        self._signature = ""

    def _whole(self, doc: Json) -> None:
        if doc.get("error"):
            self._fail(doc)
            return
        if "content" not in doc:
            raise Malformed("it has no 'content'")
        self._head(doc)
        self._stop(fields.json_text(doc, "stop_reason"))

    def _event(self, doc: Json) -> None:
        match doc.get("type"):
            case "content_block_delta":
                self._delta(fields.obj(doc, "delta"), fields.integer(doc, "index"))
            case "message_start":
                self._head(fields.obj(doc, "message"))
            case "content_block_start":
                self._block(fields.obj(doc, "content_block"), fields.integer(doc, "index"))
            case "content_block_stop":
                self._seal()
            case "message_delta":
                self._count(details(doc, "usage"))
                if reason := fields.json_text(fields.obj(doc, "delta"), "stop_reason"):
                    self._stop(reason)
            case "message_stop":
                self.done = True
            case kind if str(kind).endswith("error") or doc.get("error"):  # llama.cpp sends the error with no wrapper
                self._fail(doc)
            case kind if kind != "ping":
                raise UnknownEvent(f"its type is {kind}")

    def _head(self, message: Json) -> None:
        self._model, self.response_id = fields.string(message, "model"), fields.string(message, "id")
        self._count(details(message, "usage"))
        for block in fields.blocks(message, "content"):
            self._block(block, None)
            self._seal()

    def _block(self, block: Json, index: int | None) -> None:
        self._open.pop(index, None)
        match kind := fields.string(block, "type"):
            case "text":
                self._delta({"text": fields.string(block, "text")}, index)
            case "thinking":
                self._delta(block, index)
            case "redacted_thinking":
                self._emit(reasoning_of(block))
            case "tool_use":
                call = self._open[index] = self._open_call(fields.string(block, "id"), fields.string(block, "name"))
                if block.get("input") or index is None:  # in a stream, {} only stands in for the deltas to come
                    call.fragments.append(fields.json_text(block, "input"))
            case _:
                self._skip(kind)

    def _delta(self, delta: Json, index: int | None) -> None:
        if text := fields.string(delta, "text"):
            self._emit(Text(text))
        elif text := fields.string(delta, "thinking"):
            self._emit(Reasoning(text))
        elif "partial_json" in delta and index in self._open:
            self._open[index].fragments.append(fields.string(delta, "partial_json"))
        elif "citation" in delta:
            self._skip("citations")
        self._signature += fields.string(delta, "signature")

    def _seal(self) -> None:
        if self._signature:
            self._emit(Reasoning("", seal=ReasoningState(SIGNATURE, self._signature)))
            self._signature = ""

    def _usage(self, raw: Json) -> Usage:
        fresh = fields.count(raw, "input_tokens")
        cached, written = fields.count(raw, "cache_read_input_tokens"), fields.count(raw, "cache_creation_input_tokens")
        total = None if fresh is None else fresh + (cached or 0) + (written or 0)
        thinking = fields.count(details(raw, "output_tokens_details"), "thinking_tokens")
        for_an_hour = fields.count(details(raw, "cache_creation"), "ephemeral_1h_input_tokens")
        return Usage(total, cached, written, fields.count(raw, "output_tokens"), thinking, for_an_hour or None)

    def _compaction(self, raw: Json) -> Usage | None:
        iterations = raw.get("iterations")
        if type(iterations) is not list:
            return None
        used = [self._usage(each) for each in iterations if type(each) is dict and each.get("type") == "compaction"]
        return sum(used, Usage()) if used else None
