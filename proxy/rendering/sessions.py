"""The list of sessions."""

from proxy.analysis.session.summary import Summary
from proxy.rendering.shapes import Table, TableRow
from proxy.wording import UNKNOWN, duration, local_time, number

_TEXTS = ["session", "started", "agent", "model"]
_FIGURES = ["calls", "failed", "tools", "in", "cached", "out", "time"]


def session_table(summaries: list[Summary]) -> Table:
    return Table([*_TEXTS, *_FIGURES], [_row(summary) for summary in summaries], len(_TEXTS))


def _row(summary: Summary) -> TableRow:
    model = next(iter(summary.models), UNKNOWN)
    texts = [summary.session, local_time(summary.started_at), summary.agent or UNKNOWN, model]
    counts = [summary.model_calls, summary.failed_calls, summary.tool_calls]
    tokens = [summary.input_tokens, summary.cached_tokens, summary.output_tokens]
    return TableRow([*texts, *map(number, counts), *map(number, tokens), duration(summary.total_ms)])
