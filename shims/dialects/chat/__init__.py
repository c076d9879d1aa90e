"""OpenAI chat completions, as spoken by most providers and local servers."""

from collections.abc import Mapping
from functools import partial

from shims.dialect import Dialect, DialectMatch, Route
from shims.dialects import openai
from shims.dialects.chat.built_in import BUILT_IN
from shims.dialects.chat.declared import declared
from shims.dialects.chat.decode import ChatTranscript, decode
from shims.dialects.chat.edit import add_system, change_texts, drop_tools, replace_conversation, replace_results
from shims.dialects.chat.encode import encode, encode_turns
from shims.dialects.chat.patch import patch
from shims.dialects.chat.reader import ChatReader
from shims.dialects.chat.refusals import REFUSALS
from shims.dialects.chat.writer import ChatWriter
from shims.fitting.tool_names import NameRule

_PATH = "/chat/completions"


def _route(path: str, query: Mapping[str, str]) -> Route | None:
    return Route("generate", "/v1" + _PATH) if path.endswith(_PATH) else None


DIALECT = Dialect(
    name="chat",
    vendor="openai",
    telemetry_provider="openai",
    route=_route,
    match=lambda hints: DialectMatch.DEFAULT,
    decode=decode,
    history_field="messages",
    transcript=ChatTranscript,
    declared=declared,
    built_in=BUILT_IN,
    writer=ChatWriter,
    error=openai.error,
    model_entry=openai.model_entry,
    model_page=openai.model_page,
    window_fields=openai.WINDOW_FIELDS,
    overflow_mark=openai.OVERFLOW_CODE.encode(),
    vendor_url=openai.vendor_url,
    endpoint=partial(openai.endpoint, generate=_PATH),
    key_header="authorization",
    names=NameRule(64),
    encode_turns=encode_turns,
    encode=encode,
    reader=ChatReader,
    knobs={name: name for name in ("temperature", "top_p", "seed", "frequency_penalty", "presence_penalty")},
    refusals=REFUSALS,
    patch=patch,
    replace_results=replace_results,
    replace_conversation=replace_conversation,
    change_texts=change_texts,
    add_system=add_system,
    drop_tools=drop_tools,
)
