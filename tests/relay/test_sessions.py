"""Which session a call is put in."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.harness import Fail, Say
from tests.harness.prompts import body_of, path_of
from tests.relay.lab import archive_of

CLASSIFY = {"responseMimeType": "application/json", "responseJsonSchema": {"properties": {"complexity_score": {}}}}


def send(lab, client, body, headers=None, prefix=""):
    """The reply, and the session that the call went to."""
    url = lab.proxy.url + prefix + path_of(client, lab.model("chat"))
    reply = lab.http.post(url, json=body, headers=headers).json()
    archive = archive_of(lab.proxy)
    reply_id = reply.get("id") or reply.get("responseId")
    call = archive.call(reply_id[-24:]) if reply_id else archive.find_calls(latest=1)[0]
    return reply, archive.session(call.session_id)


@pytest.mark.parametrize(
    ("prefix", "headers", "name", "named_by"),
    [
        ("/s/by%20prefix", {"x-shimtap-session": "no", "session-id": "no"}, "by prefix", "user"),
        ("", {"x-shimtap-session": "by-header", "session-id": "no"}, "by-header", "user"),
        ("", {"user-agent": "claude-cli/2.1.0", "x-claude-code-session-id": "claudes"}, "claudes", "agent"),
        ("", {"user-agent": "codex_exec/0.1.0", "session-id": "codexs"}, "codexs", "agent"),
        ("", {"user-agent": "opencode/1.0.0", "x-session-id": "child", "x-parent-session-id": "top"}, "top", "agent"),
    ],
)
def test_the_user_names_a_session_or_else_the_agent_does(lab, prefix, headers, name, named_by):
    lab.script("chat", "Hi")
    _, session = send(lab, "messages", body_of("messages", lab.model("chat")), headers, prefix)
    assert (session.name, session.named_by) == (name, named_by)


def test_an_unnamed_conversation_is_followed_through_a_retry(lab):
    lab.script("chat", Fail(503), "Hello.", "Bye.", "Hello.")
    opening = body_of("messages", lab.model("chat"), text=lab.session)
    later = [*opening["messages"], {"role": "assistant", "content": "Hello."}, {"role": "user", "content": "Thanks."}]
    bodies = (opening, opening, opening | {"messages": later}, opening)
    failed, first, second, again = (send(lab, "messages", body)[1] for body in bodies)
    assert failed.id == first.id == second.id != again.id
    assert first.named_by == "inferred"


class GeminiCli:
    """A client that names no session: a classifier call, a turn that delegates, the subagent, and a last turn."""

    def __init__(self, lab, number):
        self.lab, self.sessions = lab, []
        self.task = {"role": "user", "parts": [{"text": "The same context."}, {"text": f"Task {number} {lab.session}"}]}

    def send(self, contents, tool=None, **fields):
        body = {"contents": contents, "tools": [{"functionDeclarations": [{"name": tool}]}] if tool else [], **fields}
        reply, session = send(self.lab, "gemini", body, {"user-agent": "GeminiCLI/0.72.0/m"})
        self.sessions.append(session.id)
        return reply["candidates"][0]["content"]

    def steps(self):
        yield self.send([self.task], generationConfig=CLASSIFY)
        yield (turn := self.send([self.task], "invoke_agent"))
        call = turn["parts"][0]["functionCall"]
        yield self.send([{"parts": [{"text": f"Your job: {call['args']['prompt']}"}]}], "complete_task")
        answer = {"functionResponse": {"id": call["id"], "name": call["name"], "response": {}}}
        yield self.send([self.task, turn, {"role": "user", "parts": [answer]}], "invoke_agent")


def delegating(seen):
    if "invoke_agent" in seen.tools and not seen.calls:
        return Say(calls=[("invoke_agent", {"prompt": f"Look into {seen.user_texts[-1].splitlines()[-1]}"})])
    return "{}"


@pytest.mark.parametrize("together", [False, True], ids=["in turns", "at once"])
def test_several_gemini_clis_on_one_machine_get_a_session_each(lab, together):
    lab.script("chat", delegating)
    clients = [GeminiCli(lab, number) for number in range(4)]
    if together:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda client: list(client.steps()), clients))
    else:
        list(zip(*(client.steps() for client in clients), strict=True))
    assert [len(set(client.sessions)) for client in clients] == [1] * 4
    assert len({client.sessions[0] for client in clients}) == 4
