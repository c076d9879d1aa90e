"""A fitted request, for a Gemini upstream."""

import re

from shims import fields
from shims.dialects.gemini.spelling import PLACEHOLDER_SIGNATURE, SIGNATURE
from shims.fitting import efforts, media, schemas
from shims.fitting.fit import arguments_object
from shims.model import Json, Media, Message, Reasoning, Request, Text, Tool, ToolCall, ToolResult
from shims.notes import Notes
from shims.profile import Feature, Profile

_MODES = {"auto": "AUTO", "none": "NONE", "required": "ANY"}
_MAX_STOPS = 5
_LEVELS = ("low", "medium", "high")  # from Gemini 3 on, thinking cannot be turned off
_LEAST_BUDGET = 512  # the least and the most that every 2.5 model takes
_MOST_BUDGET = 24576


def encode_turns(turns: list[Message], model: str, profile: Profile, notes: Notes) -> list[Json]:
    contents = _Contents(_generation_of(model), notes)
    return [content for turn in turns for content in contents.of(turn)]


def _generation_of(model: str) -> int | None:
    version = re.search(r"gemini-(\d{1,3})", model)
    return int(version[1]) if version else None


def encode(request: Request, turns: list[Json], profile: Profile, notes: Notes) -> Json:
    choice = request.tool_choice
    calling = choice and fields.present(mode=_MODES[choice.mode], allowedFunctionNames=list(choice.names))
    if request.parallel_calls is False:
        notes.add("dropped", "the ban on parallel tool calls, which Gemini has no field for")
    if any(tool.strict for tool in request.tools):
        notes.add("dropped", "strict mode of tools")
    if len(request.stop) > _MAX_STOPS:
        notes.add("clamped", f"stop sequences to the first {_MAX_STOPS}")
    system = list(request.system)
    output_format = _output_format(request, system, profile, notes)
    return fields.present(
        systemInstruction=fields.present(parts=[{"text": text} for text in system]),
        tools=_tools(request),
        contents=turns,
        toolConfig=calling and {"functionCallingConfig": calling},
        generationConfig=fields.present(
            maxOutputTokens=request.max_tokens,
            stopSequences=request.stop[:_MAX_STOPS],
            **output_format,
            thinkingConfig=_thinking(request, _generation_of(request.model), profile, notes),
        ),
    )


def _output_format(request: Request, system: list[str], profile: Profile, notes: Notes) -> Json:
    output = request.output
    if output is None:
        return {}
    if not profile.refuses(Feature.JSON_SCHEMA):
        return {"responseMimeType": "application/json", "responseJsonSchema": output.schema}
    system.append(schemas.as_instruction(output))
    notes.add("added", "the demand for JSON, in words, to the system prompt")
    return {"responseMimeType": "application/json"}


def _tools(request: Request) -> list[Json]:
    tools: list[Json] = []
    if request.tools:
        tools.append({"functionDeclarations": [_tool(tool) for tool in request.tools]})
    if request.hosted_tools:
        tools.append({"googleSearch": {}})
    return tools


def _tool(tool: Tool) -> Json:
    # `parameters` takes a small subset of JSON Schema; this field takes all of it.
    return {**fields.present(name=tool.name, description=tool.description), "parametersJsonSchema": tool.schema}


def _thinking(request: Request, generation: int | None, profile: Profile, notes: Notes) -> Json | None:
    thinking = request.thinking
    if thinking is None:
        return None
    takes_levels = (generation or 0) >= 3 and not profile.refuses(Feature.EFFORT)
    if takes_levels and thinking.effort:
        level = efforts.nearest(thinking.effort, [e for e in profile.efforts or _LEVELS if e != efforts.OFF], notes)
        return fields.present(includeThoughts=thinking.shown, thinkingLevel=level.upper())
    if thinking.off:
        if efforts.OFF in (profile.efforts or efforts.USUAL):
            return {"thinkingBudget": 0}
        notes.add("clamped", f"thinking budget from 0 to {_LEAST_BUDGET}, since this model always thinks")
        return {"thinkingBudget": _LEAST_BUDGET}
    budget = thinking.tokens and min(thinking.tokens, _MOST_BUDGET)
    if thinking.budget and budget != thinking.budget:
        notes.add("clamped", f"thinking budget from {thinking.budget} to {budget}")
    return fields.present(includeThoughts=thinking.shown, thinkingBudget=budget)


