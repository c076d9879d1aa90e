"""Requests with everything in them that an upstream could take offence at."""

from tests.harness import Fail, Upstream, house_rules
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


def openai_with_both_dialects(script):
    """The server, and the vendor behind each of its two endpoints."""
    rules = [house_rules.openai_reasoning_model, house_rules.openai_schemas]
    on_chat, on_responses = (Upstream(dialect, script, house_rules=rules) for dialect in ("chat", "responses"))
    server = Upstream("chat")
    server.answer = lambda seen: (on_responses if seen.path.endswith("/responses") else on_chat).answer(seen)
    return server, on_chat, on_responses


def attempts_of(lab, vendor, client, **fields):
    """What the upstream saw of one call, which must succeed."""
    before = len(vendor.model_calls)
    answer = lab.post(client, vendor.dialect, **fields)
    assert answer.status_code == 200, answer.text
    return vendor.model_calls[before:]
