"""The log: one line for each call."""

import logging
import sys
from urllib.parse import urlsplit

from proxy.base.records import Record, Session
from proxy.base.terminal import one_line, printable

log = logging.getLogger("shimtap")


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        text = printable(super().format(record))
        return text if record.levelno == logging.INFO else f"shimtap: {text}"


def log_to_stderr(level: int) -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_Formatter())
    log.handlers, log.propagate = [handler], False
    log.setLevel(level)


def log_call(record: Record, session: Session) -> None:
    call, detail = record.call, record.detail
    path = urlsplit(detail.attempts[-1].url).path if detail.attempts else call.path.partition("?")[0]
    origin = f"from {call.client_dialect}" + (f", {call.source}" if call.source in ("offline", "replay") else "")
    facts = []
    if call.input_tokens is not None or call.output_tokens is not None:
        facts.append(f"{call.input_tokens or 0} in, {call.output_tokens or 0} out")
    if call.outcome != "ok":
        facts.append(f"{call.outcome} {detail.failure.status}" if detail.failure else call.outcome)
    facts.append(f"{(call.total_ms or 0) / 1000:.1f} s")
    reason = f": {detail.failure.message}" if detail.failure else ""
    log.info("%s", one_line(f"{call.method} {path} ({origin}) {', '.join(facts)}{reason}", 500))
