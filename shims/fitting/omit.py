"""Write a request without the features that its upstream refuses.

The user's words, the tools and their results always stay. A demand that has lost its field is made in words, and
media leaves a marker.
"""

from collections.abc import Callable

from msgspec.structs import replace

from shims.fitting import media, plain_schemas, schemas
from shims.fitting.inlined_schemas import inlined
from shims.model import Json, Media, Message, Part, Request, Text, ToolResult
from shims.notes import Notes
from shims.profile import Feature, Profile

MODEST_CAP = 4096  # every model can write this much

_IN_WORDS = "in schemas, which this upstream refuses, are said in words"
_SCHEMA_CHANGES: dict[Feature, tuple[Callable[[Json], Json], str]] = {
    Feature.UNICODE_PATTERNS: (
        lambda schema: plain_schemas.without_patterns(schema, ("\\p{", "\\P{")),
        f"patterns with Unicode classes {_IN_WORDS}",
    ),
    Feature.PATTERNS: (plain_schemas.without_patterns, f"patterns {_IN_WORDS}"),
    Feature.SCHEMA_KEYWORDS: (plain_schemas.plainest, f"unusual keywords {_IN_WORDS}"),
    Feature.BARE_OBJECTS: (plain_schemas.with_properties, "objects in schemas get the `properties` that they lack"),
}


def omit_refused(request: Request, profile: Profile, notes: Notes) -> Request:
    request = replace(request)
    if profile.stale_turns:
        _omit_stale_reasoning(request, profile.stale_turns, notes)
    if profile.without or profile.refused:
        for step in (_omit_options, _relax_tool_choice, _simplify_schemas, _omit_media, _repair_roles):
            step(request, profile, notes)
    return request


def _omit_stale_reasoning(request: Request, turns: int, notes: Notes) -> None:
    stale = request.messages[:turns]
    if any(message.native for message in stale):
        notes.add("dropped", "earlier reasoning state, which the upstream no longer accepts")
        request.messages = [*map(_disowned, stale), *request.messages[turns:]]


def _disowned(message: Message) -> Message:
    """The turn as if another model had written it. An upstream that knows its own id asks for the reasoning too."""
    calls = {id(call): replace(call, upstream_id="") for call in message.calls}
    return Message(message.role, [calls.get(id(part), part) for part in message.parts])


def forces_a_tool(request: Request) -> bool:
    return request.tool_choice is not None and request.tool_choice.mode == "required"


def _omit_options(request: Request, profile: Profile, notes: Notes) -> None:
    if request.thinking and profile.refuses(Feature.THINKING):
        request.thinking = None
        notes.add("dropped", "the thinking settings, which this model refuses")
    if request.thinking and forces_a_tool(request) and profile.refuses(Feature.THINKING_WITH_FORCED_TOOL):
        request.thinking = None
        notes.add("dropped", "the thinking settings, which this model refuses with a forced tool")
    if request.parallel_calls is not None and profile.refuses(Feature.PARALLEL_SETTING):
        request.parallel_calls = None
        notes.add("dropped", "parallel_tool_calls, which this upstream refuses")
    if request.stop and profile.refuses(Feature.STOP_SEQUENCES):
        request.stop = []
        notes.add("dropped", "stop sequences, which this upstream refuses")
    if (request.max_tokens or 0) > MODEST_CAP and profile.refuses(Feature.LARGE_CAP):
        notes.add("dropped", f"the output cap of {request.max_tokens}, which this upstream refuses")
        request.max_tokens = None
    if request.output and profile.refuses(Feature.JSON_MODE):
        request.system = [*request.system, schemas.as_instruction(request.output)]
        request.output = None
        notes.add("added", "the demand for JSON, in words, to the system prompt")


def _relax_tool_choice(request: Request, profile: Profile, notes: Notes) -> None:
    choice = request.tool_choice
    if not (choice and request.tools and forces_a_tool(request) and profile.refuses(Feature.FORCED_TOOL)):
        return
    wanted = " or ".join(choice.names) or "one of the tools"
    request.system = [*request.system, f"Answer by calling {wanted}."]
    request.tool_choice = None
    notes.add("added", "the demand for a tool call, in words, to the system prompt")


def _simplify_schemas(request: Request, profile: Profile, notes: Notes) -> None:
    if profile.refuses(Feature.ROOT_UNIONS):
        request.tools = [replace(tool, schema=object_root(tool.schema, notes)) for tool in request.tools]
    if profile.refuses(Feature.REFERENCES):
        request.tools = [replace(tool, schema=without_references(tool.schema, notes)) for tool in request.tools]
    for feature, (change, note) in _SCHEMA_CHANGES.items():
        if not profile.refuses(feature):
            continue
        tools = [replace(tool, schema=change(tool.schema)) for tool in request.tools]
        output = request.output
        if output and output.schema:
            schema = change(output.schema)
            output = replace(output, schema=schema, strict=output.strict and schemas.can_be_strict(schema))
        if (tools, output) != (request.tools, request.output):
            notes.add("repaired", note)
        request.tools = tools
        request.output = output


def object_root(schema: Json, notes: Notes) -> Json:
    """A tool's schema for an upstream that takes only a plain object at its root."""
    merged = plain_schemas.with_object_root(schema)
    if merged is not schema:
        notes.add("repaired", "the alternatives at the root of a tool's schema are merged into one object")
    return merged


def without_references(schema: Json, notes: Notes) -> Json:
    """A tool's schema for an upstream that would drop them, and with them the types of its arguments."""
    spelled_out = inlined(schema)
    if spelled_out is not schema:
        notes.add("repaired", "references and alternatives in tools' schemas are spelled out, or they would be lost")
    return spelled_out


def _omit_media(request: Request, profile: Profile, notes: Notes) -> None:
    if not (profile.refuses(Feature.IMAGES) or profile.refuses(Feature.FILES)):
        return

    def shown(item: Text | Media) -> Text | Media:
        if isinstance(item, Text):
            return item
        kind = Feature.IMAGES if media.is_image(item) else Feature.FILES
        return media.as_text(item, notes) if profile.refuses(kind) else item

    def kept(part: Part) -> Part:
        if isinstance(part, ToolResult):
            return replace(part, content=list(map(shown, part.content)))
        return shown(part) if isinstance(part, Media) else part

    request.messages = [replace(message, parts=list(map(kept, message.parts))) for message in request.messages]


def _repair_roles(request: Request, profile: Profile, notes: Notes) -> None:
    if request.system and profile.refuses(Feature.SYSTEM_ROLE):
        request.messages = [Message("user", [Text(text) for text in request.system]), *request.messages]
        request.system = []
        notes.add("repaired", "the system prompt is sent as user text, since this model has no system role")
    last = request.messages[-1] if request.messages else None
    if last and last.role == "assistant" and not last.calls and profile.refuses(Feature.PREFILL):
        request.messages = [*request.messages, Message("user", [Text("[shimtap: continue]")])]
        notes.add("added", "a closing user turn, since this model does not continue a turn of its own")
