from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.analysis.toy_agent import laboratory
from tests.harness import Fail, Say, Usage


def statuses(lab, session, count, usage=Usage(400, 100), **options):  # noqa: B008
    agent = lab.agent(session, **options)
    return [agent.user(f"Again {turn}").send(Say("Yes", usage=usage)).status_code for turn in range(count)]


@pytest.fixture(scope="module")
def three_calls():
    with laboratory("--max-calls", 3) as lab:
        yield lab


def test_the_refusal_is_final_and_only_for_that_session(three_calls):
    assert statuses(three_calls, "runaway", 5) == [200, 200, 200, 400, 400]
    refusal = three_calls.agent("runaway").user("Hi").send(Say("Yes"))
    assert refusal.headers["x-should-retry"] == "false"
    assert "has reached --max-calls" in refusal.json()["error"]["message"]
    assert three_calls.proxy.log.count("session runaway is stopped by --max-calls: it has spent 3 model calls") == 1
    assert statuses(three_calls, "another", 1) == [200]


def test_failed_calls_count(three_calls):
    agent = three_calls.agent("failing").user("Hi")
    assert [agent.send(Fail(500)).status_code for _ in range(4)] == [500, 500, 500, 400]


def test_parallel_calls_cannot_slip_past():
    with laboratory("--max-calls", 5) as lab, ThreadPoolExecutor(24) as pool:
        lab.upstream.script = lambda seen: Say("Yes", wait=0.05)
        body = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}
        answers = pool.map(lambda _: lab.http.post(f"{lab.proxy.url}/s/a/v1/chat/completions", json=body), range(48))
        assert sorted(answer.status_code for answer in answers) == [200] * 5 + [400] * 43
        assert len(lab.upstream.model_calls) == 5


def test_instances_share_a_budget_and_refusals_are_not_spent(three_calls):
    with laboratory("--max-calls", 5, db=three_calls.proxy.db) as larger:
        assert statuses(larger, "shared", 2) == [200, 200]
        assert statuses(three_calls, "shared", 4) == [200, 400, 400, 400]
        assert statuses(larger, "shared", 3) == [200, 200, 400]


def test_tokens_and_cost():
    prices = {"SHIMTAP_PRICES": '{"dear": {"input": 1000, "output": 1000}}'}
    with laboratory("--max-tokens", 2000, "--max-cost", 1, env=prices) as lab:
        assert statuses(lab, "cost", 3, model="dear") == [200, 200, 400]
        assert "cannot price" not in lab.proxy.log
        assert statuses(lab, "tokens", 5) == [200, 200, 200, 200, 400]
        assert lab.proxy.log.count("--max-cost cannot price toy-model") == 1
        assert statuses(lab, "no usage", 3, usage=None, system="word " * 1000) == [200, 200, 400]
        assert "toy-model reports no usage" in lab.proxy.log


@pytest.mark.parametrize(("options", "expected"), [([], [200] * 3), (["--on-miss", "live"], [200] * 4 + [400])])
def test_replayed_calls_are_free(three_calls, options, expected):
    recording = f"recorded {len(options)}"
    statuses(three_calls, recording, 3)
    with laboratory("--replay", recording, "--max-calls", 1, *options, db=three_calls.proxy.db) as lab:
        assert statuses(lab, f"replay {len(options)}", len(expected)) == expected
