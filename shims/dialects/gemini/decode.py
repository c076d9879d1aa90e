"""A Gemini client's request, into the normalized model."""

from typing import Self

from shims import fields
from shims.dialect import Route
from shims.dialects.gemini.spelling import PLACEHOLDER_SIGNATURE, SIGNATURE, camel, json_schema, section, sections
from shims.fitting import media
from shims.fitting.schemas import for_arguments
from shims.jsonio import Malformed
from shims.model import (
    Json,
    Media,
    Output,
    Part,
    Reasoning,
    ReasoningState,
    Request,
    Role,
    Text,
    Thinking,
    Tool,
    ToolCall,
    ToolChoice,
    ToolResult,
)
from shims.notes import Notes
from shims.wire.transcript import Transcript

KNOBS = {
    "temperature": "temperature",
    "top_p": "topP",
    "seed": "seed",
    "top_k": "topK",
    "frequency_penalty": "frequencyPenalty",
    "presence_penalty": "presencePenalty",
}
_KNOWN = {"model", "contents", "systemInstruction", "tools", "toolConfig", "generationConfig", "cachedContent"}
_KNOWN_CONFIG = {
    *KNOBS.values(),
    *("maxOutputTokens", "stopSequences", "thinkingConfig", "candidateCount"),
    *("responseMimeType", "responseSchema", "responseJsonSchema"),
}
_ROLES: dict[str, Role] = {"model": "assistant", "assistant": "assistant", "system": "system"}
_PROVIDER_FILES = ("gs://", "files/", "https://generativelanguage.googleapis.com/")


def decode(doc: Json, route: Route, notes: Notes) -> Request:
    doc = camel(doc)
    if route.kind == "count":  # which may wrap a whole request
        doc = section(doc, "generateContentRequest") or doc
    if doc.get("contents") is None:
        raise Malformed("the request needs 'contents'")
    config = section(doc, "generationConfig")
    notes.drop_unknown(doc, _KNOWN)
    notes.drop_unknown(config, _KNOWN_CONFIG, "generationConfig.")
    if (fields.integer(config, "candidateCount") or 1) > 1:
        notes.add("clamped", "candidateCount to 1")
    request = Request(
        model=route.model,
        system=_system(doc),
        tool_choice=_tool_choice(section(section(doc, "toolConfig"), "functionCallingConfig")),
        output=_output(config, notes),
        thinking=_thinking(section(config, "thinkingConfig")),
        sampling=fields.sampling(config, KNOBS),
        max_tokens=fields.integer(config, "maxOutputTokens"),
        stop=fields.strings(config, "stopSequences"),
        stream=route.shape != "whole",
    )
    if doc.get("cachedContent"):
        request.add("user", [media.gap("cached content held by Google", notes)])
    for tool in sections(doc, "tools"):
        request.tools += [_tool(spec) for spec in sections(tool, "functionDeclarations")]
        request.hosted_tools += [key for key in tool if key != "functionDeclarations" and tool[key] is not None]
    GeminiTranscript(request, notes).add(fields.objects(doc, "contents"))
    return request


def _system(doc: Json) -> list[str]:
    if isinstance(doc.get("systemInstruction"), str):
        return [doc["systemInstruction"]]
    contents = sections(doc, "systemInstruction")
    return [fields.string(part, "text") for content in contents for part in sections(content, "parts")]


def _tool(spec: Json) -> Tool:
    schema = for_arguments(json_schema(spec, "parametersJsonSchema", "parameters"))
    return Tool(fields.required(spec, "name", "a function declaration"), fields.string(spec, "description"), schema)


def _tool_choice(config: Json) -> ToolChoice | None:
    names = tuple(fields.strings(config, "allowedFunctionNames"))
    match fields.json_text(config, "mode").upper():
        case "":
            return None
        case "NONE" | "3":  # protobuf's JSON may give an enum as its number
            return ToolChoice("none")
        case "ANY" | "2":
            return ToolChoice("required", names)
    return ToolChoice("auto", names)


def _output(config: Json, notes: Notes) -> Output | None:
    mime = fields.string(config, "responseMimeType")
    schema = json_schema(config, "responseJsonSchema", "responseSchema")
    if mime == "application/json" or (schema and not mime):
        return Output(schema or None)
    if mime not in ("", "text/plain"):
        notes.add("dropped", f"the demand for {mime} output")
    return None


