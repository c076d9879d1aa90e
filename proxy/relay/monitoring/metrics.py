"""Prometheus metrics of this process. No client can add series without limit, and none is named for a session."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, generate_latest
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4
from prometheus_client.metrics_core import CounterMetricFamily, Metric

from proxy.agents import AGENTS
from proxy.base.records import Record, Session
from proxy.store.recorder import Recorder
from proxy.store.rows import storable
from shims.model import Usage

MAX_MODELS = 32

_SECONDS = (0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 20, 40, 80, 160, 320)


class Metrics:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._models: set[str] = set()
        self._registry = registry = CollectorRegistry()

        def counter(name: str, about: str, labels: str) -> Counter:
            return Counter(f"shimtap_{name}", about, labels.split(), registry=registry)

        def seconds(name: str, about: str) -> Histogram:
            return Histogram(f"shimtap_{name}_seconds", about, ["source", "model"], buckets=_SECONDS, registry=registry)

        self._requests = counter("requests", "Requests of every kind.", "kind dialect outcome")
        self._calls = counter("model_calls", "Requests for a model's reply.", "agent source model outcome")
        self._errors = counter("errors", "Failed requests, by the failure's HTTP status.", "source status")
        self._tokens = counter("tokens", "Tokens, as the upstream counted them.", "source model type")
        self._duration = seconds("call_duration", "Total time of a successful model call.")
        self._first_token = seconds("time_to_first_token", "Time until a successful model call's first content.")
        failing = Gauge("shimtap_recording_failing", "1 while the store cannot be written.", registry=registry)
        failing.set_function(lambda: recorder.health.error is not None)
        waiting = Gauge("shimtap_recording_waiting_calls", "Ended calls that wait for the store.", registry=registry)
        waiting.set_function(lambda: recorder.health.waiting)
        registry.register(self)
        ProcessCollector(registry=registry)

    def collect(self) -> list[Metric]:
        about = "Ended calls that will never be recorded."
        return [CounterMetricFamily("shimtap_recording_lost_calls", about, self._recorder.health.lost)]

    async def page(self) -> tuple[str, bytes]:
        return CONTENT_TYPE_PLAIN_0_0_4, generate_latest(self._registry)

    def observe(self, record: Record, session: Session) -> None:
        call, failure = record.call, record.detail.failure
        self._requests.labels(call.kind, call.client_dialect, call.outcome).inc()
        if failure:
            self._errors.labels(call.source, failure.status if 400 <= failure.status < 600 else "other").inc()
        if call.kind != "generate":
            return
        model = self._model_label(call.model, proven=call.outcome == "ok")
        self._calls.labels(call.agent if call.agent in AGENTS else "other", call.source, model, call.outcome).inc()
        for name in Usage.__struct_fields__:
            if (count := getattr(call, name) or 0) > 0:
                self._tokens.labels(call.source, model, name.removesuffix("_tokens")).inc(count)
        for histogram, ms in ((self._duration, call.total_ms), (self._first_token, call.ttft_ms)):
            if call.outcome == "ok" and ms is not None:
                histogram.labels(call.source, model).observe(ms / 1000)

    def _model_label(self, model: str | None, *, proven: bool) -> str:
        """A name gets its own series once it has answered, so mistyped ones do not use up the places."""
        name = storable(model or "other", 100)
        if proven and len(self._models) < MAX_MODELS:
            self._models.add(name)
        return name if name in self._models else "other"
