"""Anthropic Messages."""

from collections.abc import Mapping

from shims import fields
from shims.dialect import Counting, Dialect, DialectHints, DialectMatch, Route, unversioned
from shims.dialects.messages.built_in import BUILT_IN
from shims.dialects.messages.declared import declared
from shims.dialects.messages.decode import KNOBS, MessagesTranscript, decode
from shims.dialects.messages.edit import add_system, change_texts, drop_tools, replace_conversation, replace_results
from shims.dialects.messages.encode import encode, encode_turns
from shims.dialects.messages.patch import patch
from shims.dialects.messages.reader import MessagesReader
from shims.dialects.messages.refusals import REFUSALS
from shims.dialects.messages.writer import OVERFLOW_WORDS, MessagesWriter, error
from shims.fitting.tool_names import NameRule
from shims.model import Json

_PATHS = {"generate": "/messages", "count": "/messages/count_tokens", "models": "/models"}
_COUNTED = ("model", "system", "messages", "tools", "tool_choice", "thinking")


def _route(path: str, query: Mapping[str, str]) -> Route | None:
    if path.endswith(_PATHS["count"]):
        return Route("count", "/v1" + _PATHS["count"], shape="whole")
    if path.endswith(_PATHS["generate"]) and "/threads/" not in path:  # OpenAI's threads have messages too
        return Route("generate", "/v1" + _PATHS["generate"])
    return None


def _match(hints: DialectHints) -> DialectMatch:
    if "anthropic-version" in hints.headers:
        return DialectMatch.OWN_HEADER
    has_our_key = "x-api-key" in hints.keys or hints.keys.get("authorization", "").startswith("sk-ant-")
    return DialectMatch.KEY if has_our_key else DialectMatch.NONE


def _endpoint(base: str, route: Route) -> str:
    base = base.removesuffix(_PATHS["generate"]).removesuffix("/v1")
    return f"{base}/v1{unversioned(route.path) or _PATHS[route.kind]}"


def _model_entry(name: str) -> Json:
    undated = "1970-01-01T00:00:00Z"
    return {"type": "model", "id": name, "display_name": name, "created_at": undated, "lifecycle": "active"}


def _model_page(entries: list[Json]) -> Json:
    ids = [entry["id"] for entry in entries] or [None]
    return {"data": entries, "has_more": False, "first_id": ids[0], "last_id": ids[-1]}


def _body_secrets(doc: Json) -> list[str]:
    return [fields.string(server, "authorization_token") for server in fields.objects(doc, "mcp_servers")]


DIALECT = Dialect(
    name="messages",
    vendor="anthropic",
    telemetry_provider="anthropic",
    route=_route,
    match=_match,
    decode=decode,
    history_field="messages",
    transcript=MessagesTranscript,
    declared=declared,
    built_in=BUILT_IN,
    writer=MessagesWriter,
    error=error,
    model_entry=_model_entry,
    model_page=_model_page,
    window_fields=("max_input_tokens", "max_tokens"),
    overflow_mark=OVERFLOW_WORDS.encode(),
    body_secrets=_body_secrets,
    vendor_url=lambda route: "https://api.anthropic.com",
    endpoint=_endpoint,
    key_header="x-api-key",
    providers_key_header=lambda profile: profile.messages_key_header,
    headers={"anthropic-version": "2023-06-01"},
    names=NameRule(64),
    encode_turns=encode_turns,
    encode=encode,
    reader=MessagesReader,
    knobs=KNOBS,
    counting=Counting("input_tokens", lambda doc, model: {key: doc[key] for key in _COUNTED if key in doc}),
    refusals=REFUSALS,
    patch=patch,
    replace_results=replace_results,
    replace_conversation=replace_conversation,
    change_texts=change_texts,
    add_system=add_system,
    drop_tools=drop_tools,
)
