"""What OpenAI's two dialects have in common: base URLs, errors, model lists and the shape of a few options."""

from typing import Literal

from shims import fields
from shims.dialect import VERSION_SEGMENT, Route, unversioned
from shims.errors.failures import standard_status
from shims.model import Failure, Json, Output, ToolChoice
from shims.notes import Notes

OVERFLOW_CODE = "context_length_exceeded"
WINDOW_FIELDS = ("context_length", "max_output_tokens")  # as compatible servers name them

_ERROR_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
_CHOICE_MODES: dict[str, Literal["none", "required"]] = {"none": "none", "required": "required", "any": "required"}
_BASES_BEFORE_VERSION = ("", "/api", "/openai")  # OpenRouter, Groq and Azure put one segment before /v1


def vendor_url(route: Route) -> str:
    return "https://api.openai.com/v1"


def endpoint(base: str, route: Route, generate: str) -> str:
    base = base.removesuffix(generate)
    if base in _BASES_BEFORE_VERSION and not VERSION_SEGMENT.search(base):
        base += "/v1"
    tails = {"generate": generate, "count": f"{generate}/input_tokens", "models": "/models"}
    return base + (unversioned(route.path) or tails[route.kind])


def error(failure: Failure) -> tuple[int, Json]:
    status = standard_status(failure)
    message = failure.message
    code = failure.code
    if failure.kind == "overflow":
        message = f"Your input exceeds the context window of this model. {message}"
        code = OVERFLOW_CODE
    kind = _ERROR_TYPES.get(status, "server_error" if status >= 500 else "invalid_request_error")
    return status, {"error": {"message": message, "type": kind, "param": None, "code": code or None}}


def model_entry(name: str) -> Json:
    return {"id": name, "object": "model", "created": 0, "owned_by": "shimtap"}


def model_page(entries: list[Json]) -> Json:
    return {"object": "list", "data": entries}


def read_output(kind: str, spec: Json) -> Output | None:
    if kind == "json_schema":
        name = fields.string(spec, "name") or "response"
        return Output(fields.obj(spec, "schema") or None, name, bool(fields.flag(spec, "strict")))
    return Output() if kind == "json_object" else None


def read_choice(mode: str, names: tuple[str, ...] = ()) -> ToolChoice:
    return ToolChoice(_CHOICE_MODES.get(mode, "auto"), names)


def note_detail(image: Json, notes: Notes) -> None:
    if image.get("detail") not in (None, "auto"):
        notes.add("dropped", "the detail level of images")


def custom_tool_schema(spec: Json) -> Json:
    """A tool that takes free text becomes a function of one string. Its grammar can only be described."""
    form = fields.obj(spec, "format")
    grammar = fields.obj(form, "grammar") or form
    about = "The tool's whole input, as raw text."
    if definition := fields.string(grammar, "definition"):
        about += f" It must match this {fields.string(grammar, 'syntax')} grammar:\n{definition}"
    return {"type": "object", "properties": {"input": {"type": "string", "description": about}}, "required": ["input"]}


def custom_tool_input(arguments: Json) -> str:
    """The free text in such a function's arguments, also if the model named its one argument otherwise."""
    texts = [value for value in arguments.values() if isinstance(value, str)]
    return texts[0] if len(texts) == 1 else fields.json_text(arguments, "input")
