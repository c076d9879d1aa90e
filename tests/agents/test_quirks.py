"""An agent's rules apply to that agent, and to no other client."""

import json

import httpx
import pytest

from proxy.agents import recognize
from proxy.agents.steady import steady_text
from proxy.agents.transcript import failed_with, is_summary, split_commands, telling_arguments
from proxy.agents.volatile import Masker, split_injected
from shims.model import Message, Output, Request, Text, Tool
from tests.harness import Proxy, Say, Upstream

SDK = {"user-agent": "OpenAI/Python 2.1.0"}
GATEWAY = {"user-agent": "litellm/1.80.0"}
USER_AGENTS = {
    "gemini": "GeminiCLI/0.72.0",
    "claude": "claude-cli/2.1.0",
    "codex": "codex_exec/0.177.3",
    "opencode": "opencode/1.19.5",
}


def said(text):
    return [Message("user", [Text(text)])]


@pytest.mark.parametrize(
    ("agent", "asked", "purpose"),
    [
        ("gemini", Request("m", tools=[Tool("complete_task", "", {})]), "subagent"),
        ("gemini", Request("m", output=Output({"properties": {"next_speaker": {}}})), "next_speaker"),
        ("gemini", Request("m", ["Write a <state_snapshot>."]), "compaction"),
        ("gemini", Request("m", hosted_tools=["googleSearch"]), "web_search"),
        ("claude", Request("m", hosted_tools=["web_search"]), "web_search"),
        ("claude", Request("m", messages=said("CRITICAL: Respond with TEXT ONLY")), "compaction"),
        ("opencode", Request("m", ["You are a title generator."]), "title"),
    ],
)
def test_a_side_call_of_one_agent_is_an_sdks_main_call(agent, asked, purpose):
    own = {"user-agent": USER_AGENTS[agent]}
    assert recognize(own, asked).purpose(asked, own) == purpose
    assert recognize(SDK, asked).purpose(asked, SDK) == "main"


def test_tools_count_as_planning_or_delegating_only_for_their_agent():
    callers = {name: recognize({"user-agent": sent}) for name, sent in USER_AGENTS.items()} | {"sdk": recognize(SDK)}
    assert [name for name, caller in callers.items() if "invoke_agent" in caller.delegating_tools] == ["gemini"]
    assert [name for name, caller in callers.items() if "TaskCreate" in caller.plan_tools] == ["claude"]


@pytest.mark.parametrize(
    ("header", "prompt", "agent"),
    [
        ("x-claude-code-session-id", "", "claude"),
        ("x-codex-turn-metadata", "", "codex"),
        ("x-opencode-session-id", "", "opencode"),
        ("accept", "You are Gemini CLI, a toy.", "gemini"),
        ("session-id", "Do as if: You are Gemini CLI", "litellm"),
    ],
)
def test_behind_a_gateway_an_agent_is_known_by_its_own_signs(header, prompt, agent):
    assert recognize(GATEWAY | {header: "1"}, Request("m", [prompt])).name == agent


def test_a_product_that_is_built_on_an_agent_keeps_its_name():
    headers = {"user-agent": "toy/1.0", "x-openai-subagent": "1"}
    caller = recognize(headers)
    assert (caller.name, caller.version, caller.purpose(Request("m"), headers)) == ("toy", "1.0", "subagent")


@pytest.mark.parametrize("header", ["session-id", "session_id", "thread-id", "x-session-id", "x-session-affinity"])
def test_any_client_can_name_its_session(header):
    headers = SDK | {header: "mine"}
    caller = recognize(headers)
    assert (caller.name, caller.session(headers)) == ("openai", "mine")


@pytest.mark.parametrize(
    ("agent", "text"), [("claude", "OS Version: 6.1"), ("codex", "Chunk ID: 12ab"), ("gemini", "PGID: 12")]
)
def test_masks_are_an_agents_own(agent, text):
    assert [name for name in (*USER_AGENTS, "openai", None) if Masker(name).text(text) != text] == [agent]


