"""Cost as it is billed: a provider's own figure, a service tier's prices, and a compaction by the server."""

import json

import pytest

from proxy.base.settings import Settings
from proxy.reports.analysis.session.cost import cost_of
from shims.wire.bill import billed_dollars, service_tier
from tests.analysis.test_cost import call
from tests.analysis.toy_agent import laboratory
from tests.harness import Proxy, Raw, Upstream
from tests.store.traffic import http

HI = [{"role": "user", "content": "Hi"}]


def events(*docs):
    return Raw([f"data: {json.dumps(doc)}\n\n" for doc in docs])


def whole(doc):
    return Raw(json.dumps(doc), content_type="application/json")


def chat_reply(stream, usage, tier=None, said=None):
    usage = {"prompt_tokens": 100_000, "completion_tokens": 10_000} | usage
    head, said = {"id": "c", "model": "m", "service_tier": tier}, said or {"role": "assistant", "content": "Hello"}
    if not stream:
        return whole(head | {"choices": [{"index": 0, "message": said, "finish_reason": "stop"}], "usage": usage})
    chunk = head | {"choices": [{"index": 0, "delta": said, "finish_reason": "stop"}]}
    return events(chunk, head | {"choices": [], "usage": usage})


def responses_reply(stream, usage, tier=None):
    item = {"type": "message", "id": "m1", "role": "assistant", "content": [{"type": "output_text", "text": "Hello"}]}
    usage = {"input_tokens": 100_000, "output_tokens": 10_000} | usage
    done = {"id": "r", "model": "m", "status": "completed", "output": [item], "usage": usage, "service_tier": tier}
    begun = {"type": "response.created", "response": {"id": "r", "service_tier": "auto"}}
    return events(begun, {"type": "response.completed", "response": done}) if stream else whole(done)


