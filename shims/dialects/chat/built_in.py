"""A chat provider's own tools. Groq lists what it ran; OpenAI and OpenRouter tell of a search only by citing it."""

import re
from collections.abc import Iterator

from shims import fields
from shims.model import Json
from shims.wire.built_in import BuiltInCall, BuiltInTools, readable


def _calls(docs: list[Json]) -> Iterator[BuiltInCall]:
    cited: list[str] = []
    for choice in (choice for doc in docs for choice in fields.objects(doc, "choices")):
        message = fields.obj(choice, "delta") or fields.obj(choice, "message")
        for tool in fields.objects(message, "executed_tools"):
            call_id, name = fields.json_text(tool, "index"), fields.string(tool, "type")
            arguments = fields.json_text(tool, "arguments") or "{}"
            yield BuiltInCall(call_id, name, arguments, fields.json_text(tool, "output") or None)
        cited += [readable(fields.obj(each, "url_citation")) for each in fields.objects(message, "annotations")]
    if any(cited):
        yield BuiltInCall("", "web_search", result=readable(list(dict.fromkeys(cited))))


BUILT_IN = BuiltInTools(re.compile(rb'"(?:executed_tools|url_citation)"'), _calls)
