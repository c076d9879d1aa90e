"""Google's own tools: parts for code and for other calls, and metadata for what a search or a fetch found."""

import re
from collections.abc import Iterator

from shims import fields
from shims.model import Json
from shims.wire.built_in import BuiltInCall, BuiltInTools, arguments_in, readable


def _calls(docs: list[Json]) -> Iterator[BuiltInCall]:
    candidates = [candidate for doc in docs for candidate in fields.objects(doc, "candidates")]
    yield from _in_parts([part for each in candidates for part in fields.objects(fields.obj(each, "content"), "parts")])
    for candidate in candidates:
        grounding = fields.obj(candidate, "groundingMetadata")
        queries, sources = grounding.get("webSearchQueries"), grounding.get("groundingChunks")
        if queries or sources:
            arguments = arguments_in({"query": queries})
            yield BuiltInCall("grounding", "googleSearch", arguments, readable(sources) if sources else None)
        if fetched := fields.obj(candidate, "urlContextMetadata"):
            yield BuiltInCall("urls", "urlContext", result=readable(fetched))


def _in_parts(parts: list[Json]) -> Iterator[BuiltInCall]:
    latest = ""  # a result follows its call, and need not name it
    for position, part in enumerate(parts):
        if code := fields.obj(part, "executableCode"):
            latest = str(position)
            yield BuiltInCall(latest, "codeExecution", arguments_in(code, ["language"]))
        elif call := fields.obj(part, "toolCall"):
            latest = fields.string(call, "id") or str(position)
            yield BuiltInCall(latest, fields.string(call, "toolType"), arguments_in(fields.obj(call, "args")))
        elif ran := fields.obj(part, "codeExecutionResult"):
            failed = ran.get("outcome", "OUTCOME_OK") != "OUTCOME_OK"
            yield BuiltInCall(latest, "codeExecution", result=fields.string(ran, "output"), is_error=failed)
        elif answer := fields.obj(part, "toolResponse"):
            response = fields.obj(answer, "response") | {"search_suggestions": None}  # a widget's HTML
            call_id, name = fields.string(answer, "id") or latest, fields.string(answer, "toolType")
            yield BuiltInCall(call_id, name, result=readable(response) or None)


_MARK = rb'"(?:executableCode|codeExecutionResult|toolCall|toolResponse|groundingMetadata|urlContextMetadata)"'
BUILT_IN = BuiltInTools(re.compile(_MARK), _calls)
