"""OpenAI Responses, as spoken by Codex."""

from collections.abc import Mapping
from functools import partial

from shims import fields
from shims.dialect import Continuing, Counting, Dialect, DialectHints, DialectMatch, Route
from shims.dialects import openai
from shims.dialects.responses.built_in import BUILT_IN
from shims.dialects.responses.declared import declared
from shims.dialects.responses.decode import KNOBS, ResponsesTranscript, decode
from shims.dialects.responses.edit import add_system, change_texts, drop_tools, replace_conversation, replace_results
from shims.dialects.responses.encode import encode, encode_turns
from shims.dialects.responses.patch import patch
from shims.dialects.responses.reader import ResponsesReader
from shims.dialects.responses.refusals import REFUSALS
from shims.dialects.responses.writer import ResponsesWriter
from shims.fitting.tool_names import NameRule
from shims.ids import mint
from shims.model import Failure, Json

_PATH = "/responses"
_COUNTED = ("model", "instructions", "input", "tools", "tool_choice", "text")


def _route(path: str, query: Mapping[str, str]) -> Route | None:
    if path.endswith(f"{_PATH}/input_tokens"):
        return Route("count", f"/v1{_PATH}/input_tokens", shape="whole")
    return Route("generate", "/v1" + _PATH) if path.endswith(_PATH) else None


def _match(hints: DialectHints) -> DialectMatch:
    return DialectMatch.PATH if _PATH in hints.path else DialectMatch.NONE


def _not_found(reply_id: str) -> Failure:
    message = f"Previous response with id '{reply_id}' not found in shimtap's store."
    return Failure(400, message, "final", "previous_response_not_found")


def _body_secrets(doc: Json) -> list[str]:
    servers = [tool for tool in fields.objects(doc, "tools") if tool.get("type") == "mcp"]
    values = [value for tool in servers for value in (tool.get("authorization"), *fields.obj(tool, "headers").values())]
    return [value.removeprefix("Bearer ") for value in values if isinstance(value, str)]


DIALECT = Dialect(
    name="responses",
    vendor="openai",
    telemetry_provider="openai",
    route=_route,
    match=_match,
    decode=decode,
    history_field="input",
    transcript=ResponsesTranscript,
    declared=declared,
    built_in=BUILT_IN,
    writer=ResponsesWriter,
    error=openai.error,
    model_entry=openai.model_entry,
    model_page=openai.model_page,
    window_fields=openai.WINDOW_FIELDS,
    overflow_mark=openai.OVERFLOW_CODE.encode(),
    overflow_in_stream=True,
    continuing=Continuing(partial(mint, "resp"), _not_found),
    body_secrets=_body_secrets,
    vendor_url=openai.vendor_url,
    endpoint=partial(openai.endpoint, generate=_PATH),
    key_header="authorization",
    names=NameRule(64),
    encode_turns=encode_turns,
    encode=encode,
    reader=ResponsesReader,
    knobs=KNOBS,
    counting=Counting(
        "input_tokens",
        lambda doc, model: {key: doc[key] for key in _COUNTED if key in doc},
        {"object": "response.input_tokens"},
    ),
    refusals=REFUSALS,
    patch=patch,
    replace_results=replace_results,
    replace_conversation=replace_conversation,
    change_texts=change_texts,
    add_system=add_system,
    drop_tools=drop_tools,
)
