"""Requests and replies of every dialect for the fuzz tests to damage: our own, and the corpus's if it is there."""

import json

from .corpus import corpus_if_present
from .prompts import SCHEMA, body_of, path_of
from .replies import Fail, Say
from .seen import Seen
from .upstream import Upstream

_PNG = "iVBORw0KGgo="
_IMAGE_URL = f"data:image/png;base64,{_PNG}"
_ARGUMENTS = {"path": "a.txt"}
_ARGUMENTS_TEXT = json.dumps(_ARGUMENTS)
_TOOL = {"name": "read", "description": "Reads a file."}

# A tool loop with reasoning and an image, and each dialect's options.
_RICH = {
    "chat": {
        "messages": [
            {"role": "system", "content": "Be brief."},
            {"role": "user", "content": [{"type": "image_url", "image_url": {"url": _IMAGE_URL, "detail": "low"}}]},
            {
                "role": "assistant",
                "reasoning_content": "Hmm.",
                "reasoning_details": [{"type": "reasoning.encrypted", "data": "x"}],
                "tool_calls": [
                    {"id": "a", "type": "function", "function": {"name": "read", "arguments": _ARGUMENTS_TEXT}}
                ],
            },
            {"role": "tool", "tool_call_id": "a", "content": "alpha"},
        ],
        "tools": [{"type": "function", "function": {**_TOOL, "parameters": SCHEMA, "strict": True}}],
        "tool_choice": {"type": "function", "function": {"name": "read"}},
        "response_format": {"type": "json_schema", "json_schema": {"name": "answer", "schema": SCHEMA}},
        "reasoning_effort": "high",
        "stream_options": {"include_usage": True},
        "max_tokens": 500,
        "stop": ["END"],
        "temperature": 0.5,
    },
    "messages": {
        "system": [{"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}}],
        "messages": [
            {
                "role": "user",
                "content": [{"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": _PNG}}],
            },
            {
                "role": "assistant",
                "content": [
                    {"type": "thinking", "thinking": "Hmm.", "signature": "x"},
                    {"type": "tool_use", "id": "a", "name": "read", "input": _ARGUMENTS},
                ],
            },
            {
                "role": "user",
                "content": [{"type": "tool_result", "tool_use_id": "a", "content": "no", "is_error": True}],
            },
        ],
        "tools": [{**_TOOL, "input_schema": SCHEMA, "defer_loading": True}],
        "tool_choice": {"type": "auto", "disable_parallel_tool_use": True},
        "thinking": {"type": "enabled", "budget_tokens": 2048},
        "output_config": {"effort": "low", "format": {"type": "json_schema", "schema": SCHEMA}},
        "mcp_servers": [{"authorization_token": "x"}],
        "stop_sequences": ["END"],
        "top_k": 5,
    },
    "responses": {
        "instructions": "Be brief.",
        "input": [
            {"role": "user", "content": [{"type": "input_image", "image_url": _IMAGE_URL}]},
            {"type": "reasoning", "id": "r", "summary": [{"text": "Hmm."}], "encrypted_content": "x"},
            {"type": "function_call", "call_id": "a", "name": "read", "namespace": "fs", "arguments": _ARGUMENTS_TEXT},
            {"type": "custom_tool_call", "call_id": "b", "name": "patch", "input": "text"},
            {"type": "function_call_output", "call_id": "a", "output": [{"type": "input_text", "text": "alpha"}]},
            {"type": "custom_tool_call_output", "call_id": "b", "output": "done"},
        ],
        "tools": [
            {"type": "namespace", "name": "fs", "tools": [{"type": "function", **_TOOL, "parameters": SCHEMA}]},
            {"type": "custom", "name": "patch", "format": {"type": "grammar", "syntax": "lark", "definition": "x"}},
            {"type": "mcp", "headers": {"authorization": "x"}},
        ],
        "tool_choice": "required",
        "text": {"format": {"type": "json_schema", "name": "answer", "schema": SCHEMA}},
        "reasoning": {"effort": "low", "summary": "auto"},
        "max_output_tokens": 500,
        "top_p": 0.5,
    },
    "gemini": {
        "systemInstruction": {"parts": [{"text": "Be brief."}]},
        "contents": [
            {"role": "user", "parts": [{"inlineData": {"mimeType": "image/png", "data": _PNG}}]},
            {
                "role": "model",
                "parts": [
                    {"text": "Hmm.", "thought": True},
                    {"functionCall": {"name": "read", "args": _ARGUMENTS}, "thoughtSignature": "x"},
                ],
            },
            {"role": "user", "parts": [{"functionResponse": {"name": "read", "response": {"output": "alpha"}}}]},
        ],
        "tools": [{"functionDeclarations": [{**_TOOL, "parameters": SCHEMA}]}, {"googleSearch": {}}],
        "toolConfig": {"functionCallingConfig": {"mode": "ANY", "allowedFunctionNames": ["read"]}},
        "generationConfig": {
            "responseMimeType": "application/json",
            "responseJsonSchema": SCHEMA,
            "thinkingConfig": {"includeThoughts": True, "thinkingBudget": 512},
            "maxOutputTokens": 500,
            "topK": 5,
        },
    },
}
_REPLIES = (
    Say("Hello there."),
    Say("Reading.", [("read", _ARGUMENTS), ("read", {})], "First the file."),
    Say(calls=[("read", _ARGUMENTS)]),
    Say("Half", stop="length"),
    Fail(429, "Slow down"),
)


def seed_requests(dialect):
    own = [body_of(dialect), body_of(dialect, stream=True) | _RICH[dialect], body_of(dialect) | _RICH[dialect]]
    return own + [exchange["request"]["body"] for exchange in corpus_if_present(dialect) if exchange.get("request")]


def seed_replies(dialect):
    """Bodies, streamed and whole."""
    own = [spoken(dialect, reply, shape) for reply in _REPLIES for shape in ("sse", "whole")]
    return own + [exchange["response"]["body"].encode() for exchange in corpus_if_present(dialect)]


def spoken(dialect, reply, shape):
    """The bytes of a scripted vendor's reply."""
    path = path_of(dialect, stream=True) if shape == "sse" else ""
    body = {"input": [], "stream_options": {"include_usage": True}}
    seen = Seen("POST", path, {}, b"", body, model="m", stream=shape != "whole")
    chunks = Upstream(dialect, keep=False).render(reply, seen).chunks
    return chunks if isinstance(chunks, bytes) else b"".join(chunks)
