import base64
import json

import pytest

from proxy.agents import mcp_server
from proxy.reports.analysis.session.actions import action
from proxy.reports.analysis.timeline import read_timeline
from proxy.store.archive import Archive
from proxy.store.database import Database
from shims.model import ToolCall
from tests.analysis.toy_agent import tool
from tests.harness import Fail, Usage
from tests.web.example import record_example


@pytest.fixture(scope="module")
def example(lab):
    record_example(lab, "example")
    return lab.proxy.json("show", "example")


def test_show_reads_like_the_conversation(lab, example):
    text = lab.proxy.cli("show", "example").stdout
    in_order = [
        "user: The cart total is off by a cent.",
        "> shell pytest -q",
        "1 failed, 41 passed",
        "> task Find every place",
        "    | task: Find every place",
        "    |     > shell grep",
        "Fixed. `total()`",
        "[9] title",
        "The user never saw 3 calls",
        "MCP server tracker",
        "The cached prefix first broke at call 7",
    ]
    positions = [text.index(piece) for piece in in_order]
    assert positions == sorted(positions)
    assert text.count("Money is never a float") < 3
    assert lab.proxy.cli("show", "example", "--full").stdout.count("Money is never a float") == 40


def test_the_api_serves_the_same_report(lab, example):
    assert lab.report("example") == example
    assert [(call["purpose"], call["under"]) for call in example["calls"][1:5]] == [
        ("main", None),
        ("subagent", 2),
        ("subagent", 2),
        ("main", None),
    ]


def test_the_split_adds_up_to_what_the_upstream_counted(example):
    tokens = example["breakdown"]
    assert [sum(call["breakdown"].values()) for call in example["calls"]] == [
        c["input_tokens"] for c in example["calls"]
    ]
    assert tokens["total"] == example["summary"]["input_tokens"]
    assert all(tokens["categories"].values())
    for category, key in (("tools", "schema_tokens"), ("results", "result_tokens")):
        assert sum(each[key] for each in tokens["tools"]) == pytest.approx(tokens["categories"][category], rel=0.01)
    assert tokens["never_called"] == ["mcp__tracker__create_ticket", "mcp__tracker__search", "lint"]
    assert tokens["mcp_servers"]["tracker"] == sum(t["schema_tokens"] for t in tokens["tools"] if "mcp__" in t["name"])
    aside = sum(c["input_tokens"] + c["output_tokens"] for c in example["calls"] if c["purpose"] != "main")
    assert example["unseen"] == {"calls": 3, "tokens": aside, "share": aside / example["summary"]["total_tokens"]}


def test_parallel_subagents_each_stay_together(lab, agent):
    tasks = ["Search the first folder.", "Search the second folder."]
    ids = agent.answer("", *[("task", {"prompt": task}) for task in tasks])
    helpers = [agent.subagent(task) for task in tasks]
    for helper in helpers:
        helper.use("read_file", {"path": "a"}, "text")
    for helper in helpers:
        helper.answer()
    for call_id, result in reversed(list(zip(ids, ["one", "two"], strict=True))):
        agent.give(call_id, result)
    agent.answer()
    text = lab.proxy.cli("show", agent.session).stdout
    assert sorted("123456", key=lambda number: text.index(f"[{number}]")) == list("124356")
    assert [each["result"] for each in lab.report(agent.session)["calls"][0]["tools"]] == ["one", "two"]


def test_counts_and_words_come_once_across_a_retry_and_compaction(lab, agent):
    agent.tools += [tool("todowrite"), tool("task")]
    agent.use("todowrite", {"path": "plan"}, "planned")
    agent.send(Fail(500))
    agent.use("task", {"path": "job"}, "delegated")
    kept = agent.messages[-2:]
    agent.compact("A summary.")
    agent.messages += kept
    agent.answer()
    report = lab.report(agent.session)
    assert [report["summary"][key] for key in ("tool_calls", "plan_calls", "subagents", "planned")] == [2, 1, 1, True]
    assert [each["result"] for call in report["calls"] for each in call["tools"]] == ["planned", "delegated"]
    said = [each["text"] for call in report["calls"] if call["thread"] for each in call["said"]]
    assert said == [f"The task is {agent.session}.", "A summary."]


def test_results_are_paired_when_the_client_makes_its_own_ids(lab, agent):
    agent.answer("", ("read_file", {"path": "a"}), ("read_file", {"path": "b"}))
    for call, name in zip(agent.messages[-1]["tool_calls"], "ab", strict=True):
        call["id"] = name
        agent.give(name, f"text of {name}")
    agent.answer()
    tools = lab.report(agent.session)["calls"][0]["tools"]
    assert [(each["action"], each["result"]) for each in tools] == [(f"read_file {n}", f"text of {n}") for n in "ab"]


def test_recorded_text_cannot_command_the_terminal(lab, agent):
    nasty = "\x1b]0;title\x07\x1b[2J[bold]half \ud83d"
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + base64.b64encode(b"x").decode()}}
    agent.user([{"type": "text", "text": nasty}, image])
    agent.use("read_file", {"path": "\x1b[2J"}, nasty, "\x1b[2J")
    agent.answer()
    for arguments in (["show"], ["show", "--full"], ["show", "--json"], ["compare"], ["prompts", "show"]):
        done = lab.proxy.cli(*arguments, agent.session)
        assert done.returncode == 0, done.stderr
        assert not {"\x1b", "\x07"} & set(done.stdout)
    assert "[bold]half \\ud83d\n      [image/png]" in lab.proxy.cli("show", agent.session).stdout


