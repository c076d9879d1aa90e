"""A chat upstream's reply, into events. A whole message is read as one large delta."""

from collections.abc import Mapping
from typing import ClassVar, Literal

import msgspec

from shims import fields
from shims.dialects.chat.reasoning import (
    DETAILS,
    ThinkTags,
    reasoning_text,
    sealed_details,
    signature_in,
    thinking_text,
)
from shims.jsonio import Malformed, canonical, dumps_text
from shims.model import Content, Json, Reasoning, Stop, Text, Usage
from shims.notes import Notes
from shims.profile import Profile
from shims.wire.bill import service_tier
from shims.wire.open_call import OpenCall
from shims.wire.reader import Reader, UnknownEvent, details
from shims.wire.stop_words import likely_meaning

_PLAIN = {"role", "content"}
_KEYS_OF_A_CHUNK = ("choices", "usage", "x_groq", "error", "object")


class _TextDelta(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    content: str
    role: str | None = None


class _TextChoice(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    delta: _TextDelta
    index: Literal[0] = 0
    finish_reason: None = None
    logprobs: None = None


class _TextChunk(msgspec.Struct, gc=False):
    """A chunk with text and nothing else that matters. Most are, and a typed decoder reads them much faster."""

    choices: tuple[_TextChoice]
    usage: None = None
    x_groq: None = None
    error: None = None


_decode_text_chunk = msgspec.json.Decoder(_TextChunk).decode


class ChatReader(Reader):
    STOPS: ClassVar[Mapping[str, Stop]] = {
        **dict.fromkeys(("stop", "eos", "eos_token", "end_turn", "stop_sequence"), "end"),
        **dict.fromkeys(("tool_calls", "function_call", "tool_use"), "tool_calls"),
        **dict.fromkeys(("length", "model_length", "max_tokens", "model_context_window_exceeded"), "length"),
        **dict.fromkeys(("content_filter", "refusal", "sensitive"), "refusal"),
    }

    def __init__(self, profile: Profile, notes: Notes, *, forgiving: bool = False) -> None:
        super().__init__(profile, notes, forgiving=forgiving)
        self._by_index: dict[int | None, OpenCall] = {}
        self._latest: OpenCall | None = None
        self._details: list[Json] = []
        self._tags = ThinkTags() if profile.think_tags else None
        self._refused = False
        self._began = False
        self._last_chunk: Json | None = None

    def read(self, payload: bytes, *, whole: bool = False) -> list[Content]:
        if self._began and self._model and not (self.done or self._calls or self._tags):
            try:
                text = _decode_text_chunk(payload).choices[0].delta.content
            except (ValueError, RecursionError):
                return super().read(payload)
            if text:
                self.only_usage, self._has_spoken, self._last_chunk = False, True, None
                return [Text(text)]
        return super().read(payload, whole=whole)

    def _whole(self, doc: Json) -> None:
        if not doc.get("choices") and not doc.get("error"):
            if not (isinstance(doc.get("message"), str) or doc.get("detail")):
                raise Malformed("it has no 'choices'")
            self._fail(doc)
            return
        self._event(doc, "message")
        self._sentinel()

    def _event(self, doc: Json, holder: str = "delta") -> None:
        self._last_chunk = doc
        if doc.keys().isdisjoint(_KEYS_OF_A_CHUNK):
            raise UnknownEvent("it has no 'choices'")
        self._count(details(doc, "usage"))  # first, so that it is known even if the rest cannot be read
        if doc.get("service_tier"):
            self._tier = service_tier(doc)
        if not self._model:
            self._model, self.response_id = fields.string(doc, "model"), fields.json_text(doc, "id")
        choices = fields.objects(doc, "choices")
        for choice in choices:
            if choice.get("index") and len(choices) + self._began > 1:
                self._skip("a further choice")
                continue
            self._began = True
            self._delta(fields.obj(choice, holder), whole=holder == "message")
            if choice.get("finish_reason"):
                self._stop(self._finish_reason(choice))
            if "usage" in choice:  # Moonshot
                self._count(details(choice, "usage"))
            if choice.get("error"):
                self._fail(choice)
        if "x_groq" in doc:
            self._count(details(details(doc, "x_groq"), "usage"))
        if doc.get("usage"):
            self.only_usage = not choices and not doc.get("error")
        if doc.get("error") or doc.get("object") == "error":
            self._fail(doc)

    def _sentinel(self) -> None:
        """Some servers never give a finish reason, and end with `[DONE]` all the same."""
        if self._began and not self.closing:
            self._notes.add("repaired", "the upstream gave no finish reason; it was inferred")
            self._stop("refusal" if self._refused else "")
        self.done = self.closing

    def _hides_an_error(self) -> bool:
        """Ollama turns an error in mid-stream into a chunk with nothing in it, not even the model's name."""
        chunk = self._last_chunk or {}
        if chunk.get("model") != "" and chunk.get("system_fingerprint") != "fp_ollama":
            return False
        match chunk.get("choices"):
            case [{"delta": dict(delta)}]:
                return not any(value for key, value in delta.items() if key != "role")
        return False

    def _meaning(self, raw_stop: str) -> Stop:
        return super()._meaning(raw_stop.lower())  # gateways pass on Google's upper case

    def _delta(self, delta: Json, *, whole: bool) -> None:
        plain = delta.keys() <= _PLAIN
        if not plain:
            self._reasoning(delta)
        content = delta.get("content")
        if type(content) is str:
            self._text(content)
        else:
            for block in fields.objects(delta, "content"):
                self._block(block)
        if plain:
            return
        if refusal := fields.string(delta, "refusal"):
            self._refused = True
            self._emit(Text(refusal))
        for fragment in fields.objects(delta, "tool_calls"):
            self._fragment(fragment, whole=whole)
        if any((legacy := fields.obj(delta, "function_call")).values()) and not delta.get("tool_calls"):
            self._fragment({"function": legacy}, whole=whole)
        for extra in ("annotations", "executed_tools", "images"):
            if delta.get(extra):
                self._skip(extra)
        if details(delta, "audio").get("data"):
            self._skip("audio")

    def _reasoning(self, delta: Json) -> None:
        said = reasoning_text(delta)
        if said:
            self._emit(said)
        for detail in fields.objects(delta, DETAILS):
            self._keep_detail(detail)
            if not said and (text := fields.string(detail, "text") or fields.string(detail, "summary")):
                self._emit(Reasoning(text, DETAILS))
        if "extra_content" in delta and (seal := signature_in(delta)):
            self._emit(Reasoning("", seal.kind, seal))

    def _keep_detail(self, detail: Json) -> None:
        """Join the streamed pieces of one detail, since it must go back as the model wrote it."""
        last = self._details[-1] if self._details else {}
        if not last or "data" in detail or any(last.get(key) != detail.get(key) for key in ("type", "index")):
            self._details.append(dict(detail))
            return
        for key, value in detail.items():
            if key in ("text", "summary"):
                last[key] = fields.string(last, key) + fields.string(detail, key)
            elif value:
                last[key] = value

    def _block(self, block: Json) -> None:
        kind = fields.string(block, "type")
        if kind == "text":
            self._text(fields.string(block, "text"))
        elif kind != "thinking":
            self._skip(f"content of type '{kind}'")
        elif text := thinking_text(block):
            self._emit(Reasoning(text, "content"))

    def _text(self, text: str) -> None:
        if self._tags:
            self._split(*self._tags.feed(text))
        elif text:
            self._emit(Text(text))

    def _split(self, thought: str, text: str) -> None:
        if thought:
            self._emit(Reasoning(thought, "tags"))
        if text:
            self._emit(Text(text))

    def _fragment(self, fragment: Json, *, whole: bool) -> None:
        """Servers leave out `index`, send 0 for every call, or blank the id, so no one field can be trusted."""
        spec = fields.obj(fragment, "function")
        arguments = fields.json_text(spec, "arguments")
        if fragment.get("type") == "custom":
            spec = fields.obj(fragment, "custom")
            arguments = dumps_text({"input": fields.string(spec, "input")})
        call_id, name = fields.string(fragment, "id"), fields.string(spec, "name")
        index = fields.integer(fragment, "index")
        call = None if whole else self._continued(call_id, name, index)
        if call is None or self._opens_another(call, call_id, name, arguments, index):
            if not (call_id or name or arguments):
                return
            if call and self._forgiving and not call_id and _is_said_again(call, name, arguments):
                call_id = call.id
            if index is not None and index in self._by_index and not whole:
                self.irregularity = "several tool calls came under one index"
            call = self._open_call(call_id, name)
        elif arguments.strip() and call not in self._calls:
            self.irregularity = f"more came for the call of {call.name} after it had ended"
        if isinstance(spec.get("arguments"), dict) or (arguments == "null" and not call.arguments):
            self.irregularity = "a call's arguments were not a JSON object in a string"
        call.id, call.name = call.id or call_id, call.name or name
        call.fragments.append(arguments)
        call.seal = signature_in(fragment) or call.seal
        self._by_index[index] = self._latest = call

    def _continued(self, call_id: str, name: str, index: int | None) -> OpenCall | None:
        """The call that a fragment may belong to."""
        latest = self._latest
        if index is None:
            return latest
        if index in self._by_index or not (self._forgiving and latest) or latest.is_whole:
            return self._by_index.get(index)
        names_no_other = call_id == latest.id if call_id else not name
        if names_no_other:
            self._notes.repair(f"the fragments of one call of {latest.name} came under several indexes")
            return latest
        return None

    def _opens_another(self, call: OpenCall, call_id: str, name: str, arguments: str, index: int | None) -> bool:
        has_other_id = bool(call_id and call.id and call_id != call.id)
        if not (name and call.name):
            return has_other_id and call.is_whole
        if name != call.name or has_other_id or (index is None and not call_id):
            return True
        # The same name again: a repeat on each fragment, unless the call is complete and more arguments begin.
        if not call.is_whole or (call_id and not arguments.strip()):
            return False
        had_a_placeholder = call.arguments.strip() == "{}"
        is_open_at_its_index = index is not None and call in self._calls  # if the two differ, that is unrepairable
        return not (self._forgiving and call_id and (had_a_placeholder or is_open_at_its_index))

    def _finish_reason(self, choice: Json) -> str:
        reason = str(choice["finish_reason"])
        if self._refused:
            return "refusal"
        # OpenRouter says "tool_calls" for a reply that was cut off, and gives the provider's own word beside it.
        was_cut = likely_meaning(fields.json_text(choice, "native_finish_reason")) == "length"
        if self._forgiving and was_cut and self._meaning(reason) in ("end", "tool_calls"):
            self._notes.repair(f"the stop reason {reason!r} hid that the reply was cut off at the model's limit")
            return "length"
        return reason

    def _flush(self) -> None:
        if self._tags:
            self._split(*self._tags.close())
        if self._details:
            self._events.append(sealed_details(self._details))

    def _usage(self, raw: Json) -> Usage:
        prompt, output = fields.count(raw, "prompt_tokens"), fields.count(raw, "completion_tokens")
        about_prompt = details(raw, "prompt_tokens_details")
        cached = fields.count(about_prompt, "cached_tokens")
        if not cached:
            elsewhere = fields.count(raw, "prompt_cache_hit_tokens", "cached_tokens", "num_cached_tokens")
            cached = cached if elsewhere is None else elsewhere
        written = fields.count(about_prompt, "cache_write_tokens")
        if written and prompt is not None:  # OpenRouter can report the same tokens as both read and written
            written = max(min(written, prompt - (cached or 0)), 0)
        reasoning = fields.count(details(raw, "completion_tokens_details"), "reasoning_tokens")
        if prompt is not None and output is not None:
            # xAI and Google leave reasoning out of the completion count; only the total shows it.
            hidden = (fields.count(raw, "total_tokens") or 0) - prompt - output
            if hidden > 0 and (reasoning or hidden) == hidden:
                output, reasoning = output + hidden, hidden
        return Usage(prompt, cached, written, output, reasoning)


def _is_said_again(call: OpenCall, name: str, arguments: str) -> bool:
    return name == call.name and canonical(arguments) == canonical(call.arguments)
