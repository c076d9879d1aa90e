"""Google's generateContent, on the Gemini API and on Vertex."""

import re
from collections.abc import Mapping
from urllib.parse import quote

from shims.dialect import (
    VERSION_SEGMENT,
    Counting,
    Dialect,
    DialectHints,
    DialectMatch,
    Route,
    unversioned,
    versioned_tail,
)
from shims.dialects.gemini.built_in import BUILT_IN
from shims.dialects.gemini.declared import declared
from shims.dialects.gemini.decode import KNOBS, GeminiTranscript, decode
from shims.dialects.gemini.edit import add_system, change_texts, drop_tools, replace_conversation, replace_results
from shims.dialects.gemini.encode import encode, encode_turns
from shims.dialects.gemini.patch import generation_config, patch
from shims.dialects.gemini.reader import GeminiReader
from shims.dialects.gemini.refusals import REFUSALS
from shims.dialects.gemini.writer import GeminiWriter, error
from shims.fitting.tool_names import NameRule
from shims.model import Json

_LOCATION = re.compile(r"/locations/([a-z]{2,20}(?:-[a-z]{2,20}[0-9]{1,2})?)(?=/|$)")
_MULTI_REGIONS = ("us", "eu")
_METHODS = ("generateContent", "streamGenerateContent", "countTokens")
_OWN_PATH = re.compile(r"/v\d+(alpha|beta)|.*/publishers/|.*:\w+(Content|Contents)$")


def _route(path: str, query: Mapping[str, str]) -> Route | None:
    # The model comes unescaped and may hold both "/" and ":".
    resource, _, method = path.rpartition(":")
    collection, found, model = resource.partition("/models/")
    if not (found and model and method in _METHODS):
        return None
    prefix = versioned_tail(collection) if VERSION_SEGMENT.search(collection) else "/v1beta"
    if method == "streamGenerateContent":
        return Route("generate", prefix, model, "sse" if query.get("alt") == "sse" else "array")
    return Route("count" if method == "countTokens" else "generate", prefix, model, "whole")


def _match(hints: DialectHints) -> DialectMatch:
    in_own_place = "x-goog-api-key" in hints.keys or "key" in hints.keys
    has_own_form = hints.keys.get("authorization", "").startswith(("AIza", "ya29."))
    if in_own_place or has_own_form or "x-goog-api-client" in hints.headers:
        return DialectMatch.KEY
    return DialectMatch.PATH if _OWN_PATH.match(hints.path) else DialectMatch.NONE


def _vendor_url(route: Route) -> str:
    if "/publishers/" not in route.path and "/projects/" not in route.path:
        return "https://generativelanguage.googleapis.com"
    location = _LOCATION.search(route.path)
    if location is None or location[1] == "global":
        return "https://aiplatform.googleapis.com"
    if location[1] in _MULTI_REGIONS:
        return f"https://aiplatform.{location[1]}.rep.googleapis.com"
    return f"https://{location[1]}-aiplatform.googleapis.com"


def _endpoint(base: str, route: Route) -> str:
    names_its_models = "/publishers/" in base or "/locations/" in base
    if not VERSION_SEGMENT.search(base):
        base += route.path or "/v1beta"
    elif not names_its_models or route.kind == "other":
        base += unversioned(route.path)
    if route.kind in ("models", "other"):
        return base if route.path else f"{base}/models"
    streamed = {"sse": "streamGenerateContent?alt=sse", "array": "streamGenerateContent"}
    method = "countTokens" if route.kind == "count" else streamed.get(route.shape or "", "generateContent")
    model = quote(route.model.removeprefix("models/"), safe="/:@", errors="replace")
    if ".." in model.split("/"):  # a client's model name must not lead to another of the upstream's routes
        model = model.replace("/", "%2F")
    return f"{base}/models/{model}:{method}"


def _count_body(doc: Json, model: str) -> Json:
    return {"generateContentRequest": {"model": f"models/{model}", **doc}}


def _model_entry(name: str) -> Json:
    return {"name": f"models/{name}", "displayName": name, "supportedGenerationMethods": list(_METHODS)}


DIALECT = Dialect(
    name="gemini",
    vendor="google",
    telemetry_provider="gcp.gemini",
    telemetry_operation="generate_content",
    route=_route,
    match=_match,
    models_path=re.compile(r"(?:/projects/[^/]+/locations/[^/]+)?(?:/publishers/[^/]+)?/models(?:/(.+))?"),
    decode=decode,
    history_field="contents",
    transcript=GeminiTranscript,
    declared=declared,
    built_in=BUILT_IN,
    writer=GeminiWriter,
    error=error,
    model_entry=_model_entry,
    model_page=lambda entries: {"models": entries},
    window_fields=("inputTokenLimit", "outputTokenLimit"),
    overflow_mark=b"exceeds the maximum number of tokens",
    error_stands_alone=True,
    vendor_url=_vendor_url,
    endpoint=_endpoint,
    key_header="x-goog-api-key",
    names=NameRule(128, re.compile(r"[^a-zA-Z0-9_.:-]|^[^a-zA-Z_]")),
    encode_turns=encode_turns,
    encode=encode,
    reader=GeminiReader,
    knobs=KNOBS,
    knob_holder=generation_config,
    counting=Counting("totalTokens", _count_body),
    refusals=REFUSALS,
    model_field="",
    patch=patch,
    replace_results=replace_results,
    replace_conversation=replace_conversation,
    change_texts=change_texts,
    add_system=add_system,
    drop_tools=drop_tools,
)
