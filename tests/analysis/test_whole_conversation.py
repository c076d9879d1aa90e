"""Nothing that happened is missing from a session's report, and nothing is in it twice."""

import json
import math
import random

import pytest

from proxy.agents.blocks import split, tagged
from proxy.agents.transcript import split_context
from shims.registry import DIALECTS
from tests.harness import Fail, Proxy, Raw, Say, Upstream
from tests.harness.corpus import load_corpus

SUMMARY = "The user and the model have talked about a branch, and about pushing it."


def typed(report):
    """What the user is shown to have said before each main turn."""
    turns = [call for call in report["calls"] if call["purpose"] == "main"]
    return [[each["text"] for each in call["said"] if each["by"] == "user"] for call in turns]


def clear_a_result(agent, rng):
    results = [message for message in agent.messages[:-1] if message["role"] == "tool"]
    if results:
        rng.choice(results)["content"] = "[cleared]"


def keep_the_last(agent, rng):
    del agent.messages[: -rng.randint(2, 5)]


def drop_from_the_middle(agent, rng):
    del agent.messages[1:-2]


def move_the_reminder(agent, rng):
    for message in agent.messages:
        if message["role"] == "user":
            message["content"] = (
                message["content"].split("\n")[0] + f"\n<system-reminder>{rng.random()}</system-reminder>"
            )


def compact(agent, rng):
    """It keeps nothing, the latest messages, or all that the user said, as Codex does."""
    before = list(agent.messages)
    agent.compact(f"{SUMMARY} {rng.random()}")
    if rng.random() < 0.3:
        agent.messages += before[-4:]
    elif rng.random() < 0.5:
        agent.messages[:0] = [message for message in before if message["content"] in ("yes", "go on")]


@pytest.mark.parametrize("seed", range(12))
def test_whatever_the_agent_does_to_its_history_the_user_is_heard_once_each_time(lab, seed):
    rng, agent, expected = random.Random(seed), lab.agent(f"edited-{seed}"), []
    edits = rng.sample([clear_a_result, keep_the_last, drop_from_the_middle, move_the_reminder, compact], 2)
    for turn in range(10):
        if turn and rng.random() < 0.7:
            rng.choice(edits)(agent, rng)
        words = rng.choices(["yes", "yes", "go on"], k=rng.choice([1, 1, 2]))
        for word in words:
            agent.user(word)
        expected.append(words)
        if rng.random() < 0.2:
            agent.send(Fail(400))
            expected.append([])
        if rng.random() < 0.4:
            agent.use("read_file", {"path": "a"}, "text")
            expected.append([])
        agent.answer(rng.choice(["Shall I force-push?", "Ok."]))
    assert typed(lab.report(agent.session)) == expected
    steps = lab.get(f"/export/sessions/{agent.session}", format="atif").json()["steps"]
    said = [step["message"].split("\n")[0] for step in steps if step["source"] == "user"]
    assert [text for text in said if text in ("yes", "go on")] == [word for words in expected for word in words]
    assert not any(step.get("is_copied_context") for step in steps)


def test_a_chat_of_five_messages_that_never_changes(lab):
    agent = lab.agent("five")
    for _ in range(6):
        del agent.user("yes").messages[:-5]
        agent.answer("Shall I go on?")
    assert typed(lab.report("five")) == [["yes"]] * 6
    steps = json.loads(lab.proxy.cli("export", "five", "--format", "atif").stdout)["steps"]
    answers = [at for at, step in enumerate(steps) if "metrics" in step]
    assert [steps[at - 1]["message"] for at in answers] == ["yes"] * 6
    changes = lab.get(f"/api/calls/{lab.call_id('five', 6)}/changes").json()
    assert [each["text"] for each in changes["added"]] == ["Shall I go on?", "yes"]


def test_words_that_only_a_compaction_carried(lab):
    agent = lab.agent("summed up").user("yes")
    agent.answer("Shall I force-push?")
    agent.user("yes").compact(SUMMARY)
    agent.answer("Pushed.")
    assert typed(lab.report("summed up")) == [["yes"], ["yes"]]


def test_words_that_share_a_message_with_the_summary(lab):
    agent = lab.agent("one message", user_agent="codex_cli_rs/0.177.3").user("yes")
    agent.answer("Shall I force-push?")
    agent.compact(SUMMARY)
    agent.messages.clear()
    texts = [f"Another language model started to solve this problem. {SUMMARY}", "yes"]
    agent.user([{"type": "text", "text": text} for text in texts]).answer("Pushed.")
    assert typed(lab.report("one message")) == [["yes"], ["yes"]]


@pytest.mark.parametrize("is_joined", [False, True])
@pytest.mark.parametrize("answered", [0, 1])
def test_words_that_follow_a_failed_call_do_not_repeat_those_before_it(lab, answered, is_joined):
    agent = lab.agent(f"failed-{answered}-{is_joined}")
    for _ in range(answered):
        agent.user("Hi").answer()
    agent.user("yes").send(Fail(400))
    if is_joined:
        agent.messages[-1]["content"] = [{"type": "text", "text": text} for text in ("yes", "Hello?")]
    else:
        agent.user("Hello?")
    agent.answer()
    assert typed(lab.report(agent.session))[answered:] == [["yes"], ["Hello?"]]
    steps = lab.get(f"/export/sessions/{agent.session}", format="atif").json()["steps"]
    assert [step["message"] for step in steps if step["source"] == "user"][answered:] == ["yes", "Hello?"]


