"""A model that counts tokens by a method of its own, and has a prefix cache. It knows nothing of shimtap's estimate."""

import json
import re
from dataclasses import replace

from tests.harness import NATIVE, Say, Upstream, Usage, side_reply
from tests.harness.tasks import shell

BLOCK = 32  # tokens: only whole blocks are cached
UNSHOWN = {"cache_control", "id", "call_id", "tool_call_id", "tool_use_id"}  # ids are random, and counts would be too
PRICES = '{"*": {"input": 3, "cached": 0.3, "cache_write": 3.75, "output": 15}}'
COMMANDS = ["seq -f 'request %g of the queue was served in time' 200", "echo one", "echo two"]
SHORT_PROMPT = "You are a coding agent. Be brief."
EDITS = {  # each saves something for every agent
    "drop_tools": 'drop_tools = ["*gent*", "*eb*", "*dit*"]',
    "system_prompt": 'system_prompt = "short.md"',
    "max_result_tokens": "max_result_tokens = 200",
}


def by_words(text):
    """Much as a tokenizer splits text before it merges."""
    return re.findall(r" ?[A-Za-z]{1,9}| ?\d{1,3}| ?[^\sA-Za-z\d]{1,3}|\s+", text)


def as_shown(value):
    """A part of the request as a chat template shows it: its texts without escapes."""
    if isinstance(value, dict):
        return "".join(f"{key}: {as_shown(each)}\n" for key, each in value.items() if key not in UNSHOWN)
    if isinstance(value, list):
        return "".join(map(as_shown, value))
    return value if isinstance(value, str) else json.dumps(value)


class Metered:
    def __init__(self, script, tokenize=by_words):
        self.script, self.tokenize = script, tokenize
        self.cache = set()

    def __call__(self, seen):
        reply = self.script(seen)
        reply = Say(reply) if isinstance(reply, str) else reply
        tools = json.dumps(seen.body.get("tools", []))
        fields = ("system", "instructions", "systemInstruction", "messages", "input", "contents")
        tokens = self.tokenize(tools + "".join(as_shown(seen.body.get(field, "")) for field in fields))
        prefix, cached = 0, 0
        for end in range(BLOCK, len(tokens), BLOCK):
            prefix = hash((prefix, *tokens[end - BLOCK : end]))
            if prefix in self.cache:
                cached = end
            self.cache.add(prefix)
        written = len(tokens) // BLOCK * BLOCK - cached if seen.path.startswith("/v1/messages") else 0
        return replace(reply, usage=Usage(len(tokens), 40, cached, written))


def run_metered(user, *flags, tokenize=by_words):
    """The user's real agent does a task of four turns, with a cache that starts empty."""

    def script(seen):
        return side_reply(seen) or Say("Next.", [shell(seen, each) for each in COMMANDS[len(seen.calls) :][:1]])

    dialect = NATIVE[user.agent]
    with Upstream(dialect, Metered(script, tokenize)) as upstream:
        done = user.run_agent("Look at the queue.", "--upstream", upstream.url, "--upstream-dialect", dialect, *flags)
    assert done.returncode == 0, done.stderr
