"""Requests with everything in them that an upstream could take offence at."""

from tests.harness import Fail
from tests.shims.conversations import PNG

SCHEMA = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "type": "object",
    "properties": {
        "path": {"type": "string", "pattern": "^[a-z.]+$"},
        "limit": {"type": "integer", "exclusiveMinimum": 0},
    },
    "required": ["path", "limit"],
    "additionalProperties": False,
}
IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PNG}}


def agentlike(turns=0, question="Read a.txt.", schema=SCHEMA, seen=(), **fields):
    """The fields of a Messages request after so many tool calls, whose results hold what was `seen`."""
    messages = [{"role": "user", "content": question}]
    for turn in range(turns):
        call = {"type": "tool_use", "id": f"call_{turn}", "name": "read", "input": {"path": "a.txt"}}
        content = [{"type": "text", "text": f"line {turn}"}, *seen]
        result = {"type": "tool_result", "tool_use_id": call["id"], "content": content}
        messages += [{"role": "assistant", "content": [call]}, {"role": "user", "content": [result]}]
    return {
        "system": "You read files.",
        "messages": messages,
        "tools": [{"name": "read", "input_schema": schema, "strict": True}],
        "tool_choice": {"type": "auto", "disable_parallel_tool_use": True},
        "thinking": {"type": "adaptive"},
        "output_config": {"effort": "medium"},
        "max_tokens": 128000,
        **fields,
    }


def refusing(is_offended, words="Fehler 7731: die Anfrage gefaellt uns nicht", status=400):
    return lambda seen: Fail(status, words) if is_offended(seen) else "Hi"


def attempts_of(lab, vendor, client, **fields):
    """What the upstream saw of one call, which must succeed."""
    before = len(vendor.model_calls)
    answer = lab.post(client, vendor.dialect, **fields)
    assert answer.status_code == 200, answer.text
    return vendor.model_calls[before:]
