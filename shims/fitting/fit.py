"""Shape a request's tools and options so that any upstream accepts them. `history` does so for its turns."""

import re
from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from shims.fitting.omit import omit_refused
from shims.fitting.schemas import can_be_strict
from shims.fitting.tool_names import ToolNames
from shims.jsonio import parse_object
from shims.model import Json, Request, ToolCall, ToolResult
from shims.notes import Notes
from shims.profile import Feature, Profile

_SEARCH_TOOL = re.compile(r"(web|google)_?search", re.I)
_LOOKUP_TOOL = re.compile(r"web_?(search|fetch)|google_?(search|maps)|url_?context|file_?search|x_search", re.I)


class Untranslatable(ValueError):
    """A valid request whose point would be lost in another dialect."""


def fit(request: Request, names: ToolNames, profile: Profile, notes: Notes) -> Request:
    if request.provider_state:
        raise Untranslatable(
            f"'{request.provider_state}' points at context that only the client's own vendor holds; "
            "send the content itself"
        )
    rename = partial(names.fitted, notes=notes)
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
    return fitted


def is_search(request: Request) -> bool:
    """Whether the request exists to use a hosted web search."""
    return not request.tools and any(map(_SEARCH_TOOL.search, request.hosted_tools))


def _hosted_tools(request: Request, profile: Profile, notes: Notes) -> list[str]:
    """The hosted tools that go on: only a search, and only to an upstream that the user has named for it."""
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
