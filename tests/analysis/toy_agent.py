"""A small agent in the chat dialect whose every step the test dictates, and a proxy and upstream to run it on."""

import json
import os
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from urllib.parse import quote

import httpx

from tests.harness import Proxy, Say, Upstream, Usage

MEASURED = Usage(input=-1)  # stands for a usage that follows the request's size, with the shared prefix cached


def tool(name, description="Does one thing.", **properties):
    properties = {key: {"type": kind} for key, kind in (properties or {"path": "string"}).items()}
    schema = {"type": "object", "properties": properties}
    return {"type": "function", "function": {"name": name, "description": description, "parameters": schema}}


@dataclass
class Lab:
    proxy: Proxy
    upstream: Upstream
    http: httpx.Client

    def agent(self, session, **options):
        return ToyAgent(self, session, **options)

    def report(self, session):
        response = self.http.get(f"{self.proxy.url}/api/sessions/{quote(session, safe='')}")
        assert response.status_code == 200, response.text
        return response.json()

    def get(self, path, **params):
        return self.http.get(self.proxy.url + path, params=params or None).raise_for_status()

    def call_id(self, session, number):
        return self.report(session)["calls"][number - 1]["id"]


@contextmanager
def laboratory(*serve_args, **proxy_options):
    with (
        Upstream("chat", strict=False) as upstream,
        Proxy("--upstream", upstream.url, *serve_args, **proxy_options) as proxy,
        httpx.Client(timeout=60, trust_env=False) as http,
    ):
        yield Lab(proxy, upstream, http)


@dataclass
class ToyAgent:
    lab: Lab
    session: str
    system: str = "You are a toy."
    tools: list = field(default_factory=lambda: [tool("read_file")])
    model: str = "toy-model"
    user_agent: str = "toy/1.0"
    headers: dict = field(default_factory=dict)
    options: dict = field(default_factory=dict)
    messages: list = field(default_factory=list)
    _sent: str = ""

    def user(self, content, role="user"):
        self.messages.append({"role": role, "content": content})
        return self

    def send(self, reply):
        """One request, which the upstream answers with `reply`."""
        messages = [{"role": "system", "content": self.system}, *self.messages]
        body = {"model": self.model, **({"tools": self.tools} if self.tools else {}), "messages": messages}
        text = json.dumps(body | self.options)
        if isinstance(reply, Say) and reply.usage == MEASURED:
            shared = len(os.path.commonprefix([self._sent, text]))  # noqa: RUF071
            output = 12 + len(reply.text + reply.reasoning + str(reply.calls)) // 4
            reply, self._sent = replace(reply, usage=Usage(len(text) // 4, output, shared // 256 * 64)), text
        self.lab.upstream.script[:] = [reply]
        headers = {"user-agent": self.user_agent, "content-type": "application/json", **self.headers}
        url = f"{self.lab.proxy.url}/s/{quote(self.session, safe='')}/v1/chat/completions"
        return self.lab.http.post(url, content=text, headers=headers)

    def answer(self, text="Done.", *calls, usage=MEASURED, **say):
        """The model answers, and the agent keeps the answer. Returns the ids of its tool calls."""
        response = self.send(Say(text, calls, usage=usage, **say))
        assert response.status_code == 200, response.text
        self.messages.append(response.json()["choices"][0]["message"])
        return [call["id"] for call in self.messages[-1].get("tool_calls") or []]

    def give(self, call_id, result):
        self.messages.append({"role": "tool", "tool_call_id": call_id, "content": result})

    def use(self, name, arguments, result, text="", **say):
        [call_id] = self.answer(text, (name, arguments), **say)
        self.give(call_id, result)

    def compact(self, summary):
        """As Codex marks it."""
        marked = {"x-codex-turn-metadata": '{"request_kind":"compaction"}'}
        replace(self, headers=marked, messages=list(self.messages)).user("Summarize.").answer(summary)
        self.messages = [{"role": "user", "content": summary}]

    def subagent(self, task, **options):
        return replace(self, headers={"x-openai-subagent": "1"}, messages=[], _sent="", **options).user(task)
