"""Each finding has a case that raises it and a near case that does not."""

import pytest

from tests.analysis.stored import copy_session, with_facts
from tests.analysis.toy_agent import laboratory, tool
from tests.harness import Cut, Fail, Say, Usage

WORDS = "the quick brown fox jumps over a lazy dog and runs on "  # 12 tokens


def found(agent, kind):
    return [finding for finding in agent.lab.report(agent.session)["findings"] if finding["kind"] == kind]


def read(agent, path, result="text", **say):
    agent.use("read_file", {"path": path}, result, **say)


def set_clock(agent):
    agent.system = "You are a toy. It is 10:01."


def rewrite_result(agent):
    agent.messages[2]["content"] = "[cleared]"


@pytest.mark.parametrize(
    ("change", "what", "cure"),
    [
        (set_clock, 'in the system prompt, "You are a toy." became "You are a toy. It is 10:01."', "`replace`"),
        (lambda agent: agent.tools.append(tool("lint")), "the tool list gained lint", "`drop_tools`"),
        (lambda agent: agent.tools.reverse(), "the tools came in another order", "`drop_tools`"),
        (
            lambda agent: setattr(agent, "model", "other"),
            "the model changed from toy-model to other",
            "a cache of its own",
        ),
        (rewrite_result, 'in message 3 (tool result), "the quick brown', "rewrote its own history"),
    ],
)
def test_the_first_break_of_the_prefix_is_named(agent, change, what, cure):
    agent.tools.append(tool("shell"))
    read(agent, "a", WORDS * 100)
    read(agent, "b")
    change(agent)
    read(agent, "c")
    agent.answer()
    [finding] = found(agent, "cache_break")
    assert what in finding["text"]
    assert cure in finding["cure"]
    assert finding["calls"] == [3]
    second = agent.lab.report(agent.session)["calls"][1]["input_tokens"]
    assert 0.8 * second < finding["tokens"] <= second


def test_growth_subagents_and_compaction_break_no_prefix(agent):
    [delegation] = agent.answer("", ("task", {"prompt": "Look for the needle."}))
    agent.subagent("Look for the needle.", system="You are a helper.").answer("Found.")
    agent.give(delegation, WORDS * 200)
    read(agent, "a")
    agent.compact("So far: a needle.")
    agent.answer()
    assert found(agent, "cache_break") == []


@pytest.mark.parametrize(("cached", "expected"), [(0, 1), (1900, 0)])
def test_a_miss_on_an_unchanged_prefix(agent, cached, expected):
    read(agent, "a", usage=Usage(2000, 5, cached=1800))
    agent.answer(usage=Usage(2100, 5, cached=cached))
    assert [finding["tokens"] for finding in found(agent, "cache_break")] == [1800] * expected
    assert ["cache expires" in finding["cure"] for finding in found(agent, "cache_break")] == [True] * expected


def test_a_loop_is_seen_through_timings_and_key_order(agent):
    for turn, arguments in enumerate([{"path": "a", "n": 1}, {"n": 1, "path": "a"}, {"path": "a", "n": 1}]):
        agent.use("read_file", arguments, f"failed in 0.{turn}1s", usage=Usage(100, 10))
    agent.answer()
    [finding] = found(agent, "loop")
    assert (finding["calls"], finding["tokens"]) == ([1, 2, 3], 220)
    assert "read_file a ran 3 times" in finding["text"]


def test_a_loop_of_two_calls(agent):
    for path in "xababab":
        read(agent, path)
    assert [finding["calls"] for finding in found(agent, "loop")] == [[2, 3, 4, 5, 6, 7]]


@pytest.mark.parametrize(
    ("paths", "results"),
    [("aa", "rr"), ("aaaa", "wxyz"), ("tatbtct", "rrrrrrr")],
    ids=["twice", "a poll that moves", "a test after each edit"],
)
def test_work_is_no_loop(agent, paths, results):
    for path, result in zip(paths, results, strict=True):
        read(agent, path, result)
    agent.answer()
    assert found(agent, "loop") == []


@pytest.mark.parametrize(("kept", "times", "calls"), [(0.9, 2, [[3, 6]]), (0.2, 2, []), (0.9, 1, [])])
def test_compaction_with_little_gain(agent, kept, times, calls):
    read(agent, "start")
    for turn in range(times):
        read(agent, f"file {turn}", usage=Usage(10_000, 5))
        agent.compact(f"Summary {turn}")
        read(agent, "again", usage=Usage(int(10_000 * kept), 5))
    assert [finding["calls"] for finding in found(agent, "compaction")] == calls


@pytest.mark.parametrize(("words", "called", "expected"), [(100, False, 1), (100, True, 0), (2, False, 0)])
def test_unused_tool_schemas(agent, words, called, expected):
    agent.tools.append(tool("deploy", WORDS * words))
    read(agent, "a")
    agent.use("deploy" if called else "read_file", {"path": "b"}, "ok")
    agent.answer()
    assert [("deploy" in f["text"], f["calls"]) for f in found(agent, "unused_tools")] == [(True, [1, 2, 3])] * expected