def messages_reply(stream, usage, tier=None):
    usage = {"input_tokens": 100_000, "output_tokens": 10_000} | usage
    message = {"id": "m", "type": "message", "role": "assistant", "content": [{"type": "text", "text": "Hello"}]}
    if not stream:
        return whole(message | {"stop_reason": "end_turn", "usage": usage | {"speed": tier}})
    start = {"type": "message_start", "message": message | {"usage": {"input_tokens": 100_000, "speed": tier}}}
    delta = {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": usage}
    return events(start, delta, {"type": "message_stop"})


REPLIES = {"chat": chat_reply, "responses": responses_reply, "messages": messages_reply}


def ask(proxy, dialect, session, model, stream):
    path, body = {
        "chat": ("chat/completions", {"messages": HI}),
        "responses": ("responses", {"input": "Hi"}),
        "messages": ("messages", {"messages": HI, "max_tokens": 20_000}),
    }[dialect]
    return http.post(f"{proxy.url}/s/{session}/v1/{path}", json=body | {"model": model, "stream": stream})


def summary(proxy, session):
    return http.get(f"{proxy.url}/api/sessions/{session}").json()["summary"]


# At list prices, 100,000 tokens in and 10,000 out cost $0.225 on gpt-5, and $0.75 on Opus.
@pytest.mark.parametrize(
    ("dialect", "model", "usage", "tier", "cost", "caveats"),
    [
        ("chat", "unlisted", {"cost": 1.25}, None, 1.25, ["billed"]),
        ("chat", "gpt-5", {}, "priority", 0.45, []),
        ("responses", "gpt-5", {"cost_in_usd_ticks": 37_756_000}, "flex", 0.0037756, ["billed"]),
        ("responses", "gpt-5", {}, "flex", 0.1125, []),
        ("messages", "claude-opus-4-8", {"cost": 0}, None, 0, ["billed"]),
        ("messages", "claude-opus-4-8", {}, "fast", 1.5, []),
    ],
)
def test_taps_and_translations_cost_what_was_billed(dialect, model, usage, tier, cost, caveats):
    with (
        Upstream(dialect, strict=False) as upstream,
        Proxy("--upstream", upstream.url, "--upstream-dialect", dialect) as proxy,
    ):
        for client in REPLIES:
            for stream in (False, True):
                upstream.script[:] = [REPLIES[dialect](stream, usage, tier)]
                assert "Hello" in ask(proxy, client, f"{client}-{stream}", model, stream).text
                found = summary(proxy, f"{client}-{stream}")
                assert (found["cost"], found["pricing"]["caveats"]) == (pytest.approx(cost), caveats)


def test_a_compaction_by_the_server_is_spent_but_is_not_the_clients_context():
    compaction = {
        "type": "compaction",
        "input_tokens": 30_000,
        "cache_read_input_tokens": 10_000,
        "output_tokens": 4000,
    }
    usage = {"iterations": [compaction, {"type": "message", "input_tokens": 100_000, "output_tokens": 10_000}]}
    with (
        Upstream("messages", strict=False) as upstream,
        Proxy("--upstream", upstream.url, "--upstream-dialect", "messages") as proxy,
    ):
        for client, stream in (("messages", True), ("messages", False), ("chat", True), ("chat", False)):
            upstream.script[:] = [messages_reply(stream, usage)]
            answer = ask(proxy, client, f"{client}-{stream}", "claude-opus-4-8", stream)
            found = summary(proxy, f"{client}-{stream}")
            assert (found["input_tokens"], found["cached_tokens"], found["output_tokens"]) == (140_000, 10_000, 14_000)
            assert found["cost"] == pytest.approx(0.75 + 0.15 + 0.005 + 0.1)
        assert answer.json()["usage"]["prompt_tokens"] == 100_000


def test_a_bill_stops_the_breaker_survives_a_recording_and_is_not_replayed(tmp_path):
    recording, other = tmp_path / "billed.jsonl", tmp_path / "other.db"
    with laboratory("--max-cost", 1) as lab:
        lab.upstream.script = lambda seen: chat_reply(False, {"cost": 0.75})
        assert [ask(lab.proxy, "chat", "billed", "gpt-5", False).status_code for _ in range(3)] == [200, 200, 400]
        assert "it has spent $1.50" in lab.proxy.log
        assert "$1.50 (as billed by the provider" in lab.proxy.cli("show", "billed").stdout
        assert lab.proxy.json("show", "billed", "--price-as", "gpt-5")["cost"] == pytest.approx(0.45)
        assert lab.proxy.cli("export", "billed", "-o", recording).returncode == 0
    with Proxy("--replay", recording, db=other) as proxy:
        assert proxy.cli("import", recording).returncode == 0
        assert ask(proxy, "chat", "again", "gpt-5", False).status_code == 200
        costs = {row["session"]: (row["cost"], row["pricing"]["caveats"]) for row in proxy.json("sessions")}
        assert costs == {"billed": (1.5, ["billed"]), "again": (0, [])}


@pytest.mark.parametrize(("second", "cost"), [({"cost": 0.5}, 1.25), ({}, 0.45)])
def test_a_correction_adds_its_bill_and_half_a_bill_is_none(second, cost):
    function = {"name": "read_file", "arguments": "path is a b"}
    broken = {"role": "assistant", "tool_calls": [{"id": "c1", "type": "function", "function": function}]}
    tools = [{"name": "read_file", "input_schema": {"type": "object", "properties": {"path": {"type": "string"}}}}]
    with laboratory() as lab:
        lab.upstream.script[:] = [chat_reply(False, {"cost": 0.75}, said=broken), chat_reply(False, second)]
        body = {"model": "gpt-5", "max_tokens": 20_000, "messages": HI, "tools": tools}
        assert "Hello" in http.post(f"{lab.proxy.url}/s/s/v1/messages", json=body).text
        assert summary(lab.proxy, "s")["cost"] == pytest.approx(cost)


@pytest.mark.parametrize(
    ("usage", "dollars"),
    [
        ({"cost": 0.01, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.24}}, 0.25),
        ({"cost": 0.25, "is_byok": False, "cost_details": {"upstream_inference_cost": 0.25}}, 0.25),
        ({"cost": 0, "is_byok": True, "cost_details": {"upstream_inference_cost": None}}, None),
        ({"cost": {"total_cost": 0.25}}, 0.25),
        *(({"cost": odd}, None) for odd in (-1, True, "free", [1], 1e300, 10**400, float("nan"))),
    ],
)
def test_the_forms_of_a_bill(usage, dollars):
    assert billed_dollars(usage) == dollars


def test_a_tier_with_no_price_is_marked():
    assert (
        service_tier({"trafficType": "ON_DEMAND_PRIORITY"}) == service_tier({"serviceTier": "priority"}) == "priority"
    )
    assert service_tier({"service_tier": "on_demand"}) is None
    own = Settings(prices={"mine": {"input": 1, "output": 1}})
    assert cost_of([call("mine", tier="flex")], own).caveats == ["tier"]
    assert cost_of([call("claude-haiku-4-5", tier="fast")], own).caveats == ["tier"]
