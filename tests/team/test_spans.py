"""Spans, as a collector on loopback receives them."""

import json
import math
from contextlib import contextmanager

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.harness import Fail, Proxy, Raw, Say, Upstream
from tests.harness.server import Server
from tests.store.traffic import chat, eventually, http, outcomes, stored

KEY = "sk-test-0123456789abcdef"
TRACE, PARENT = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
TOOLS = [{"type": "function", "function": {"name": "read", "parameters": {"type": "object", "properties": {}}}}]


@contextmanager
def collector(wait=0):
    exports = []
    server = Server(lambda seen: exports.append(seen) or Raw(b"", content_type="application/x-protobuf", wait=wait), 0)
    try:
        yield {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{server.server_address[1]}"}, exports
    finally:
        server.stop()


def value_of(value):
    found = getattr(value, value.WhichOneof("value"))
    return [value_of(item) for item in found.values] if value.HasField("array_value") else found


def attributes(holder):
    return {pair.key: value_of(pair.value) for pair in holder.attributes}


def traced(env):
    """A call with a tool call, a failed call and a listing, with the spans that have arrived when the proxy is gone."""
    script = [Say("an answer", [("read", {"path": "a"})]), Fail(429, "about that question")]
    headers = {"authorization": f"Bearer {KEY}", "traceparent": f"00-{TRACE}-{PARENT}-01"}
    with collector() as (endpoint, exports), Upstream("chat", script) as upstream:
        with Proxy("--upstream", upstream.url, env=endpoint | env) as proxy:
            chat(proxy, f"a question with {KEY}", "lab", headers, tools=TOOLS, temperature=1).raise_for_status()
            assert chat(proxy).status_code == 429
            http.get(f"{proxy.url}/v1/models").raise_for_status()
        batches = [batch for seen in exports for batch in ExportTraceServiceRequest.FromString(seen.raw).resource_spans]
    return proxy, exports, batches, [span for batch in batches for scope in batch.scope_spans for span in scope.spans]


def test_each_model_call_is_a_span_without_its_content():
    proxy, exports, batches, (good, bad) = traced({"OTEL_EXPORTER_OTLP_HEADERS": "x-team=blue"})
    call = stored(proxy.db)[0].call
    assert (exports[0].path, exports[0].headers["x-team"]) == ("/v1/traces", "blue")
    assert attributes(batches[0].resource)["service.name"] == "shimtap"
    assert (good.name, good.kind, good.status.code) == ("chat m", good.SPAN_KIND_CLIENT, 0)
    assert (good.trace_id.hex(), good.parent_span_id.hex()) == (TRACE, PARENT)
    assert (good.end_time_unix_nano - good.start_time_unix_nano) / 1e6 == pytest.approx(call.total_ms)
    expected = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "openai",
        "gen_ai.conversation.id": "lab",
        "gen_ai.request.model": "m",
        "gen_ai.request.temperature": 0,
        "gen_ai.request.seed": 7,
        "gen_ai.response.finish_reasons": ["tool_call"],
        "gen_ai.usage.input_tokens": 120,
        "gen_ai.usage.cache_read.input_tokens": 40,
        "gen_ai.usage.output_tokens": 30,
        "server.address": "127.0.0.1",
        "shimtap.call.id": call.id,
    }
    assert {name: attributes(good).get(name) for name in expected} == expected
    assert (bad.status.code, attributes(bad)["error.type"]) == (bad.status.STATUS_CODE_ERROR, "429")
    assert not any(word in seen.raw for seen in exports for word in (b"question", b"answer", KEY.encode()))


def test_content_is_sent_when_asked_for_but_never_a_key():
    _, exports, batches, (good, _) = traced({"SHIMTAP_OTEL_CONTENT": "true", "OTEL_SERVICE_NAME": "ours"})
    assert attributes(batches[0].resource)["service.name"] == "ours"
    asked, [answer] = (json.loads(attributes(good)[f"gen_ai.{way}.messages"]) for way in ("input", "output"))
    assert asked == [{"role": "user", "parts": [{"type": "text", "content": "a question with [removed]"}]}]
    assert (answer["parts"][0]["content"], answer["parts"][1]["arguments"]) == ("an answer", {"path": "a"})
    assert not any(KEY.encode() in seen.raw for seen in exports)


@pytest.mark.slow
@pytest.mark.parametrize(
    "setting", [{"OTEL_SDK_DISABLED": "true"}, {"OTEL_TRACES_EXPORTER": "none"}, {"OTEL_EXPORTER_OTLP_ENDPOINT": ""}]
)
def test_the_sdk_is_not_even_loaded_unless_it_is_wanted(setting):
    proxy, exports, _, _ = traced(setting | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert (exports, "proxy.relay.monitoring" in proxy.log, "opentelemetry.sdk" in proxy.log) == ([], True, False)


@pytest.mark.slow
def test_a_collector_that_never_answers_holds_up_neither_calls_nor_shutdown():
    patient = {"OTEL_EXPORTER_OTLP_TIMEOUT": "3600", "OTEL_BSP_SCHEDULE_DELAY": "1"}
    with (
        collector(math.inf) as (endpoint, exports),
        Proxy("--upstream", "offline", env=endpoint | patient, fresh=True) as proxy,
    ):
        chat(proxy)
        eventually(lambda: exports)
        assert [chat(proxy).status_code for _ in range(20)] == [200] * 20
        proxy.process.terminate()
        assert proxy.process.wait(15) == 0
    assert outcomes(proxy.db) == ["ok"] * 21
