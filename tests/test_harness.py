"""The judge is judged: real agents and SDKs accept the scripted vendors, and the vendors refuse what they should."""

import json
import math

import anthropic
import httpx
import openai
import pytest
from google import genai

from tests.harness import (
    AGENTS,
    DIALECTS,
    NATIVE,
    Cut,
    EditTask,
    Fail,
    ImageTask,
    Raw,
    Say,
    SubagentTask,
    Upstream,
    Usage,
    run_agent,
)

SCHEMA = {"type": "object", "properties": {"type": {"type": "string"}}}
REPLY = Say("Café.", [("f", {"type": "a"}), ("f", {"type": "b"})], reasoning="Hm.")
USER = {"role": "user", "content": "hi"}
FIRST = {
    "gemini": {
        "contents": [{"role": "user", "parts": [{"text": "hi"}]}],
        "tools": [{"functionDeclarations": [{"name": "f", "parametersJsonSchema": SCHEMA}]}],
    },
    "chat": {
        "model": "m",
        "messages": [USER],
        "tools": [{"type": "function", "function": {"name": "f", "parameters": SCHEMA}}],
    },
    "messages": {"model": "m", "max_tokens": 99, "messages": [USER], "tools": [{"name": "f", "input_schema": SCHEMA}]},
    "responses": {
        "model": "m",
        "input": [USER],
        "tools": [{"type": "function", "name": "f", "parameters": SCHEMA}],
        "store": False,
        "include": ["reasoning.encrypted_content"],
    },
}
PATHS = {
    "gemini": "/v1beta/models/org/m:7b:generateContent",
    "chat": "/v1/chat/completions",
    "messages": "/v1/messages",
    "responses": "/v1/responses",
}


def finish(task, model):
    with Upstream(NATIVE[task.agent], task, key="dummy-key") as upstream:
        done = run_agent(task.agent, upstream.url, task.prompt, task.folder, model)
    assert upstream.refusals == upstream.lost_signatures == []
    assert done.returncode == 0 and task.final in done.stdout, done.stderr
    return upstream


@pytest.mark.parametrize(
    ("agent", "model"),
    [*((agent, None) for agent in AGENTS), ("gemini", "gemini-2.5-pro"), ("codex", "gpt-5.5"), ("codex", "unknown")],
)
def test_agent_edits_files_on_its_own_dialect(agent, model, tmp_path):
    task = EditTask(agent, tmp_path)
    upstream = finish(task, model)
    task.check()
    assert len(upstream.model_calls[-1].calls) == 4


@pytest.mark.parametrize("agent", AGENTS)
def test_agent_reads_an_image(agent, tmp_path):
    finish(ImageTask(agent, tmp_path), None)


def test_gemini_delegates(tmp_path):
    upstream = finish(SubagentTask("gemini", tmp_path), "gemini-3.8-flash")
    assert ["complete_task" in seen.tools for seen in upstream.model_calls] == [False, True, True, False]


def streamed_by_sdk(dialect, url):
    """The text, the calls' arguments and the output tokens, as the vendor's own SDK assembles them."""
    body = FIRST[dialect]
    if dialect == "gemini":
        with genai.Client(api_key="k", vertexai=False, http_options={"base_url": url}) as client:
            chunks = list(client.models.generate_content_stream(model="m", contents="hi"))
        parts, used = [part for chunk in chunks for part in chunk.parts], chunks[-1].usage_metadata
        calls = [part.function_call.args for part in parts if part.function_call]
        return "".join(part.text or "" for part in parts), calls, used.total_token_count - used.prompt_token_count
    if dialect == "messages":
        with anthropic.Anthropic(api_key="k", base_url=url) as client, client.messages.stream(**body) as stream:
            final = stream.get_final_message()
        return final.content[1].text, [block.input for block in final.content[2:]], final.usage.output_tokens
    with openai.OpenAI(api_key="k", base_url=f"{url}/v1") as client:
        if dialect == "responses":
            with client.responses.stream(**body) as stream:
                final = stream.get_final_response()
            calls = [json.loads(item.arguments) for item in final.output[2:]]
            return final.output_text, calls, final.usage.output_tokens
        with client.chat.completions.stream(model="m", messages=[USER], stream_options={"include_usage": True}) as s:
            final = s.get_final_completion()
    message = final.choices[0].message
    calls = [json.loads(call.function.arguments) for call in message.tool_calls]
    return message.content, calls, final.usage.completion_tokens


@pytest.mark.parametrize("dialect", DIALECTS)
def test_vendor_sdk_reads_the_stream(dialect):
    with Upstream(dialect, [REPLY], key="k") as upstream:
        assert streamed_by_sdk(dialect, upstream.url) == ("Café.", [{"type": "a"}, {"type": "b"}], 30)
    assert upstream.usage == Usage(input=120, output=30, cached=40, reasoning=10)


@pytest.fixture(scope="module")
def http():
    with httpx.Client(trust_env=False, headers={"anthropic-version": "2023-06-01"}) as client:
        yield client


