"""What a team's monitoring sees: Prometheus metrics always, and OpenTelemetry spans when a collector is named."""

import logging
import os
from collections.abc import Callable

from proxy.errors import SettingsError
from proxy.monitoring.metrics import Metrics
from proxy.relay.relay import Relay
from proxy.server.app import App

log = logging.getLogger("shimtap")


def install(app: App, relay: Relay) -> Callable[[], None]:
    """Returns what to call at shutdown."""
    metrics = Metrics(relay.recorder)
    app.own_routes["/metrics"] = metrics.page
    relay.observers.append(metrics.observe)
    if not _spans_wanted():
        return lambda: None
    # These variables are often set for other programs, so what we cannot do for them is no reason to stop.
    if _otlp_setting("PROTOCOL") not in ("", "http/protobuf"):
        log.warning("no spans are sent: OTEL_EXPORTER_OTLP_PROTOCOL must be http/protobuf")
        return lambda: None
    try:
        from proxy.monitoring.spans import Spans

        spans = Spans(with_content=relay.settings.otel_content)
    except ImportError:
        log.warning("no spans are sent: OpenTelemetry needs the 'otel' extra: pip install '.[otel]' in a checkout")
        return lambda: None
    except ValueError as error:
        raise SettingsError(f"an OTEL_ variable is not valid: {error}") from None
    relay.observers.append(spans.observe)
    return spans.close


def _otlp_setting(name: str) -> str:
    return os.environ.get(f"OTEL_EXPORTER_OTLP_TRACES_{name}") or os.environ.get(f"OTEL_EXPORTER_OTLP_{name}", "")


def _spans_wanted() -> bool:
    if os.environ.get("OTEL_SDK_DISABLED", "").lower() == "true":
        return False
    exporters = os.environ.get("OTEL_TRACES_EXPORTER", "").replace(",", " ").split()
    return "otlp" in exporters if exporters else bool(_otlp_setting("ENDPOINT"))