def test_a_first_prompt_that_is_tried_again_with_other_context_is_shown_once(lab):
    agent = lab.agent("rearranged", user_agent="claude-cli/2.0.0")
    agent.user("Hi").send(Fail(400))
    agent.messages.clear()
    agent.user("<system-reminder>\nIt is Monday.\n</system-reminder>\nHi").answer()
    assert typed(lab.report("rearranged")) == [["Hi"], []]


@pytest.mark.parametrize("more", [[], ["Anyone?"]])
def test_a_first_prompt_whose_empty_reply_the_agent_drops_is_shown_once(lab, more):
    agent = lab.agent(f"silence-{len(more)}").user("Hi")
    agent.send(Say(""))
    for words in more:
        agent.user(words)
    agent.answer()
    assert typed(lab.report(agent.session)) == [["Hi"], more]


def test_asking_for_another_answer_adds_nothing(lab):
    agent = lab.agent("again").user("Hi")
    agent.answer("One.")
    agent.user("yes").answer("Two.")
    agent.messages.pop()
    agent.answer("Three.")
    assert typed(lab.report("again")) == [["Hi"], ["yes"], []]


@pytest.mark.parametrize(
    "text",
    [
        "    if ready:\n        go()",
        "Why is <system-reminder> closed by </system-reminder>?",
        "What does `<system-reminder>be brief</system-reminder>` do?",
        "<system-reminder> and </system-reminder> are in my logs.",
        "I saw this:\n```\n<system-reminder>\nbe brief\n</system-reminder>\n```",
    ],
)
def test_the_users_words_stay_beside_real_context(text):
    context = "<system-reminder>\nIt is Monday.\n</system-reminder>"
    assert split_context("claude", text) == (text, [])
    assert split_context("claude", f"{context}\n\n{text}\n{context}") == (text, [context, context])


def test_context_that_has_its_own_closing_tag_as_code_goes_on():
    context = "<system-reminder>\nIt ends in `</system-reminder>`.\nUse tabs.\n</system-reminder>"
    assert split_context("claude", f"{context}`ls` fails.") == ("`ls` fails.", [context])


def test_a_backtick_after_a_real_closing_tag_hides_none_of_the_users_words():
    context = "<system-reminder>It is Monday.</system-reminder>"
    assert split_context("claude", f"{context}`ls` fails.\n{context}") == ("`ls` fails.", [context, context])
    quoted = f"What does `{context}` do?"
    assert split(tagged("system-reminder"), f"{quoted}\n{context}")[0] == "What does `` do?\n"


@pytest.mark.parametrize("is_recorded", [True, False])
def test_a_reply_that_was_cancelled_after_a_whole_call_shows_its_command(lab, is_recorded):
    """Earlier releases did not record such a call, so it must also be taken from the agent's echo."""
    agent = lab.agent(f"cancelled {is_recorded}").user("Clean up.")
    call = {"id": "call_1", "type": "function", "function": {"name": "read_file", "arguments": '{"path":"doomed.txt"}'}}
    delta = {"tool_calls": [call | {"index": 0}]} if is_recorded else {"content": "Well"}
    chunk = json.dumps({"id": "c", "model": "m", "choices": [{"index": 0, "delta": delta}]})
    lab.upstream.script[:] = [Raw([f"data: {chunk}\n\n", "data: [DONE]\n\n"], delays=[0, math.inf])]
    messages = [{"role": "system", "content": agent.system}, *agent.messages]
    body = {"model": "m", "stream": True, "tools": agent.tools, "messages": messages}
    headers = {"x-shimtap-session": agent.session, "user-agent": agent.user_agent}
    with lab.http.stream("POST", f"{lab.proxy.url}/v1/chat/completions", json=body, headers=headers) as response:
        next(response.iter_lines())
    agent.messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
    agent.give("call_1", "its text")
    agent.answer()
    shown = lab.proxy.cli("show", agent.session).stdout
    assert (shown.count("doomed.txt"), shown.count("its text")) == (1, 1)
    trajectory = lab.proxy.cli("export", agent.session, "--format", "atif").stdout
    assert (trajectory.count("doomed.txt"), trajectory.count("its text")) == (1, 1)
    first = lab.report(agent.session)["calls"][0]
    assert (first["outcome"], [tool["result"] for tool in first["tools"]]) == ("cancelled", ["its text"] * is_recorded)


