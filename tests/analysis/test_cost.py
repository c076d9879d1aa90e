import pytest

from proxy.base.pricing import call_cost, total_cost
from proxy.base.records import Call
from proxy.base.settings import Settings
from shims.tokens import text_tokens

PRICES = {"mine-*": {"input": 2, "output": 10, "cached": 0.5}, "mine-free": {"input": 0, "output": 0}}
USAGE = {"input_tokens": 100_000, "cached_tokens": 60_000, "cache_write_tokens": 10_000, "output_tokens": 1000}
IN_2026 = 1_780_000_000_000


def call(model, **facts):
    fixed = {
        "id": "1",
        "started_at": IN_2026,
        "kind": "generate",
        "method": "POST",
        "path": "/",
        "client_dialect": "chat",
    }
    return Call(**fixed, model=model, **{"source": "live", "outcome": "ok", **USAGE, **facts})


@pytest.mark.parametrize(
    ("calls", "cost"),
    [
        ([call("claude-sonnet-4-5")], 0.03 * 3 + 0.06 * 0.3 + 0.01 * 3.75 + 0.001 * 15),
        ([call("anthropic/claude-sonnet-4-5", upstream="http://gateway/v1")], 0.1605),
        ([call("mine-1"), call("mine-2")], 2 * (0.04 * 2 + 0.06 * 0.5 + 0.001 * 10)),
        ([call("mine-1", cached_tokens=10**6)], 0.1 * 0.5 + 0.001 * 10),
        ([call("mine-free")], 0),
        ([call("mine-1"), call("unheard-of")], None),
        ([call("mine-1", **dict.fromkeys(USAGE))], None),
        ([call("unheard-of", outcome="error", **dict.fromkeys(USAGE))], 0),
        ([call("mine-1", source="replay"), call("unheard-of", source="offline")], 0),
    ],
    ids=["listed", "gateway", "own", "impossible", "exact name", "unknown", "no usage", "failed", "no model asked"],
)
def test_cost(calls, cost):
    costs = [call_cost(each, Settings(prices=PRICES)) for each in calls]
    assert total_cost(costs) == (None if cost is None else pytest.approx(cost))


@pytest.mark.parametrize(
    ("text", "tokens"),  # as SmolLM2's tokenizer counts them
    [
        ("The proxy sits between a coding agent and a model, and records what happened. " * 10, 161),
        ('{"type":"object","properties":{"file_path":{"type":"string"}},"required":["file_path"]}' * 10, 270),
        ("def total(prices):\n    return sum(price * 100 for price in prices) / 100\n" * 10, 270),
        ("世界你好 这是一个测试文件" * 10, 180),
    ],
    ids=["prose", "json", "code", "chinese"],
)
def test_the_estimate_is_near_a_real_tokenizer(text, tokens):
    assert text_tokens(text) == pytest.approx(tokens, rel=0.2)