@pytest.mark.parametrize(("words", "expected"), [(900, 1), (500, 0)])
def test_an_outsized_result_costs_each_time_it_is_sent(agent, words, expected):
    read(agent, "big.log", WORDS * words, usage=None)
    read(agent, "b", usage=None)
    agent.answer(usage=None)
    findings = found(agent, "outsized_result")
    assert [(finding["calls"], "big.log" in finding["text"]) for finding in findings] == [([1, 2, 3], True)] * expected
    assert [finding["tokens"] for finding in findings] == [pytest.approx(2 * 12 * words, rel=0.1)] * expected


@pytest.mark.parametrize("retried", [True, False])
def test_retries(agent, retried):
    agent.send(Fail(429))
    (agent if retried else agent.user("Never mind.")).answer()
    assert [(f["calls"], "429" in f["text"]) for f in found(agent, "retries")] == [([1], True)] * retried


@pytest.mark.parametrize(
    ("failure", "cure"),
    [
        (Fail(400), "has the error"),
        (Fail(429), "`fallbacks`"),
        (Fail(503), "`fallbacks`"),
        (Fail(400, "prompt is too long: 9000 tokens > 8000 maximum"), "A larger window"),
    ],
)
def test_the_cure_of_a_retry_depends_on_the_failure(agent, failure, cure):
    agent.lab.upstream.script, scripted = (lambda seen: failure), agent.lab.upstream.script
    body = {"model": agent.session, "messages": [{"role": "user", "content": "Hello."}]}
    for _ in range(2):
        agent.lab.http.post(f"{agent.lab.proxy.url}/s/{agent.session}/v1/chat/completions", json=body)
    agent.lab.upstream.script = scripted
    [finding] = found(agent, "retries")
    assert cure in finding["cure"]
    assert ("fallbacks" in finding["cure"]) == (failure.status != 400)


@pytest.mark.parametrize("cut", [True, False])
def test_cut_streams(agent, cut):
    agent.options = {"stream": True}
    reply = Say("A long answer in many pieces.", stop="length")
    agent.send(Cut(reply) if cut else reply)
    assert [finding["calls"] for finding in found(agent, "cut_streams")] == [[1]] * cut


@pytest.mark.parametrize(("asked", "advised"), [({}, True), ({"temperature": 0, "top_p": 1, "seed": 7}, False)])
def test_a_loop_mentions_the_decoding_if_it_was_forced(agent, asked, advised):
    agent.options = asked
    for _ in range(3):
        read(agent, "a")
    assert ["--decoding off" in finding["text"] for finding in found(agent, "loop")] == [advised]


def test_a_result_has_one_size_in_the_conversation_and_the_finding(agent):
    read(agent, "big.log", WORDS * 1200, usage=Usage(50, 5))
    agent.answer(usage=Usage(9600, 5))
    size = agent.lab.report(agent.session)["calls"][0]["tools"][0]["result_tokens"]
    assert 9400 < size < 9600
    assert f"returned {size:,} tokens" in found(agent, "outsized_result")[0]["text"]


def test_an_offline_capture_gave_no_model_the_chance_to_call_a_tool(agent):
    agent.tools.append(tool("deploy", WORDS * 100))
    agent.answer()
    copy_session(agent.lab, agent.session, "capture", with_facts(source="offline"))
    assert len(found(agent, "unused_tools")) == 1
    assert agent.lab.report("capture")["findings"] == []


def test_a_trim_is_named_as_what_broke_the_prefix(agent):
    read(agent, "a", usage=Usage(2000, 5, cached=1800))
    agent.answer(usage=Usage(1100, 5, cached=0))
    copy_session(agent.lab, agent.session, "trimmed", lambda records: with_facts(trimmed=1)(records[1:]))
    trim, broken = agent.lab.report("trimmed")["findings"]
    assert (trim["kind"], trim["calls"], broken["kind"]) == ("trimmed", [2], "cache_break")
    assert "trimmed" in broken["text"]


def test_what_was_trimmed_is_not_counted_as_input():
    with laboratory("--context-window", 24_000, "--on-overflow", "trim") as lab:
        agent = lab.agent("overflowing", system=WORDS * 100).user("Read the logs.")
        for number in range(5):
            read(agent, f"{number}.log", WORDS * 700, usage=None)
        agent.answer(usage=None)
        report = lab.report(agent.session)
        sent = [sum(len(result) > 1000 for result in seen.results) for seen in lab.upstream.model_calls]
    assert report["summary"]["trims"] > 0
    assert [round(call["breakdown"]["results"] / (12 * 700), 0) for call in report["calls"]] == sent
    tokens = report["breakdown"]
    assert tokens["tools"][0]["result_tokens"] == pytest.approx(tokens["categories"]["results"], rel=0.01)
    outsized = [finding for finding in report["findings"] if finding["kind"] == "outsized_result"]
    assert sum(len(finding["calls"]) - 1 for finding in outsized) == sum(sent)
