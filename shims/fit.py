"""Shape a request so that any upstream accepts it, before a dialect writes it out.

After `fit`, user and assistant turns alternate, starting with the user. Each tool call is answered at the head of
the next turn, in call order. Ids are unique, and ids and names keep to the upstream's alphabet. Each decision looks
only at what came before it, so a longer history never changes how a shorter one was written.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass

from msgspec.structs import replace

from shims.ids import digest
from shims.jsonio import parse_object
from shims.model import Json, Media, Message, Part, Reasoning, Request, Text, ToolCall, ToolResult
from shims.notes import Notes
from shims.omit import omit_refused
from shims.profile import Feature, Profile
from shims.schemas import can_be_strict

_SEARCH_TOOL = re.compile(r"(web|google)_?search", re.I)
_LOOKUP_TOOL = re.compile(r"web_?(search|fetch)|google_?(search|maps)|url_?context|file_?search|x_search", re.I)
_PLAIN_ID = re.compile(r"[a-zA-Z0-9_-]{1,40}")  # Anthropic's alphabet and OpenAI's length


class Untranslatable(ValueError):
    """A valid request whose point would be lost in another dialect."""


@dataclass(frozen=True, slots=True)
class NameRule:
    length: int
    foreign: re.Pattern[str] = re.compile(r"[^a-zA-Z0-9_-]")  # matches what a name may not hold

    def apply(self, name: str) -> str:
        if len(name) <= self.length and not self.foreign.search(name):
            return name
        # Truncation alone would make long names collide.
        return f"{self.foreign.sub('_', name)[: self.length - 9]}_{digest(name, 8)}"


def fit(request: Request, rule: NameRule, profile: Profile, notes: Notes) -> tuple[Request, dict[str, str]]:
    """The fitted request, and the client's name for each tool that had to be renamed."""
    if request.provider_state:
        raise Untranslatable(
            f"'{request.provider_state}' points at context that only the client's own vendor holds; "
            "send the content itself"
        )
    if profile.name_length:
        rule = NameRule(profile.name_length, rule.foreign)
    fitted_names: dict[str, str] = {}

    def rename(name: str) -> str:
        if name not in fitted_names:
            fitted_names[name] = rule.apply(name)
            if fitted_names[name] != name:
                notes.add("renamed", f"tool {name} to {fitted_names[name]}")
        return fitted_names[name]

    hosted_tools = _hosted_tools(request, profile, notes)
    fitted = omit_refused(request, profile, notes)
    fitted.hosted_tools = hosted_tools
    fitted.system = [text for text in fitted.system if text.strip()]
    _fit_tools(fitted, rename, profile, notes)
    _fit_tool_choice(fitted, rename, notes)
    if profile.max_output_tokens and (fitted.max_tokens or 0) > profile.max_output_tokens:
        notes.add("clamped", f"output cap from {fitted.max_tokens} to {profile.max_output_tokens}")
        fitted.max_tokens = profile.max_output_tokens
    if profile.cap_required and not fitted.max_tokens:
        fitted.max_tokens = profile.max_output_tokens
        notes.add("added", f"an output cap of {fitted.max_tokens}, since the upstream refuses its own default")
    fitted.messages = _History(rename, profile, notes).of(fitted.messages)
    return fitted, {new: name for name, new in fitted_names.items() if new != name}


def is_search(request: Request) -> bool:
    """Whether the request exists to use a hosted web search."""
    return not request.tools and any(map(_SEARCH_TOOL.search, request.hosted_tools))


def _hosted_tools(request: Request, profile: Profile, notes: Notes) -> list[str]:
    """Only a search can go on, and only to an upstream that the user has named for it."""
    choice = request.tool_choice
    forced = choice.names if choice and choice.mode == "required" else ()
    kept = []
    for name in request.hosted_tools:
        if profile.searches and _SEARCH_TOOL.search(name):
            notes.add("renamed", f"hosted tool {name} to the upstream's own web search")
            kept = [name]
        elif name in forced or (not request.tools and _LOOKUP_TOOL.search(name)):
            raise Untranslatable(
                f"this request exists to use {name}, which runs at the client's own vendor; "
                "the upstream could only invent the answer. "
                'A route with purpose = ["web_search"] sends searches to a provider that can search'
            )
        else:
            notes.add("dropped", f"hosted tool {name}")
    return kept


def _fit_tools(request: Request, rename: Callable[[str], str], profile: Profile, notes: Notes) -> None:
    request.tools = [replace(tool, name=rename(tool.name)) for tool in request.tools]
    for tool in request.tools:
        if tool.strict and (profile.refuses(Feature.STRICT_TOOLS) or not can_be_strict(tool.schema)):
            tool.strict = False
            notes.add("dropped", "strict mode of tools whose schema the upstream would then refuse")
    if any(tool.deferred for tool in request.tools):
        notes.add("repaired", "deferred tools are offered from the start")