def test_a_call_without_usage_is_estimated_and_said_to_be(lab, agent):
    agent.model = "gpt-5"
    agent.use("read_file", {"path": "a"}, "text", usage=Usage(1000, 10))
    agent.answer(usage=None)
    text = lab.proxy.cli("show", agent.session).stdout
    assert "cost unknown" in text
    assert "the upstream gave no total for 1 of the calls" in text


def test_requests_that_are_not_conversations_are_listed(lab):
    base = f"{lab.proxy.url}/s/odd/v1"
    lab.http.get(f"{base}/models")
    lab.http.post(f"{base}/chat/completions", content=b"{not json")
    lab.http.post(f"{base}/messages/count_tokens", json={"model": "m", "messages": [{"role": "user", "content": "a"}]})
    headlines = [call["headline"] for call in lab.proxy.json("show", "odd")["calls"]]
    assert [line.split()[0] for line in headlines] == ["listed", "400:", "counted"]
    assert "400: shimtap: not valid JSON" in lab.proxy.cli("show", "odd").stdout


def test_a_long_session_is_read_from_its_last_request(lab, agent):
    for turn in range(20):
        agent.use("read_file", {"path": str(turn)}, f"text {turn}")
    decoded = []

    class Counting(Archive):
        def request(self, call):
            decoded.append(call.turns)
            return super().request(call)

    archive = Counting(Database(str(lab.proxy.db)))
    steps = read_timeline(archive, archive.session(agent.session)).steps
    assert decoded == [1, 39]
    assert [[turn.message for turn in step.turns] for step in steps] == [
        archive.request(s.call).messages for s in steps
    ]
    archive.database.close()


@pytest.mark.parametrize(
    ("client", "name", "server"),
    [
        ("claude", "mcp__my_tracker__search", "my_tracker"),
        ("gemini", "mcp_tracker_create_ticket", "tracker"),
        ("opencode", "tracker_search", "tracker"),
        ("opencode", "apply_patch", None),
        ("codex", "clock__sleep", None),
        (None, "read_file", None),
    ],
)
def test_mcp_servers_are_told_from_tool_names(client, name, server):
    assert mcp_server(client, name) == server


def test_a_result_that_only_the_compaction_carried_is_shown(lab, agent):
    agent.use("read_file", {"path": "a"}, "the last straw")
    agent.compact("A summary.")
    agent.answer()
    [run] = lab.report(agent.session)["calls"][0]["tools"]
    assert (run["result"], run["result_call"]) == ("the last straw", 2)


def test_a_command_and_its_token_counts_do_not_hide_what_the_user_typed(lab, agent):
    agent.user_agent = "claude-cli/2.1.0"
    agent.answer()
    for _ in range(28):
        body = {"model": "m", "messages": [{"role": "user", "content": "a"}]}
        lab.http.post(f"{lab.proxy.url}/s/{agent.session}/v1/messages/count_tokens", json=body)
    output = "<local-command-stdout>" + "| a row |\n" * 60 + "</local-command-stdout>"
    parts = ["<command-name>/context</command-name>\n<command-args></command-args>", output, "What is next?"]
    agent.user([{"type": "text", "text": text} for text in parts]).answer()
    lines = lab.proxy.cli("show", agent.session).stdout.splitlines()
    assert [line for line in lines if "token count" in line] == ["[2-29] 28 token counts"]
    assert [line for line in lines if line.startswith("user:")][1:] == ["user: What is next?"]
    assert sum(line.startswith("command: /context") for line in lines) == 1


@pytest.mark.parametrize(
    ("summary", "wrapped"), [("So far.", "{}"), ("We read a, and b is left. " * 2, "Earlier:\n{}")]
)
def test_a_summary_is_not_the_users(lab, agent, summary, wrapped):
    agent.answer()
    agent.compact(summary)
    agent.messages = []
    agent.user(wrapped.format(summary)).user("So far. So good?").answer()
    assert [said["by"] for said in lab.report(agent.session)["calls"][-1]["said"]] == ["summary", "user"]


@pytest.mark.parametrize(
    ("user_agent", "result", "code"),
    [
        ("GeminiCLI/0.72.0", "Output: no\nExit Code: 3\nProcess Group PGID: 20", 3),
        ("GeminiCLI/0.72.0", "Output: fine\nProcess Group PGID: 20", None),
        ("codex_exec/0.177.3", 'Output:\n\n{"chunk_id":"9","wall_time_seconds":0.1,"exit_code":2,"output":""}', 2),
        ("codex_exec/0.177.3", 'Output:\n\n{"chunk_id":"9","wall_time_seconds":0.1,"exit_code":0,"output":""}', None),
        ("toy/1.0", "Output: no\nExit Code: 3\nProcess Group PGID: 20", None),
    ],
)
def test_a_failed_command_is_told_by_its_exit_code(lab, user_agent, result, code):
    agent = lab.agent(f"exit {user_agent} {code}", user_agent=user_agent).user("Run it.")
    agent.use("read_file", {"command": "make"}, result)
    agent.answer()
    [run] = lab.report(agent.session)["calls"][0]["tools"]
    assert (run["is_error"], run["exit_code"]) == (code is not None, code)


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("cat /home/me/shop/a.txt /etc/hosts", "cat a.txt /etc/hosts"),
        ('open("/home/me/shop/a.txt") --in=/a/b/c/', 'open("a.txt") --in=c/'),
        ("curl https://a.invalid/b/c/d", "curl https://a.invalid/b/c/d"),
        ("(/" * 15_000, "(/" * 43 + "…"),
    ],
    ids=["paths", "in code", "a URL", "endless"],
)
def test_an_action_leaves_out_long_folders(command, words):
    assert action(None, ToolCall("1", "sh", json.dumps({"command": command}))) == f"sh {words}"
