"""A Gemini upstream's reply, into events. A whole reply has the shape of one chunk."""

from collections.abc import Mapping
from typing import ClassVar

from shims import fields
from shims.dialects.gemini.decode import media_of, seal_of
from shims.dialects.gemini.partial_args import PartialArgs
from shims.jsonio import dumps_text
from shims.model import Content, End, Failure, Json, Mistake, Reasoning, Stop, Text, Usage
from shims.wire.open_call import OpenCall
from shims.wire.reader import Reader, UnknownEvent, details

_BLOCKED = (
    *("SAFETY", "RECITATION", "LANGUAGE", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "MODEL_ARMOR"),
    *("ESCALATION", "PUP_LIMITED_DISABLED"),
    *("IMAGE_SAFETY", "IMAGE_PROHIBITED_CONTENT", "IMAGE_RECITATION"),
    *("6", "7", "8", "11"),  # the Gemini API and Vertex give these numbers to different filters
)
_MALFORMED = "MALFORMED_FUNCTION_CALL"
# Protobuf's JSON may give an enum as its number. The two APIs agree on these.
_NUMBERED = {"1": "STOP", "2": "MAX_TOKENS", "3": "SAFETY", "4": "RECITATION", "5": "OTHER"}
_KEYS_OF_A_CHUNK = ("candidates", "usageMetadata", "promptFeedback", "modelVersion")


class GeminiReader(Reader):
    STOPS: ClassVar[Mapping[str, Stop]] = {
        "STOP": "end",
        **dict.fromkeys(("MAX_TOKENS", "CONTINUATION", "TOO_MANY_TOOL_CALLS"), "length"),
        **dict.fromkeys(_BLOCKED, "refusal"),
    }

    _streamed: tuple[OpenCall, PartialArgs] | None = None
    _prompt_blocked = False
    _finish_message = ""

    def _whole(self, doc: Json) -> None:
        self._event(doc)
        if doc.get("candidates") and not self.closing:  # the document is whole, so nothing was cut off
            self._notes.add("repaired", "the upstream gave no finish reason; it was inferred")
            self._stop("")

    def _event(self, doc: Json) -> None:
        if doc.get("error"):
            self._fail(doc)
            return
        if doc.keys().isdisjoint(_KEYS_OF_A_CHUNK):
            raise UnknownEvent("it has no 'candidates'")
        if not self._model:
            self._model, self.response_id = fields.string(doc, "modelVersion"), fields.string(doc, "responseId")
        self._count(details(doc, "usageMetadata"))
        if reason := _enum(fields.obj(doc, "promptFeedback"), "blockReason"):
            self._prompt_blocked = True
            self._stop(reason)
        for candidate in fields.objects(doc, "candidates"):
            if candidate.get("index"):
                self._skip("a further candidate")
                continue
            for part in fields.objects(fields.obj(candidate, "content"), "parts"):
                self._part(part)
            if candidate.get("groundingMetadata"):
                self._skip("grounding sources")
            if reason := _enum(candidate, "finishReason"):
                self._finish_message = fields.json_text(candidate, "finishMessage")
                # The APIs number this reason differently, but both name it in the message.
                is_malformed = self._finish_message.startswith("Malformed function call")
                self._stop(_MALFORMED if is_malformed else _NUMBERED.get(reason, reason))

    def close(self, broken: Failure | None = None) -> tuple[list[Content], End]:
        events, end = super().close(broken)
        if self._forgiving and self._raw_stop == _MALFORMED:
            return events, end.with_mistake(Mistake("it is not well formed", self._finish_message))
        return events, end

    def _meaning(self, raw_stop: str) -> Stop:
        if raw_stop == "UNEXPECTED_TOOL_CALL" and self.has_calls:
            self._notes.add("repaired", "a well-formed call was delivered although it ended in UNEXPECTED_TOOL_CALL")
            return "tool_calls"
        return "refusal" if self._prompt_blocked else super()._meaning(raw_stop)

    def _part(self, part: Json) -> None:
        seal, text = seal_of(part), fields.string(part, "text")
        if part.get("functionCall") is not None:
            call = self._call(fields.obj(part, "functionCall"))
            call.seal = seal or call.seal
            return
        if part.get("thought"):
            if text or seal:
                self._emit(Reasoning(text, seal=seal))
            return
        if text:
            self._emit(Text(text))
        elif attached := media_of(part):
            self._emit(attached)
        elif others := sorted(part.keys() - {"text", "thought", "thoughtSignature"}):
            self._skip(others[0])  # run by the provider, and its signature belongs to it
            return
        if seal:
            self._emit(Reasoning("", "after", seal))

    def _call(self, spec: Json) -> OpenCall:
        name = fields.string(spec, "name")
        if name or self._streamed is None:
            self._settle()
            self._streamed = self._open_call(fields.string(spec, "id"), name), PartialArgs()
        call, args = self._streamed
        args.value.update(fields.obj(spec, "args"))
        for piece in fields.objects(spec, "partialArgs"):
            args.add(piece)
        if not spec.get("willContinue"):
            self._settle()
        return call

    def _settle(self, *, complete: bool = True) -> None:
        if self._streamed:
            call, args = self._streamed
            call.fragments.append(dumps_text(args.value) if complete and not args.open_path else "{")
            self._streamed = None

    def _flush(self) -> None:
        self._settle(complete=self._raw_stop == "STOP")

    def _usage(self, raw: Json) -> Usage:
        prompt, thoughts = fields.count(raw, "promptTokenCount"), fields.count(raw, "thoughtsTokenCount")
        answer = fields.count(raw, "candidatesTokenCount")
        if prompt is None and answer is None and thoughts is None:
            return Usage()
        if prompt is not None:
            prompt += fields.count(raw, "toolUsePromptTokenCount") or 0
        output = (answer or 0) + (thoughts or 0)
        # Some versions count thoughts among the candidates; the total tells which this is.
        by_total = (fields.count(raw, "totalTokenCount") or 0) - (prompt or 0)
        if max(thoughts or 0, 1) <= by_total < output:
            output = by_total
        return Usage(prompt, fields.count(raw, "cachedContentTokenCount"), None, output, thoughts)


def _enum(doc: Json, key: str) -> str:
    """The name or the number of an enum's value. Empty if the value is unspecified."""
    value = fields.json_text(doc, key)
    return "" if value == "0" or value.endswith("_UNSPECIFIED") else value