def _fit_tool_choice(request: Request, rename: Callable[[str], str], notes: Notes) -> None:
    choice = request.tool_choice
    if not request.tools:
        request.tool_choice = None
        request.parallel_calls = None
    elif choice and choice.names:
        names = tuple(map(rename, choice.names))
        if choice.mode == "required" and len(names) == 1:
            request.tool_choice = replace(choice, names=names)
            return
        # Every dialect can say "one of these" by offering no others.
        request.tools = [tool for tool in request.tools if tool.name in names]
        request.tool_choice = replace(choice, names=()) if request.tools else None
        notes.add("dropped", "the tools that the tool choice rules out")


def _says_something(part: Part) -> bool:
    return not part.text.isspace() if isinstance(part, Text) else isinstance(part, ToolCall | Media)


class _History:
    def __init__(self, rename: Callable[[str], str], profile: Profile, notes: Notes) -> None:
        self._rename = rename
        self._id_length = profile.id_length
        self._notes = notes
        self._turns: list[Message] = []
        self._ids: set[str] = set()
        self._waiting: list[tuple[str, ToolCall]] = []  # the client's id, and the fitted call
        self._said: list[Part] = []  # by the user and by tools, since the last assistant turn

    def of(self, messages: list[Message]) -> list[Message]:
        for message in messages:
            parts = [part for part in message.parts if not isinstance(part, Text) or part.text]
            if message.role != "assistant":
                if message.role == "system":  # hoisting it would change the cached prefix
                    self._notes.add("repaired", "system text in mid-conversation sent as user text, in place")
                self._said += parts
            elif any(map(_says_something, parts)):
                self._close_user_turn()
                self._add_assistant_turn(parts, message.native)
            else:
                self._notes.add("dropped", "an earlier assistant turn with neither text nor tool calls")
        self._close_user_turn()
        return self._turns

    def _add_assistant_turn(self, parts: list[Part], native: bool) -> None:
        fitted: list[Part] = []
        for part in parts:
            if isinstance(part, ToolCall):
                call = ToolCall(self._id(part), self._rename(part.name), part.arguments, part.upstream_id, part.seal)
                self._waiting.append((part.id, call))
                part = call
            if not native and isinstance(part, (ToolCall, Reasoning)) and part.seal:
                self._notes.add("dropped", "reasoning state that this upstream did not issue")
                part = replace(part, seal=None)
            fitted.append(part)
        if self._turns[-1].role == "assistant":
            self._turns[-1].parts += fitted
        else:
            self._turns.append(Message("assistant", fitted, native))

    def _id(self, call: ToolCall) -> str:
        """The upstream's own id if it is still unique, else the client's, else a hash of that and the position."""
        if call.upstream_id and call.upstream_id not in self._ids:
            chosen = call.upstream_id
        elif call.id not in self._ids and self._acceptable(call.id):
            chosen = call.id
        else:
            hashed = digest(f"{call.id}:{len(self._ids)}", self._id_length or 24)
            chosen = hashed if self._id_length else f"call_{hashed}"
            self._notes.add("renamed", "tool-call ids that are repeated or that the upstream would refuse")
        self._ids.add(chosen)
        return chosen

    def _acceptable(self, call_id: str) -> bool:
        if self._id_length:
            return len(call_id) == self._id_length and call_id.isascii() and call_id.isalnum()
        return _PLAIN_ID.fullmatch(call_id) is not None

    def _close_user_turn(self) -> None:
        open_calls: dict[str, list[ToolCall]] = {}
        for client_id, call in self._waiting:
            open_calls.setdefault(client_id, []).append(call)
        answers: dict[str, ToolResult] = {}
        rest: list[Part] = []
        for part in self._said:
            if not isinstance(part, ToolResult):
                rest.append(part)
            elif open_calls.get(part.call_id):
                call = open_calls[part.call_id].pop(0)
                answers[call.id] = ToolResult(call.id, part.content, part.is_error, call.name)
            else:
                self._notes.add("repaired", "a tool result that answers no call is sent as text")
                rest += [Text(f"[Result of {part.name or 'an earlier tool call'}]\n{part.text}"), *part.media]
        parts: list[Part] = [*(answers.get(call.id) or self._no_result(call) for _, call in self._waiting), *rest]
        if not parts and not self._turns:
            self._notes.add("added", "an opening user turn, since the conversation had none")
            parts = [Text("[shimtap: the conversation begins]")]
        if parts:
            self._turns.append(Message("user", parts))
        self._waiting = []
        self._said = []

    def _no_result(self, call: ToolCall) -> ToolResult:
        self._notes.add("added", "a placeholder result for a tool call that had none")
        return ToolResult(call.id, [Text("[shimtap: the client sent no result for this call]")], name=call.name)


def arguments_object(call: ToolCall, notes: Notes) -> Json:
    """An earlier call's arguments for a dialect that takes only an object."""
    value = parse_object(call.arguments.strip() or "{}")
    if value is None:
        notes.add("repaired", f"arguments of an earlier {call.name} call are not a JSON object; sent wrapped in one")
        return {"invalid_arguments": call.arguments}
    return value


def flagged_text(result: ToolResult) -> str:
    """A result's text for a dialect that has no error flag."""
    text = result.text
    return f"Error: {text}" if result.is_error and text[:5].lower() != "error" else text