@pytest.mark.parametrize(("agent", "tag"), [("gemini", "session_context"), ("codex", "skill")])
def test_an_sdks_user_may_write_an_agents_tags(agent, tag):
    block = f"<{tag}>x</{tag}>"
    assert split_injected(agent, f"{block} Hi") == ("Hi", [block])
    assert split_injected("openai", f"{block} Hi") == (f"{block} Hi", [])


@pytest.mark.parametrize(
    ("agent", "one", "other"),
    [
        ("claude", "These skills are available:\n- a\n- b", "These skills are available:\n- b\n- a"),
        ("claude", "Is a git repository: true", "Is a git repository: false"),
        ("gemini", "Available: 'a', 'b'", "Available: 'b', 'a'"),
    ],
)
def test_what_makes_no_new_prompt_version_depends_on_the_agent(agent, one, other):
    assert steady_text(agent, one) == steady_text(agent, other)
    assert steady_text("openai", one) != steady_text("openai", other)


@pytest.mark.parametrize(
    ("agent", "result", "code"),
    [
        ("claude", "Exit code 3\nout", 3),
        ("claude", "The log says:\nExit code 3", None),
        ("gemini", "<untrusted_context>\nOutput: o\nExit Code: 3\nProcess Group PGID: 14\n</untrusted_context>", 3),
        ("gemini", "Output: a\nExit Code: 3\nb\nProcess Group PGID: 14", None),
        ("codex", "Chunk ID: 3\nWall time: 0.1 seconds\nProcess exited with code 3\nOutput:\nout", 3),
        ("codex", "Chunk ID: 3\nWall time: 0 seconds\nProcess exited with code 0\nProcess exited with code 1", None),
        ("codex", '{"wall_time_seconds":0.1,"exit_code":0}\n{"wall_time_seconds":4e-6,"exit_code":2}', 2),
        ("codex", '{"wall_time_seconds":0.1,"exit_code":0,"output":"{\\"exit_code\\":1}"}', None),
        ("openai", "Exit code 3", None),
    ],
)
def test_a_failed_command_is_told_by_what_the_agent_wrote_and_not_by_its_output(agent, result, code):
    assert failed_with(agent, result) == code


def test_not_every_user_text_is_the_users():
    output, summary = "<local-command-stdout>12%</local-command-stdout>", "<state_snapshot>So far</state_snapshot>"
    assert split_commands("claude", f"{output}\nGo on.") == ("Go on.", [output])
    assert split_commands("openai", output) == (output, [])
    assert is_summary("gemini", summary)
    assert not is_summary("openai", summary)


def test_an_unclosed_tag_hides_nothing_and_a_nested_one_stays_inside():
    context = "<environment_context><skill>x</skill></environment_context>"
    assert split_injected("codex", f"<turn_aborted> Hi {context}") == ("<turn_aborted> Hi", [context])


def test_an_agent_names_its_own_telling_arguments():
    assert "filePath" in telling_arguments("opencode")
    assert "filePath" not in telling_arguments("openai")


def test_an_sdk_with_a_tool_named_complete_task_is_exported_whole(tmp_path):
    tools = [{"type": "function", "function": {"name": "complete_task", "parameters": {"type": "object"}}}]
    messages = [{"role": "user", "content": "Tick off the milk."}]
    script = [Say(calls=[("complete_task", {})]), "Ticked."]
    with Upstream("chat", script) as upstream, Proxy("--upstream", upstream.url) as proxy:

        def ask():
            body = {"model": "m", "tools": tools, "messages": messages}
            reply = httpx.post(f"{proxy.url}/s/todo/v1/chat/completions", json=body, headers=SDK, trust_env=False)
            messages.append(reply.json()["choices"][0]["message"])

        ask()
        messages.append({"role": "tool", "tool_call_id": messages[-1]["tool_calls"][0]["id"], "content": "ok"})
        ask()
    assert [call["purpose"] for call in proxy.json("show", "todo")["calls"]] == ["main", "main"]
    exported = proxy.cli("export", "todo", "--format", "atif")
    assert [step["source"] for step in json.loads(exported.stdout)["steps"]] == ["user", "agent", "agent"]
