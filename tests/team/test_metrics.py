from prometheus_client.parser import text_string_to_metric_families

from proxy.relay.monitoring.metrics import MAX_MODELS
from tests.harness import Fail, Proxy, Say, Upstream
from tests.store.traffic import chat, http


def scrape(proxy, **options):
    page = http.get(f"{proxy.url}/metrics", **options).raise_for_status().text
    return [sample for family in text_string_to_metric_families(page) for sample in family.samples]


def total(samples, name, **labels):
    return sum(s.value for s in samples if s.name == f"shimtap_{name}" and labels.items() <= s.labels.items())


def test_calls_errors_tokens_and_latency_are_counted_behind_the_token():
    token = {"authorization": "Bearer open-sesame"}
    upstream = Upstream("chat", [Say("one", wait=0.05), "two", Fail(429)])
    with upstream, Proxy("--upstream", upstream.url, env={"SHIMTAP_ACCESS_TOKEN": "open-sesame"}) as proxy:
        assert [chat(proxy, headers=token, stream=True).status_code for _ in range(3)] == [200, 200, 429]
        http.get(f"{proxy.url}/v1/models", headers=token).raise_for_status()
        assert http.get(f"{proxy.url}/metrics").status_code == 401
        samples = scrape(proxy, headers=token)
    assert total(samples, "requests_total") == 4
    assert [total(samples, "model_calls_total", model="m", outcome=outcome) for outcome in ("ok", "error")] == [2, 1]
    assert total(samples, "errors_total") == total(samples, "errors_total", status="429", source="live") == 1
    for kind in ("input", "cached", "output", "reasoning"):
        assert total(samples, "tokens_total", type=kind) == getattr(upstream.usage, kind)
    for histogram in ("call_duration_seconds", "time_to_first_token_seconds"):
        assert total(samples, f"{histogram}_count") == 2
        assert total(samples, f"{histogram}_sum") >= 0.05
    recorder = {sample.name: sample.value for sample in samples if "recording" in sample.name}
    assert list(recorder.values()) == [0, 0, 0]


def test_clients_cannot_add_series_without_limit():
    def visit(numbers):
        for n in numbers:
            chat(proxy, session=f"s{n}", headers={"user-agent": f"bot{n}/1.0"}, model=f'"m\\\n{n}').raise_for_status()
        return scrape(proxy)

    with Proxy("--upstream", "offline") as proxy:
        before, after = visit(range(MAX_MODELS + 1)), visit(range(100, 120))
    assert [sample[:2] for sample in before] == [sample[:2] for sample in after]
    assert total(after, "model_calls_total", model="other", agent="other") == 21