def _thinking(config: Json) -> Thinking | None:
    if not config:
        return None
    shown = bool(config.get("includeThoughts"))
    budget = fields.integer(config, "thinkingBudget")
    level = fields.string(config, "thinkingLevel").lower()
    if budget == 0:
        return Thinking("none", shown=shown)
    if level.endswith("unspecified"):
        level = ""
    if budget is not None and budget < 0:  # the model decides
        budget = None
    return Thinking(level, budget, shown)


def seal_of(part: Json) -> ReasoningState | None:
    signature = fields.string(part, "thoughtSignature")
    return ReasoningState(SIGNATURE, signature) if signature and signature != PLACEHOLDER_SIGNATURE else None


def media_of(part: Json) -> Media | None:
    if blob := section(part, "inlineData"):
        data = media.standard_base64(fields.string(blob, "data"))
        mime = fields.string(blob, "mimeType") or "application/octet-stream"
        return Media(mime, data, name=fields.string(blob, "displayName"))
    if file := section(part, "fileData"):
        uri = fields.required(file, "fileUri", "fileData")
        mime = fields.string(file, "mimeType") or media.guess_mime(uri, "application/octet-stream")
        return Media(mime, file_id=uri) if uri.startswith(_PROVIDER_FILES) else Media(mime, url=uri)
    return None


def role_of(content: Json, parts: list[Json]) -> Role:
    role = fields.string(content, "role")
    if not role and any("functionCall" in part for part in parts):
        return "assistant"
    return _ROLES.get(role, "user")


class GeminiTranscript(Transcript):
    """Ids are optional in Gemini. A call without one is named for its position, and answered first in, first out."""

    def __init__(self, request: Request, notes: Notes) -> None:
        super().__init__(request, notes)
        self._calls = 0
        self._unanswered: list[ToolCall] = []
        self._was_model = False

    def copy(self) -> Self:
        twin = super().copy()
        twin._unanswered = list(self._unanswered)
        return twin

    def _add_item(self, item: Json) -> None:
        parts = sections(item, "parts")
        role = role_of(item, parts)
        is_model = role == "assistant"
        if is_model and not self._was_model:
            self._unanswered = []
        read = [each for part in parts for each in self._parts(part)]
        if not is_model:
            self._pair([each for each in read if isinstance(each, ToolResult)])
        self.request.add(role, read)
        self._was_model = is_model

    def _parts(self, part: Json) -> list[Part]:
        if len(part) == 1 and type(part.get("text")) is str:
            return [Text(part["text"])]
        seal = seal_of(part) if "thoughtSignature" in part else None
        if "functionCall" in part and (spec := section(part, "functionCall")):
            call_id = fields.string(spec, "id") or f"call_{self._calls}"
            name = fields.required(spec, "name", "a functionCall")
            call = ToolCall(call_id, name, fields.json_text(spec, "args") or "{}", seal=seal)
            self._calls += 1
            self._unanswered.append(call)
            return [call]
        if spec := section(part, "functionResponse"):
            return [result_of(spec)]
        if part.get("thought"):
            return [Reasoning(fields.string(part, "text"), seal=seal)]
        sealed: list[Part] = [Reasoning("", seal=seal)] if seal else []
        if part.get("text") is not None:
            return [Text(fields.string(part, "text")), *sealed]
        if attached := media_of(part):
            return [attached, *sealed]
        self.notes.drop_unknown(part, ("thoughtSignature", "thought"), "parts[].")
        return sealed

    def _pair(self, results: list[ToolResult]) -> None:
        if results and [result.call_id for result in results] == [call.id for call in self._unanswered]:
            self._unanswered = []
            return
        unmatched = []
        for result in results:  # ids first, so that a result without one cannot take another's call
            if not self._claim(result, [call for call in self._unanswered if call.id == result.call_id]):
                unmatched.append(result)
        for result in unmatched:
            self._claim(result, [call for call in self._unanswered if call.name == result.name])

    def _claim(self, result: ToolResult, candidates: list[ToolCall]) -> bool:
        if candidates:
            result.call_id = candidates[0].id
            self._unanswered.remove(candidates[0])
        return bool(candidates)


def result_of(spec: Json) -> ToolResult:
    response = spec.get("response")
    is_error = type(response) is dict and bool(response.get("error"))
    if type(response) is dict and len(response) == 1 and ("output" in response or "error" in response):
        [response] = response.values()
    text = fields.json_text({"response": response}, "response")
    attached = filter(None, map(media_of, sections(spec, "parts")))
    return ToolResult(fields.string(spec, "id"), [Text(text), *attached], is_error, fields.string(spec, "name"))