class _Contents:
    """Writes the turns of one conversation, in the form that this generation of models takes."""

    def __init__(self, generation: int | None, notes: Notes) -> None:
        self._legacy = generation is not None and generation < 3
        self._takes_ids = generation is not None and generation >= 3
        self._notes = notes
        self._sent_ids: set[str] = set()

    def of(self, turn: Message) -> list[Json]:
        if turn.role == "assistant":
            return [{"role": "model", "parts": self._model_parts(turn)}]
        responses = [self._response(result) for result in turn.results]
        beside = [item for result in turn.results for item in result.media if not self._nests(item)]
        said = [self._part(part) for part in (*beside, *turn.parts) if isinstance(part, Text | Media)]
        if responses and said and not self._legacy:
            # Recent models take a content with anything after a function response for a turn of their own.
            return [{"role": "user", "parts": responses}, {"role": "user", "parts": said}]
        return [{"role": "user", "parts": [*responses, *said]}]

    def _model_parts(self, turn: Message) -> list[Json]:
        parts: list[Json] = []
        for part in turn.parts:
            seal = part.seal if isinstance(part, Reasoning | ToolCall) else None
            signed = {"thoughtSignature": seal.data} if seal and seal.kind == SIGNATURE else {}
            if isinstance(part, ToolCall):
                parts.append({"functionCall": self._call(part, turn.native), **signed})
            elif isinstance(part, Text | Media):
                parts.append(self._part(part))
            elif isinstance(part, Reasoning) and not signed:
                self._notes.add("dropped", "earlier reasoning text, which this upstream does not take back")
            elif isinstance(part, Reasoning) and part.text:
                parts.append({"text": part.text, "thought": True, **signed})
            elif parts and parts[-1].keys() <= {"text", "inlineData"}:  # it was issued on the part before it
                parts[-1].update(signed)
            else:
                parts.append({"text": "", **signed})
        first = next((part for part in parts if "functionCall" in part), None)
        if first and "thoughtSignature" not in first and not self._legacy:
            first["thoughtSignature"] = PLACEHOLDER_SIGNATURE
            self._notes.add("added", "Google's placeholder signature on tool calls that have none")
        return parts

    def _call(self, call: ToolCall, native: bool) -> Json:
        out = {"name": call.name, "args": arguments_object(call, self._notes)}
        # Newer models refuse parallel calls without ids, and older ones refuse ids.
        if call.upstream_id or (self._takes_ids and not native):
            self._sent_ids.add(call.id)
            return {"id": call.id, **out}
        return out

    def _response(self, result: ToolResult) -> Json:
        # Never parsed, even if it is JSON: Gemini would read a "$ref" in it as a pointer to an attached part.
        response = {"error" if result.is_error else "output": result.text}
        return {
            "functionResponse": fields.present(
                id=result.call_id if result.call_id in self._sent_ids else None,
                name=result.name,
                response=response,
                parts=[self._part(item) for item in result.media if self._nests(item)],
            )
        }

    def _nests(self, item: Media) -> bool:
        return not self._legacy and bool(item.data) and (media.is_image(item) or item.mime == "application/pdf")

    def _part(self, part: Text | Media) -> Json:
        if isinstance(part, Text):
            return {"text": part.text}
        if part.file_id:
            return self._part(media.as_text(part, self._notes))
        return media_part(part)


def media_part(item: Media) -> Json:
    if item.data:
        return {"inlineData": {"mimeType": item.mime, "data": item.data}}
    return {"fileData": {"mimeType": item.mime, "fileUri": item.url or item.file_id}}
