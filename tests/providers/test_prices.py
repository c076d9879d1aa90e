"""Where a price comes from: an hour's cache, a model on this machine, and a model that the list does not have."""

import pytest

from proxy.base.pricing import call_cost, price_of
from proxy.base.settings import Settings
from tests.analysis.test_cost import call

WRITES = {"input_tokens": 100_000, "cached_tokens": 0, "cache_write_tokens": 100_000, "output_tokens": 0}
HERE = "http://localhost:11434/v1"


@pytest.mark.parametrize(("for_an_hour", "cost"), [(None, 0.625), (100_000, 1), (40_000, 0.775), (10**7, 1)])
def test_cache_writes_for_an_hour_cost_more(for_an_hour, cost):
    own = Settings(prices={"mine": {"input": 5, "output": 25, "cache_write": 6.25, "cache_write_1h": 10}})
    for model in ("claude-opus-4-5", "mine"):
        assert call_cost(call(model, **WRITES, cache_write_1h_tokens=for_an_hour), own) == pytest.approx(cost)


@pytest.mark.parametrize(
    ("model", "upstream", "basis"),
    [
        ("gpt-oss-120b", HERE, "local"),
        ("qwen3-coder:latest", "http://[::1]:8080", "local"),
        ("gpt-oss-120b", "https://api.groq.com/openai/v1", "listed"),
        ("gpt-oss:120b-cloud", HERE, "estimated"),
        ("claude-sonnet-4-5", HERE, "listed"),
        ("deepseek-chat", HERE, "listed"),
    ],
)
def test_open_weights_on_this_machine_are_free_and_a_gateway_there_is_not(model, upstream, basis):
    assert price_of(model, upstream, Settings()).basis == basis
    assert (call_cost(call(model, upstream=upstream), Settings(), estimate=True) == 0) == (basis == "local")


@pytest.mark.parametrize(
    ("model", "relative"),
    [
        ("claude-opus-19", "claude-opus-"),
        ("anthropic/claude-haiku-19-20310101", "claude-haiku-"),
        ("gemini-19-flash", "gemini-3"),
        ("gpt-19-mini", "gpt-5.4-mini"),
        ("deepseek-v19-pro", "deepseek-v4-pro"),
    ],
)
def test_a_new_model_is_estimated_from_a_relative_only_on_request(model, relative):
    assert price_of(model, None, Settings()).relative.startswith(relative)
    assert call_cost(call(model), Settings()) is None
    assert call_cost(call(model), Settings(), estimate=True) > 0


def test_a_model_with_no_relative_has_no_price():
    assert price_of("unheard-of", HERE, Settings()) is None
