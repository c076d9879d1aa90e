"""A Responses upstream's reply, into events.

Text is passed on from deltas. Everything else is taken from an item when it is done, or from the final response if
the server never said so. Items are told apart by position, because some gateways change their ids on every event.
"""

from collections.abc import Mapping
from typing import ClassVar

from shims import fields
from shims.dialects.responses import tools
from shims.dialects.responses.decode import reasoning_of
from shims.jsonio import Malformed
from shims.model import Json, Reasoning, Stop, Text, Usage
from shims.notes import Notes
from shims.profile import Profile
from shims.wire.bill import service_tier
from shims.wire.reader import Reader, UnknownEvent, details

_LAST_EVENTS = {f"response.{status}" for status in ("completed", "done", "incomplete", "failed", "cancelled")}


class ResponsesReader(Reader):
    STOPS: ClassVar[Mapping[str, Stop]] = {
        "completed": "end",
        **dict.fromkeys(("max_output_tokens", "max_tokens", "incomplete"), "length"),
        **dict.fromkeys(("max_messages", "steered", "reasoning_deadline_exceeded"), "length"),
        **dict.fromkeys(("content_filter", "refusal"), "refusal"),
    }

    def __init__(self, profile: Profile, notes: Notes, *, forgiving: bool = False) -> None:
        super().__init__(profile, notes, forgiving=forgiving)
        self._spoken: dict[int | None, str] = {}  # items whose text came as deltas, and in which form
        self._arguments: dict[int | None, list[str]] = {}
        self._added: dict[int | None, Json] = {}
        self._finished = 0
        self._refused = False

    def _whole(self, doc: Json) -> None:
        if "output" not in doc and not doc.get("error"):
            raise Malformed("it has no 'output'")
        self._response(doc, "completed")

    def _event(self, doc: Json) -> None:
        index = fields.integer(doc, "output_index")
        match kind := fields.string(doc, "type"):
            case "response.output_text.delta" | "response.refusal.delta":
                self._refused |= kind == "response.refusal.delta"
                self._say(index, Text(fields.string(doc, "delta"), fields.string(self._added.get(index, {}), "phase")))
            case "response.reasoning_summary_text.delta":
                self._say(index, Reasoning(fields.string(doc, "delta"), "summary"))
            case "response.reasoning_text.delta" | "response.reasoning.delta":
                self._say(index, Reasoning(fields.string(doc, "delta"), "content"))
            case "response.reasoning_summary_part.added" if index in self._spoken:
                self._say(index, Reasoning("\n\n", "summary"))
            case "response.function_call_arguments.delta":
                self._arguments.setdefault(index, []).append(fields.string(doc, "delta"))
            case "response.created":
                self.response_id = fields.string(fields.obj(doc, "response"), "id")
            case "response.output_item.added":
                self._added[index] = fields.obj(doc, "item")
            case "response.output_item.done":
                self._item(fields.obj(doc, "item"), index)
            case _ if kind in _LAST_EVENTS:
                self._response(fields.obj(doc, "response"), kind.removeprefix("response.").replace("done", "completed"))
            case _ if kind == "error" or doc.get("error"):
                self._fail(doc)
                self.done = False  # `response.failed` follows, and that is the one that Codex reads
            case _ if not kind.startswith("response."):
                raise UnknownEvent(f"its type is {kind or None}")

    def _say(self, index: int | None, event: Text | Reasoning) -> None:
        if event.text:
            self._spoken[index] = event.form if isinstance(event, Reasoning) else "text"
            self._emit(event)

    def _item(self, item: Json, index: int | None) -> None:
        self._finished += 1
        self._added.pop(index, None)
        spoken, kind = self._spoken.pop(index, None) or self._spoken.pop(None, None), fields.string(item, "type")
        if kind == "reasoning":
            whole = reasoning_of(item)
            self._emit(Reasoning("", spoken, whole.seal) if spoken else whole)
        elif kind == "message":
            for block in fields.blocks(item, "content"):
                self._refused |= block.get("type") == "refusal"
                if block.get("annotations"):
                    self._skip("annotations")
                if not spoken and (text := fields.string(block, "text") or fields.string(block, "refusal")):
                    self._emit(Text(text, fields.string(item, "phase")))
        elif kind in tools.CALL_TYPES and not tools.runs_at_provider(item):
            # We offer no namespaces. A provider that reports one made it up for a deferred tool, after its name.
            made_up = item.get("namespace") == item.get("name")
            name = fields.string(item, "name") if made_up and "name" in item else tools.call_name(item)
            call = self._open_call(fields.string(item, "call_id"), name)
            streamed = self._arguments.pop(index, [])
            call.fragments += [arguments] if (arguments := tools.call_arguments(item)) else streamed
        else:
            self._skip(kind)

    def _response(self, response: Json, default_status: str) -> None:
        self._model, self.response_id = fields.string(response, "model"), fields.string(response, "id")
        self._count(details(response, "usage"))
        self._tier = service_tier(response)
        output = fields.objects(response, "output")
        unfinished = self._added if len(output) <= self._finished else dict(list(enumerate(output))[self._finished :])
        for index, item in list(unfinished.items()):
            self._item(item, index)
        status = fields.json_text(response, "status") or default_status
        reason = fields.json_text(fields.obj(response, "incomplete_details"), "reason")
        self._stop(reason or ("refusal" if self._refused and status == "completed" else status))
        self.done = True
        if response.get("error"):
            self._fail(response)

    def _usage(self, raw: Json) -> Usage:
        about_input = details(raw, "input_tokens_details")
        return Usage(
            fields.count(raw, "input_tokens"),
            fields.count(about_input, "cached_tokens"),
            fields.count(about_input, "cache_write_tokens"),
            fields.count(raw, "output_tokens"),
            fields.count(details(raw, "output_tokens_details"), "reasoning_tokens"),
        )
