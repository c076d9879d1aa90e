"""Requests in the chat dialect, written by hand."""

import json

import httpx

TOOLS = [{"type": "function", "function": {"name": "run", "parameters": {"type": "object", "properties": {"c": {}}}}}]


def user(text):
    return {"role": "user", "content": text}


def calls(*pairs):
    made = [
        {"id": i, "type": "function", "function": {"name": "run", "arguments": json.dumps({"c": c})}} for i, c in pairs
    ]
    return {"role": "assistant", "content": None, "tool_calls": made}


def result(call_id, text):
    return {"role": "tool", "tool_call_id": call_id, "content": text}


def post(proxy, messages, prefix="", **more):
    body = {"model": "m", "messages": messages, "tools": TOOLS, **more}
    return httpx.post(f"{proxy.url}{prefix}/v1/chat/completions", json=body, timeout=30)


def said(response):
    assert response.status_code == 200, response.text
    return response.json()["choices"][0]["message"]["content"]
