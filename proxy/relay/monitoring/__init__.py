"""What a team's monitoring sees: Prometheus metrics always, and OpenTelemetry spans when a collector is named."""

import logging
import os
from typing import TYPE_CHECKING

from proxy.base.errors import SettingsError
from proxy.base.settings import Settings

if TYPE_CHECKING:
    from proxy.relay.monitoring.spans import Spans

log = logging.getLogger("shimtap")


def spans_if_wanted(settings: Settings) -> "Spans | None":
    if not _spans_wanted():
        return None
    # These variables are often set for other programs, so what we cannot do for them is no reason to stop.
    if _otlp_setting("PROTOCOL") not in ("", "http/protobuf"):
        log.warning("no spans are sent: OTEL_EXPORTER_OTLP_PROTOCOL must be http/protobuf")
        return None
    try:
        from proxy.relay.monitoring.spans import Spans

        return Spans(with_content=settings.otel_content)
    except ImportError:
        log.warning("no spans are sent: OpenTelemetry needs the 'otel' extra: pip install '.[otel]' in a checkout")
        return None
    except ValueError as error:
        raise SettingsError(f"an OTEL_ variable is not valid: {error}") from None


def _otlp_setting(name: str) -> str:
    return os.environ.get(f"OTEL_EXPORTER_OTLP_TRACES_{name}") or os.environ.get(f"OTEL_EXPORTER_OTLP_{name}", "")


def _spans_wanted() -> bool:
    if os.environ.get("OTEL_SDK_DISABLED", "").lower() == "true":
        return False
    exporters = os.environ.get("OTEL_TRACES_EXPORTER", "").replace(",", " ").split()
    return "otlp" in exporters if exporters else bool(_otlp_setting("ENDPOINT"))
