"""One small request in each dialect, for tests that speak plain HTTP."""

import json

SYSTEM = "You read files."
QUESTION = "What is in a.txt and b.txt?"
SCHEMA = {
    "type": "object",
    "properties": {"path": {"type": "string"}, "limit": {"type": "integer"}},
    "required": ["path"],
}
KEY_HEADERS = {
    "gemini": "x-goog-api-key",
    "messages": "x-api-key",
    "chat": "authorization",
    "responses": "authorization",
}


def path_of(dialect, model="m", stream=False):
    if dialect == "gemini":
        return f"/v1beta/models/{model}:{'streamGenerateContent?alt=sse' if stream else 'generateContent'}"
    return {"chat": "/v1/chat/completions", "messages": "/v1/messages", "responses": "/v1/responses"}[dialect]


def body_of(dialect, model="m", stream=False, text=QUESTION):
    if dialect == "gemini":
        return {"contents": [{"role": "user", "parts": [{"text": text}]}]}
    said = [{"role": "user", "content": text}]
    own = {"chat": {"messages": said}, "messages": {"messages": said, "max_tokens": 4096}, "responses": {"input": said}}
    return {"model": model, **own[dialect], **({"stream": True} if stream else {})}


def key_header(dialect, key):
    name = KEY_HEADERS[dialect]
    return {name: f"Bearer {key}" if name == "authorization" else key}


def events_in(body):
    """The JSON of each `data:` line of an event stream."""
    return [json.loads(line[5:]) for line in body.splitlines() if line.startswith(b"data: {")]
