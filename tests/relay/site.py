"""A proxy with a config of the test's own, in front of scripted upstreams."""

from contextlib import ExitStack, contextmanager

import httpx

from tests.harness import Proxy, Upstream
from tests.harness.prompts import SCHEMA, body_of, path_of
from tests.relay.lab import recorded

TOOLS = [{"type": "function", "function": {"name": "read", "parameters": SCHEMA}}]
LARGE_TOOLS = [{"type": "function", "function": {"name": "read", "description": "Reads. " * 300, "parameters": SCHEMA}}]
READ = ("read", {"path": "a.txt"})
BROKEN = ("read", '{"path": "a" "b"')
WITH_FALLBACK = """
upstream = "first"
model = "open"
upstreams.first = {{ url = "{first}", dialect = "{dialect}", fallbacks = ["second"] }}
upstreams.second = {{ url = "{second}", dialect = "{dialect}" }}
"""
ALONE = 'upstream = "first"\nmodel = "open"\nupstreams.first = {{ url = "{first}", dialect = "{dialect}" }}\n'


class Site:
    def __init__(self, first, second, proxy, http):
        self.first, self.second, self.proxy, self.http = first, second, proxy, http

    def post(self, client="chat", session="s", stream=False, headers=None, **fields):
        url = f"{self.proxy.url}/s/{session}{path_of(client, 'm', stream)}"
        return self.http.post(url, json=body_of(client, "m", stream) | fields, headers=headers)

    def record(self, session="s"):
        return recorded(self.proxy, session)[-1]


@contextmanager
def site(*flags, config=ALONE, dialect="chat", publishes=None):
    """Both upstreams take any field, and say "Hi" until they are given another script."""
    with ExitStack() as stack:
        first, second = (stack.enter_context(Upstream(dialect, lambda seen: "Hi", strict=False)) for _ in range(2))
        first.publishes = publishes or {}
        proxy = Proxy(*flags)
        path = proxy.folder / "site.toml"
        path.write_text(config.format(first=first.url, second=second.url, dialect=dialect))
        proxy.args += ["--config", str(path)]
        http = stack.enter_context(httpx.Client(trust_env=False, timeout=60))
        yield Site(first, second, stack.enter_context(proxy), http)


def listing(window, cap=None):
    """What a hosted provider publishes."""
    return {"/v1/models": {"data": [{"id": "open", "context_length": window, "max_completion_tokens": cap}]}}


def ollama(window):
    return {"/api/ps": {"models": [{"name": "open", "context_length": window}]}}


def words(tokens):
    """Text of about so many tokens, by our estimate and at four bytes a token."""
    return "the cat sat " * (tokens // 3)


def tool_loop(turns, tokens_a_result):
    """A chat history."""
    messages = [{"role": "user", "content": "Read the logs."}]
    for turn in range(turns):
        call = {"id": f"call_{turn}", "type": "function", "function": {"name": "read", "arguments": "{}"}}
        result = {"role": "tool", "tool_call_id": call["id"], "content": f"log {turn} {words(tokens_a_result)}"}
        messages += [{"role": "assistant", "content": None, "tool_calls": [call]}, result]
    return messages
