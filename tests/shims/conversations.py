"""Short ways to write a client's history."""

import json

PNG = "iVBORw0KGgo="
USER = {"role": "user", "content": "go"}


def others(dialect):
    return [other for other in ("gemini", "chat", "messages", "responses") if other != dialect]


def chat(*messages, **fields):
    return {"model": "m", "messages": [USER, *messages], **fields}


def responses(*items, **fields):
    return {"model": "m", "input": [USER, *items], **fields}


def gemini(*turns, **fields):
    """Turns alternate, starting with the model's."""
    contents = [{"role": ("model", "user")[n % 2], "parts": parts} for n, parts in enumerate(turns)]
    return {"contents": [{"role": "user", "parts": [{"text": "go"}]}, *contents], **fields}


def calling(*ids, name="f", arguments=None, **fields):
    """A chat assistant message with a call for each id."""
    specs = [{"name": name, "arguments": json.dumps({"p": i}) if arguments is None else arguments} for i in ids]
    calls = [{"id": i, "type": "function", "function": spec} for i, spec in zip(ids, specs, strict=True)]
    return {"role": "assistant", "tool_calls": calls, **fields}


def result(call_id, text=None):
    return {"role": "tool", "tool_call_id": call_id, "content": text or f"result {call_id}"}


def function(name="f", **fields):
    return {"type": "function", "function": {"name": name, **fields}}


def tool_use(*before):
    """A Messages assistant turn that ends with the call `a`."""
    return {"role": "assistant", "content": [*before, {"type": "tool_use", "id": "a", "name": "f", "input": {}}]}


def tool_result(content="done", *after, **fields):
    answer = {"type": "tool_result", "tool_use_id": "a", "content": content, **fields}
    return {"role": "user", "content": [answer, *after]}
