"""Which request gets which recorded reply."""

import json
import time

import httpx
import pytest

from tests.harness import Cut, Fail, Proxy, Say, Upstream
from tests.replay.chat import calls, post, result, said, user


def two_reads(first, second, ids=("a", "b"), reverse=False):
    results = [result(ids[0], first), result(ids[1], second)]
    return [user("read"), calls((ids[0], "one"), (ids[1], "two")), *results[:: -1 if reverse else 1]]


RECORDED = [
    ([user("again")], "first"),
    ([user("again")], "second"),
    (two_reads("pid 41 took 0.31s on 2026-01-02", "ticket T-1"), "read them"),
    ([user("task"), calls(("a", "ls")), result("a", "left")], "saw left"),
    ([user("task"), calls(("a", "ls")), result("a", "right")], "saw right"),
    ([user("flaky")], Fail(429, "slow down", {"retry-after": "7"})),
    ([user("flaky")], Cut(Say("half a reply"), after=3)),
    ([user("flaky")], "at last"),
    ([user("doomed")], Fail(400, "never")),
    ([user("wait 5 seconds")], "waited"),
    ([user("slow")], Say("worth the wait", wait=0.6)),
]


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    db = tmp_path_factory.mktemp("store") / "traces.db"
    with Upstream("chat") as upstream:  # noqa: SIM117
        with Proxy("--upstream", upstream.url, "--session", "original", db=db) as proxy:
            for messages, reply in RECORDED:
                upstream.script = lambda seen, reply=reply: reply  # however often it is asked
                post(proxy, messages, stream=isinstance(reply, Cut))
    return db


@pytest.fixture(scope="module")
def replay(store):
    with Proxy("--replay", "original", db=store) as proxy:
        yield proxy


def test_identical_requests_each_get_their_own_reply_and_one_more_is_a_miss(replay):
    assert [said(post(replay, [user("again")])) for _ in range(2)] == ["first", "second"]
    miss = post(replay, [user("again")])
    assert (miss.status_code, miss.headers["x-should-retry"]) == (400, "false")
    assert "already been replayed" in miss.json()["error"]["message"]


def test_each_named_session_gets_the_whole_recording(replay):
    assert [said(post(replay, [user("again")], f"/s/{name}")) for name in ("x", "y", "x")] == [
        "first",
        "first",
        "second",
    ]


def test_ids_order_dates_process_ids_and_timings_are_no_drift(replay):
    messages = two_reads("pid 9077 took 12.5s on 2031-12-30", "ticket T-1", ids=("q", "r"), reverse=True)
    assert said(post(replay, messages, "/s/volatile")) == "read them"
    assert replay.json("show", "volatile", "--call", 1)["drift"] == []


def test_requests_with_one_story_are_told_apart_by_their_results(replay):
    for side in ("right", "left"):
        assert said(post(replay, [user("task"), calls(("z", "ls")), result("z", side)], "/s/twins")) == f"saw {side}"


@pytest.mark.parametrize(
    "messages",
    [[user("wait 50 seconds")], [user("task"), calls(("a", "rm")), result("a", "left")], [user("again"), user("more")]],
)
def test_another_question_or_another_earlier_reply_never_gets_a_reply(replay, messages):
    miss = post(replay, messages, "/s/misses")
    assert miss.status_code == 400
    assert "The nearest is call" in miss.json()["error"]["message"]


def test_a_turn_after_the_end_of_the_recording_is_quoted(replay):
    miss = post(replay, [user("slow"), {"role": "assistant", "content": "worth the wait"}, user("more")], "/s/end")
    assert "call 11: nothing was recorded after its reply, but now user: 'more'" in miss.json()["error"]["message"]


def test_retried_failures_are_skipped_but_a_final_one_is_replayed(replay):
    assert said(post(replay, [user("flaky")], "/s/failures")) == "at last"
    doomed = post(replay, [user("doomed")], "/s/failures")
    assert (doomed.status_code, doomed.json()["error"]["message"]) == (400, "never")


def test_a_reply_is_written_anew_for_another_framing_or_dialect(replay):
    assert '"content":"first"' in post(replay, [user("again")], "/s/forms", stream=True).text
    gemini = httpx.post(
        f"{replay.url}/s/forms/v1beta/models/m:generateContent", json={"contents": [{"parts": [{"text": "again"}]}]}
    )
    assert gemini.json()["candidates"][0]["content"]["parts"] == [{"text": "second"}]


def test_failures_and_pace_on_request(store):
    with Proxy("--replay", "original", "--replay-failures", "--pace", "recorded", db=store) as proxy:
        limited = post(proxy, [user("flaky")])
        assert (limited.status_code, limited.headers["retry-after"]) == (429, "7")
        cut = post(proxy, [user("flaky")], stream=True).text
        assert '"error"' in cut and "[DONE]" not in cut
        assert said(post(proxy, [user("flaky")])) == "at last"
        began = time.monotonic()
        assert said(post(proxy, [user("slow")])) == "worth the wait"
        assert time.monotonic() - began >= 0.6  # a lower bound, which no load can break


@pytest.mark.parametrize(("masks", "drifts"), [([], True), (["--mask", r"T-\d+"], False)])
def test_users_can_add_masks(store, masks, drifts):
    with Proxy("--replay", "original", *masks, db=store) as proxy:
        assert said(post(proxy, two_reads("pid 1 took 1s on 2026-01-02", "ticket T-2"))) == "read them"
    assert ("+ticket T-2" in proxy.log) is drifts
    assert proxy.process.returncode == 0


