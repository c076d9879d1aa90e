"""Small requests, since the real servers read about a hundred tokens a second."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import httpx

from tests.harness import Upstream
from tests.harness.prompts import SCHEMA

WINDOW = 1024
QUESTION = "What is the capital of France?"
TOOLS = [{"type": "function", "function": {"name": "read", "parameters": SCHEMA}}]


def filler(tokens):
    """About so many, to the real tokenizer and by size alike."""
    return "Run all of the tests before you say that it is done. " * (tokens // 13)


def said(*texts):
    """A conversation that the user begins."""
    return [{"role": ("user", "assistant")[turn % 2], "content": text} for turn, text in enumerate(texts)]


def get(server, path):
    return httpx.get(server.url + path, trust_env=False, timeout=120)


def chat(target, *texts, model="small", **fields):
    body = {"model": model, "messages": said(*texts or [QUESTION]), "temperature": 0, "max_tokens": 10, **fields}
    return httpx.post(f"{target.url}/v1/chat/completions", json=body, trust_env=False, timeout=120)


def counted(answer):
    return answer.raise_for_status().json()["usage"]["prompt_tokens"]


def schemas_that_the_model_reads(ollama, tools):
    if isinstance(ollama, Upstream):
        chat(ollama, model="tooled", tools=tools).raise_for_status()
        return list(ollama.model_calls[-1].tools.values())
    answer = chat(ollama, model="tooled", tools=tools, _debug_render_only=True).raise_for_status()
    prompt = answer.json()["_debug_info"]["rendered_template"]
    return [tool["function"]["parameters"] for tool in json.loads(prompt.partition("\n")[0])]


def fill_the_cache(server, ask):
    """The answers to four calls at once, each of a third of the window. `ask` takes a call's text."""
    if isinstance(server, Upstream):
        server.script = lambda seen: time.sleep(1) or "Hi"
    with ThreadPoolExecutor(4) as clients:
        return list(clients.map(ask, [f"{time.time_ns()} {name} {filler(WINDOW // 3)}" for name in "ABCD"]))
