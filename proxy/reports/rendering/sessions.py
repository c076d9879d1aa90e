"""The list of sessions."""

from proxy.base.terminal import one_line
from proxy.base.wording import UNKNOWN, duration, local_time, number
from proxy.reports.analysis.search import Hit
from proxy.reports.analysis.session.summary import Summary
from proxy.reports.rendering.costs import marked
from proxy.reports.rendering.shapes import Table, TableRow

_TEXTS = ["session", "started", "agent", "model"]
_FIGURES = ["calls", "failed", "tools", "in", "cached", "out", "cost", "time"]
_PROMPT_WIDTH = 60
_AROUND_HIT = 25


def session_table(summaries: list[Summary], hits: dict[str, list[Hit]]) -> Table:
    """`hits` are those of a search, by session id. The best of each takes the place of the first prompt."""
    figures = range(len(_TEXTS), len(_TEXTS) + len(_FIGURES))
    rows = [_row(summary, hits.get(summary.id)) for summary in summaries]
    return Table([*_TEXTS, *_FIGURES, "folder", "found" if hits else "first prompt"], rows, figures)


def token_total(summary: Summary, count: int | None) -> str:
    """A count of tokens, with a plus if there were more than the upstream reported."""
    return f"{count:,}+" if count is not None and summary.incomplete_calls else number(count)


def _row(summary: Summary, hits: list[Hit] | None) -> TableRow:
    model = next(iter(summary.models), UNKNOWN)
    texts = [summary.session, local_time(summary.started_at), summary.agent or UNKNOWN, model]
    counts = map(number, [summary.model_calls, summary.failed_calls, summary.tool_calls])
    tokens = [token_total(summary, n) for n in (summary.input_tokens, summary.cached_tokens, summary.output_tokens)]
    folder = summary.folder or UNKNOWN
    said = _excerpt(hits[0]) if hits else _opening(summary)
    return TableRow([*texts, *counts, *tokens, marked(summary.pricing), duration(summary.total_ms), folder, said])


def _excerpt(hit: Hit) -> str:
    return f"call {hit.call}, {hit.where}: {hit.before[-_AROUND_HIT:]}{hit.match}{hit.after[:_AROUND_HIT]}"


def _opening(summary: Summary) -> str:
    prompt = one_line(summary.first_prompt or UNKNOWN, _PROMPT_WIDTH)
    return f"(continues {summary.continues}) {prompt}" if summary.continues else prompt