def second_request(dialect, reply):
    """The right continuation, and the list in it that holds the conversation."""
    body = json.loads(json.dumps(FIRST[dialect]))
    turns = body.get("contents") or body.get("messages") or body["input"]
    if dialect == "gemini":
        turns.append(reply["candidates"][0]["content"])
        ids = [part["functionCall"]["id"] for part in turns[1]["parts"][1:]]
        results = [{"id": key, "name": "f", "response": {"output": "ok"}} for key in ids]
        turns.append({"role": "user", "parts": [{"functionResponse": result} for result in results]})
    elif dialect == "chat":
        turns.append(reply["choices"][0]["message"])
        turns += [{"role": "tool", "tool_call_id": call["id"], "content": "ok"} for call in turns[1]["tool_calls"]]
    elif dialect == "messages":
        results = [{"type": "tool_result", "tool_use_id": use["id"], "content": "ok"} for use in reply["content"][2:]]
        turns += [{"role": "assistant", "content": reply["content"]}, {"role": "user", "content": results}]
    else:
        turns += reply["output"]
        turns += [{"type": "function_call_output", "call_id": call["call_id"], "output": "ok"} for call in turns[3:]]
    return body, turns


MARKED = {"type": "text", "text": "x", "cache_control": {"type": "ephemeral"}}
DAMAGE = [
    *((dialect, "Unknown parameter", lambda body, turns: body.update(surprise=1)) for dialect in DIALECTS),
    ("chat", "responding to each id", lambda body, turns: turns.pop()),
    ("chat", "responding to each id", lambda body, turns: turns.insert(2, USER)),
    ("chat", "must answer preceding", lambda body, turns: turns.pop(1)),
    ("chat", "Duplicate", lambda body, turns: turns[1]["tool_calls"][1].update(turns[1]["tool_calls"][0])),
    ("chat", "schema is missing", lambda body, turns: body["tools"][0]["function"].update(parameters=None)),
    ("chat", "OBJECT", lambda body, turns: body["tools"][0]["function"]["parameters"].update(type="OBJECT")),
    ("chat", "does not match", lambda body, turns: body["tools"][0]["function"].update(name="srv.tool:x")),
    ("gemini", "1 function responses to 2", lambda body, turns: turns[2]["parts"].pop()),
    ("gemini", "wrong answer", lambda body, turns: turns[2]["parts"].reverse()),
    ("gemini", "missing a thought_signature", lambda body, turns: turns[1]["parts"][1].pop("thoughtSignature")),
    ("gemini", "Corrupted", lambda body, turns: turns[1]["parts"][1].update(thoughtSignature="Zm9yZWlnbg==")),
    ("messages", "max_tokens", lambda body, turns: body.pop("max_tokens")),
    ("messages", "immediately after", lambda body, turns: turns[2]["content"].insert(0, MARKED)),
    ("messages", "non-empty", lambda body, turns: turns[1]["content"][1].update(text="")),
    ("messages", "does not match", lambda body, turns: turns[1]["content"][2].update(id="functions.f:0")),
    ("messages", "Found 5", lambda body, turns: turns[2]["content"].extend([MARKED] * 5)),
    ("messages", "Invalid `signature`", lambda body, turns: turns[1]["content"][0].update(signature="")),
    ("messages", "start with its thinking", lambda body, turns: turns[1]["content"].pop(0)),
    ("messages", "different prefix", lambda body, turns: body.update(system="changed")),
    ("responses", "No tool output", lambda body, turns: turns.pop()),
    ("responses", "No tool call", lambda body, turns: turns.pop(3)),
    ("responses", "required 'reasoning' item", lambda body, turns: turns.pop(1)),
    ("responses", "did not match", lambda body, turns: turns[1].update(id="rs_new")),
    ("responses", "not persisted", lambda body, turns: turns[1].pop("encrypted_content")),
]


@pytest.mark.parametrize(("dialect", "complaint", "damage"), DAMAGE)
def test_upstream_refuses(dialect, complaint, damage, http):
    with Upstream(dialect, [REPLY, "Done."]) as upstream:
        url = upstream.url + PATHS[dialect]
        body, turns = second_request(dialect, http.post(url, json=FIRST[dialect]).json())
        assert http.post(url, json=body).status_code == 200
        assert upstream.requests[-1].results == ["ok", "ok"]
        damage(body, turns)
        refused = http.post(url, json=body)
    assert refused.is_client_error and complaint in refused.json()["error"]["message"]
    assert len(upstream.refusals) == upstream.connections == 1


def test_counting_and_listing_use_no_reply(http):
    with Upstream("gemini") as upstream:
        counted = http.post(
            f"{upstream.url}/v1beta/models/m:countTokens", json={"generateContentRequest": FIRST["gemini"]}
        )
        assert counted.json() == {"totalTokens": Upstream.COUNT}
        assert http.get(f"{upstream.url}/v1beta/models").json()["models"][0]["name"] == "models/scripted"


def test_failures_cuts_and_hang_ups(http):
    script = [
        Fail(429, headers={"retry-after": "3"}),
        Cut(REPLY, after=2),
        Cut(REPLY, reset=True),
        Raw(["first", "never"], delays=[0, math.inf]),
    ]
    with Upstream("chat", script) as upstream:
        url, body = upstream.url + PATHS["chat"], FIRST["chat"] | {"stream": True}
        assert http.post(url, json=body).headers["retry-after"] == "3"
        assert http.post(url, json=body).text.count("data: ") == 2
        with pytest.raises(httpx.ReadError):
            http.post(url, json=body)
        with http.stream("POST", url, json=body) as stalled:
            assert next(stalled.iter_bytes()) == b"first"
        assert upstream.requests[-1].hung_up.wait(5)
        assert not upstream.requests[0].hung_up.is_set()
