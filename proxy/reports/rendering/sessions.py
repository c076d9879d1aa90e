"""The list of sessions."""

from proxy.base.terminal import one_line
from proxy.base.wording import UNKNOWN, duration, local_time, number
from proxy.reports.analysis.session.summary import Summary
from proxy.reports.rendering.shapes import Table, TableRow

_TEXTS = ["session", "started", "agent", "model"]
_FIGURES = ["calls", "failed", "tools", "in", "cached", "out", "time"]
_PROMPT_WIDTH = 60


def session_table(summaries: list[Summary]) -> Table:
    figures = range(len(_TEXTS), len(_TEXTS) + len(_FIGURES))
    return Table([*_TEXTS, *_FIGURES, "folder", "first prompt"], [_row(summary) for summary in summaries], figures)


def token_total(summary: Summary, count: int | None) -> str:
    """With a plus if there were more than the upstream reported."""
    return f"{count:,}+" if count is not None and summary.incomplete_calls else number(count)


def _row(summary: Summary) -> TableRow:
    model = next(iter(summary.models), UNKNOWN)
    texts = [summary.session, local_time(summary.started_at), summary.agent or UNKNOWN, model]
    counts = map(number, [summary.model_calls, summary.failed_calls, summary.tool_calls])
    tokens = [token_total(summary, n) for n in (summary.input_tokens, summary.cached_tokens, summary.output_tokens)]
    folder = summary.folder or UNKNOWN
    return TableRow([*texts, *counts, *tokens, duration(summary.total_ms), folder, _opening(summary)])


def _opening(summary: Summary) -> str:
    prompt = one_line(summary.first_prompt or UNKNOWN, _PROMPT_WIDTH)
    return f"(continues {summary.continues}) {prompt}" if summary.continues else prompt
