"""One OpenTelemetry span for each model call, made from its record on a thread that no call waits for."""

import logging
import os
import threading
from collections.abc import Sequence
from contextlib import suppress
from queue import Full, Queue

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.propagate import extract
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExportResult
from opentelemetry.trace import SpanKind, StatusCode

from proxy import __version__
from proxy.base.records import Record, Session
from proxy.relay.monitoring import genai
from proxy.store.rows import storable

log = logging.getLogger("shimtap")

_WAITING_RECORDS = 512
_LAST_EXPORT_S = 1.0


class _Exporter(OTLPSpanExporter):
    """Says once that the collector is unreachable, where the SDK would say so on every retry."""

    failing = False

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        result = super().export(spans)
        was_failing, self.failing = self.failing, result is not SpanExportResult.SUCCESS
        if self.failing and not was_failing:
            log.warning("the OpenTelemetry collector is not taking spans; calls go on and are recorded")
        return result


class Spans:
    """Sends the spans of one proxy, through a provider of its own."""

    def __init__(self, *, with_content: bool) -> None:
        self._with_content = with_content
        self._exporter = _Exporter()
        ours = Resource({"service.name": "shimtap", "service.version": __version__})
        resource = Resource.create().merge(ours).merge(OTELResourceDetector().detect())
        self._provider = TracerProvider(resource=resource, shutdown_on_exit=False)
        # With content, a span is hundreds of times larger than those that the SDK's default sizes are for.
        small = with_content and not any(name.startswith("OTEL_BSP_MAX_") for name in os.environ)
        queue, batch = (256, 8) if small else (None, None)
        self._provider.add_span_processor(BatchSpanProcessor(self._exporter, queue, max_export_batch_size=batch))
        self._tracer = self._provider.get_tracer("shimtap", __version__)
        self._queue: Queue[tuple[Record, Session] | None] = Queue(_WAITING_RECORDS)
        self._thread = threading.Thread(target=self._work, name="spans", daemon=True)
        self._thread.start()

    def observe(self, record: Record, session: Session) -> None:
        if record.call.kind == "generate":
            with suppress(Full):
                self._queue.put_nowait((record, session))

    def close(self) -> None:
        """Give the last spans a moment, unless the collector is known to be away."""
        with suppress(Full):
            self._queue.put_nowait(None)
        self._thread.join(0 if self._exporter.failing else _LAST_EXPORT_S)

    def _work(self) -> None:
        while item := self._queue.get():
            try:
                self._emit(*item)
            except Exception:
                log.exception("call %s has no span", item[0].call.id)
        self._provider.shutdown()

    def _emit(self, record: Record, session: Session) -> None:
        call, failure = record.call, record.detail.failure
        # One lone surrogate would fail the encoding of a whole batch.
        facts = {k: storable(v) if isinstance(v, str) else v for k, v in genai.describe(record, session).items()}
        name = f"{facts['gen_ai.operation.name']} {facts.get('gen_ai.request.model', '')}".strip()
        began, parent = call.started_at * 10**6, extract(record.detail.request_headers)
        span = self._tracer.start_span(name, parent, SpanKind.CLIENT, facts, start_time=began)
        if self._with_content and span.is_recording():
            span.set_attributes(genai.content(record))
        if call.outcome != "ok":  # an upstream's error can quote the conversation
            span.set_status(StatusCode.ERROR, storable(failure.message) if failure and self._with_content else None)
        span.end(began + round((call.total_ms or 0) * 10**6))