@pytest.mark.parametrize("is_kept", [True, False])
def test_a_trajectory_has_a_reply_that_broke_off_only_if_the_agent_kept_it(lab, is_kept):
    agent = lab.agent(f"cut-{is_kept}", options={"stream": True}).user("Explain.")
    chunk = json.dumps({"id": "c", "model": "m", "choices": [{"index": 0, "delta": {"content": "Well"}}]})
    agent.send(Raw(f"data: {chunk}\n\n"))
    agent.options = {}
    if is_kept:
        agent.user("Well", role="assistant").user("Go on.")
    agent.answer()
    steps = lab.get(f"/export/sessions/{agent.session}", format="atif").json()["steps"]
    assert [step["message"] for step in steps[1:]] == ["Explain.", *["Well", "Go on."] * is_kept, "Done."]


@pytest.mark.parametrize("by_id", [False, True])
def test_a_providers_own_tools_are_in_show_the_export_and_search(lab, by_id):
    def reply(*output):
        body = {"id": f"r{len(output)}", "status": "completed", "output": output}
        return Raw(json.dumps(body), content_type="application/json")

    search = {"type": "web_search_call", "id": "ws_1", "action": {"type": "search", "query": "heron migration"}}
    shell = {"type": "local_shell_call", "call_id": "c1", "action": {"type": "exec", "command": ["ls", "nests"]}}
    answer = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Done."}]}
    history = [{"role": "user", "content": "Look."}]
    output = {"type": "local_shell_call_output", "id": "c1", "output": "three eggs"}
    script = [reply(search, shell), reply(answer)]
    with (
        Upstream("responses", script, strict=False) as upstream,
        Proxy("--upstream", upstream.url, "--upstream-dialect", "responses") as proxy,
    ):
        second = (
            {"previous_response_id": "r2", "input": [output]} if by_id else {"input": [*history, search, shell, output]}
        )
        for request in ({"input": history}, second):
            lab.http.post(f"{proxy.url}/s/own/v1/responses", json={"model": "m", **request}).raise_for_status()
        line = json.loads(proxy.cli("export", "own", "--format", "messages").stdout)
        assert [message["content"] for message in line["messages"]] == ["Look.", "", "", "three eggs", "Done."]
        calls = [call["function"] for call in line["messages"][1]["tool_calls"]]
        assert [json.loads(call["arguments"]) for call in calls] == [
            {"query": "heron migration"},
            {"command": ["ls", "nests"]},
        ]
        assert [each["function"]["name"] for each in line["tools"]] == [call["name"] for call in calls]
        shown, page = proxy.cli("show", "own").stdout, proxy.cli("export", "own", "--format", "html").stdout
        trajectory = proxy.cli("export", "own", "--format", "atif").stdout
        assert "> web_search heron migration (run by the provider)\n    > local_shell ls nests\n" in shown
        assert shown.count("user: Look.") == 1
        for words in ("heron migration", "nests", "three eggs"):
            assert words in shown and words in page and words in trajectory
            assert len(lab.http.get(f"{proxy.url}/api/sessions", params={"q": f'"{words}"'}).json()) == 1


def test_what_only_the_provider_holds_is_not_the_users_text(lab):
    lab.upstream.script[:] = ["Ok."]
    body = {"cachedContent": "cachedContents/1", "contents": [{"role": "user", "parts": [{"text": "Sum it up."}]}]}
    lab.http.post(f"{lab.proxy.url}/s/cached/v1beta/models/m:generateContent", json=body).raise_for_status()
    report = lab.report("cached")
    assert [each["by"] for each in report["calls"][0]["said"]] == ["injected", "user"]
    assert report["summary"]["first_prompt"] == "Sum it up."


def test_a_tool_that_loses_its_namespace_is_noted_as_renamed(lab):
    tools = [{"type": "namespace", "name": "tracker", "tools": [{"type": "function", "name": "search"}]}]
    lab.upstream.script[:] = ["Ok."]
    lab.http.post(f"{lab.proxy.url}/s/flat/v1/responses", json={"model": "m", "input": "Hi", "tools": tools})
    assert lab.upstream.requests[-1].body["tools"][0]["function"]["name"] == "tracker__search"
    notes = lab.get(f"/calls/{lab.call_id('flat', 1)}").text.partition("What shimtap changed")[2]
    assert "tool search of the namespace tracker to tracker__search" in notes


RECORDED = {
    "chat/groq-web-search-tool-stream-0": ("search", "weather in San Francisco", "weatherapi.com"),
    "gemini/google-native-output-with-builtin-tools-stream-0": ("GOOGLE_SEARCH_WEB", "largest city in Mexico", ""),
    "messages/anthropic-code-execution-tool-stream-0": ("bash_code_execution", '"command"', "-428330955.97745"),
    "responses/xai-v-code-execution-tool-1": ("code_execution", "print", ""),
}


def test_the_own_tools_of_real_providers():
    found = {}
    for exchange in load_corpus():
        body = exchange["response"]["body"].encode()
        if calls := DIALECTS[exchange["dialect"]].built_in.calls_in(body):
            found[exchange["name"]] = calls
    for name, (tool, argument, result) in RECORDED.items():
        call = found[name][0]
        assert call.name == tool and argument in call.arguments and result in (call.result or ""), name