def test_strict_fails_on_unused_calls(store):
    with Proxy("--replay", "original", "--strict", db=store) as proxy:
        post(proxy, [user("again")])
    assert proxy.process.returncode == 3
    assert "unused recorded calls: 2, 3, 4, 5, 8, 9, 10, 11" in proxy.log


@pytest.mark.parametrize("on_miss", ["error", "live"])
def test_a_miss_goes_live_only_when_asked(store, on_miss):
    with Upstream("chat", ["fresh"]) as upstream:  # noqa: SIM117
        with Proxy("--replay", "original", "--upstream", upstream.url, "--on-miss", on_miss, db=store) as proxy:
            assert said(post(proxy, [user("again")])) == "first"
            assert post(proxy, [user("something new")]).status_code == (200 if on_miss == "live" else 400)
            httpx.get(f"{proxy.url}/v1/models")
    assert len(upstream.requests) == (2 if on_miss == "live" else 0)


def test_only_the_recorded_folder_itself_is_rewritten(tmp_path):
    def opening(folder):
        return [{"role": "system", "content": f"Working directory: {folder}"}, user("go")]

    command = 'cd /old/app && cat "/old/app/a" /old/apple /very/old/app /old/app.bak\n/old/app/run'
    with Upstream("chat", [Say(calls=[("run", {"c": command})])]) as upstream:  # noqa: SIM117
        with Proxy("--upstream", upstream.url, db=tmp_path / "db") as proxy:
            post(proxy, opening("/old/app"))
    new = 'C:\\new "place"'
    with Proxy("--replay", "last", "--workdir", new, "--strict", db=tmp_path / "db") as proxy:
        [call] = post(proxy, opening(new)).json()["choices"][0]["message"]["tool_calls"]
    expected = f'cd {new} && cat "{new}/a" /old/apple /very/old/app /old/app.bak\n{new}/run'
    assert json.loads(call["function"]["arguments"]) == {"c": expected}
    assert proxy.process.returncode == 0


CHANGED_RESULT = two_reads("pid 1 took 1s on 2026-01-02", "BROKEN")


def test_the_report_leads_with_what_failed_and_gives_other_drift_a_line(store):
    with Proxy("--replay", "original", "--fail-on", "results", db=store) as proxy:
        post(proxy, [{"role": "system", "content": "A new rule."}, *CHANGED_RESULT], tools=[])
    report = proxy.log[proxy.log.index("  the replay failed") :].splitlines()
    assert proxy.process.returncode == 3
    assert report[:2] == [
        "  the replay failed: a tool result changed",
        "  drift at call 3: result of tool call 2 (run)",
    ]
    assert report[-5:] == [
        "    +BROKEN",
        "  drift in prompt, from call 3: system prompt",
        "  drift in tools, from call 3: tool run",
        "  unused recorded calls: 1, 2, 4, 5, 8, 9, 10, 11",
        "  replay: 1 of 9 recorded calls, drift in 3 places (--diffs shows all of it)",
    ]


def test_drift_of_a_kind_that_was_not_chosen_passes_and_is_shown_whole_on_request(store):
    rules = "\n".join(f"rule {n}" for n in range(100))
    with Proxy("--replay", "original", "--fail-on", "context,tools", "--diffs", db=store) as proxy:
        post(proxy, [{"role": "system", "content": rules}, *CHANGED_RESULT])
    assert proxy.process.returncode == 0
    assert "+rule 99" in proxy.log and "+BROKEN" in proxy.log


def test_a_changed_result_goes_live_for_good_and_other_drift_does_not(store):
    with Upstream("chat", ["it broke", "fresh"]) as upstream:  # noqa: SIM117
        with Proxy("--replay", "original", "--upstream", upstream.url, "--on-drift", "live", db=store) as proxy:
            assert said(post(proxy, [{"role": "system", "content": "New."}, user("again")])) == "first"
            assert said(post(proxy, CHANGED_RESULT)) == "it broke"
            assert said(post(proxy, [user("again")])) == "fresh"
            assert said(post(proxy, [user("again")], "/s/another")) == "first"
    assert proxy.process.returncode == 0
    assert "2 live" in proxy.log and "unused" not in proxy.log


def test_a_chain_of_response_ids_is_replayed(tmp_path):
    def chain(proxy, questions):
        answers, previous = [], {}
        for question in questions:
            reply = httpx.post(f"{proxy.url}/s/chain/v1/responses", json={"model": "m", "input": question, **previous})
            answers.append(reply.json()["output"][0]["content"][0]["text"])
            previous = {"previous_response_id": reply.json()["id"]}
        return answers

    with Upstream("chat", ["one", "two", "three"]) as upstream:  # noqa: SIM117
        with Proxy("--upstream", upstream.url) as proxy:
            chain(proxy, ["count", "next", "next"])
            proxy.cli("export", "-o", tmp_path / "chain.jsonl")
    with Proxy("--replay", tmp_path / "chain.jsonl", "--strict") as proxy:
        assert chain(proxy, ["count", "next", "next"]) == ["one", "two", "three"]
    assert proxy.process.returncode == 0
