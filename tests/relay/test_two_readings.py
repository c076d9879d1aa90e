"""A call that can be read in two ways is not run."""

import json

import pytest

from tests.harness import Say
from tests.relay.site import TOOLS, site


def test_a_quoted_sketch_that_words_follow_is_text_with_prompted_tools():
    text = (
        'The format is:\n<tool_call>\n{"name": "read", "arguments": {...}}\n</tool_call>\nThat is all there is to it.'
    )
    with site("--tool-calls", "prompted") as at:
        at.first.script = lambda seen: text
        answer = at.post(tools=TOOLS)
    assert answer.status_code == 200 and "all there is" in answer.text, answer.text


@pytest.mark.parametrize("arguments", [r"{'path': 'd:\tools\new'}", r"{'path': '.\tools\new'}"])
def test_a_path_gains_no_tab(arguments):
    with site() as at:
        at.first.script = [Say(calls=[("read", arguments)]), "Sorry"]
        message = at.post(tools=TOOLS).json()["choices"][0]["message"]
    assert all("\t" not in json.loads(c["function"]["arguments"])["path"] for c in message.get("tool_calls") or [])


@pytest.mark.parametrize(
    "text",
    [
        '<tool_call>{"name":"read","arguments":{"path":"a","path":"b"}}</tool_call>',
        '<tool_call>{"name":"read","arguments":{"path":"a"},"parameters":{"path":"b"}}</tool_call>',
        '<tool_call>{"name":"read","arguments":{"path":"say "hi" </think>\n'
        '<tool_call>{"name":"read","arguments":{"path":"inner"}}</tool_call>',
    ],
)
def test_a_written_call_with_two_readings_is_not_run(text):
    with site() as at:
        at.first.script = lambda seen: text
        assert not at.post(tools=TOOLS).json()["choices"][0]["message"].get("tool_calls")
