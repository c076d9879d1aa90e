"""Usage as a table, and what a reader must know beside it."""

from collections.abc import Iterator, Sequence

from proxy.base.wording import UNKNOWN, counted, dollars, number, some_of
from proxy.reports.analysis.usage.report import FIGURES, Row, Totals, UsageReport, heading
from proxy.reports.rendering import costs
from proxy.reports.rendering.markup import csv_text
from proxy.reports.rendering.shapes import Table, TableRow
from proxy.store.selection import Selection

_HEADINGS = {
    "sessions": "sessions",
    "model_calls": "calls",
    "input_tokens": "in",
    "cached_tokens": "cached",
    "cache_write_tokens": "cache write",
    "output_tokens": "out",
    "reasoning_tokens": "reasoning",
}


def usage_table(rows: list[Row], total: Totals) -> Table:
    """The last row is the total."""
    by = list(rows[0].by)
    body = [TableRow([*(value or UNKNOWN for value in row.by.values()), *_figures(row.totals)]) for row in rows]
    body.append(TableRow(["total", *[""] * (len(by) - 1), *_figures(total)]))
    headings = [*by, *_HEADINGS.values(), "cost"]
    return Table(headings, body, range(len(by), len(headings)))


def usage_csv(rows: list[Row], by: Sequence[str]) -> str:
    """`pricing` becomes two columns."""
    plain = [name for name in FIGURES if name not in ("pricing", "unpriced_models")]
    lines: list[list[object]] = [[*dict.fromkeys(map(heading, by)), *plain, "known_cost", "caveats", "unpriced_models"]]
    for row in rows:
        totals = row.totals
        about_cost = [totals.pricing.dollars, " ".join(totals.pricing.caveats), " ".join(totals.unpriced_models)]
        lines.append([*row.by.values(), *(getattr(totals, name) for name in plain), *about_cost])
    return csv_text(lines)


def period_text(selection: Selection) -> str:
    if selection.since and selection.since == selection.until:
        return f"on {selection.since}"
    limits = {"from": selection.since, "up to": selection.until}
    return " ".join(f"{word} {day}" for word, day in limits.items() if day) or "on any day"


def table_notes(report: UsageReport, rows: list[Row]) -> list[str]:
    """The days that the table covers, and what the marks on its costs mean."""
    marked = [report.total.pricing, *(row.totals.pricing for row in rows)]
    return [f"Model calls {period_text(report.selection)}.", *costs.legend(marked)]


def usage_notes(report: UsageReport) -> Iterator[str]:
    total = report.total
    if report.priced_as:
        yield f"Costs are at the prices of {report.priced_as}, whichever model answered."
    by_token = round((total.pricing.dollars or 0) - report.subscription_dollars, 8)
    if report.subscription_dollars and by_token:
        yield (
            f"A subscription paid for {dollars(report.subscription_dollars)} of the total, at the API's prices. "
            f"The other calls cost {dollars(by_token)}."
        )
    if total.unpriced_models:
        yield (
            f"The cost of calls to {some_of(total.unpriced_models, 10)} is unknown or only estimated, for lack of a "
            "price or of token counts. Give a price under [prices], or use --price-as."
        )
    if total.incomplete_calls:
        yield f"Tokens are too low: usage is missing or partial for {counted(total.incomplete_calls, 'call')}."
    if report.offline_calls:
        yield f"The offline stand-in answered {counted(report.offline_calls, 'call')}, at no cost."
    if report.replayed_calls:
        yield f"Left out, since a replay spends nothing: {counted(report.replayed_calls, 'call')}."


def _figures(totals: Totals) -> list[str]:
    return [*(number(getattr(totals, name)) for name in _HEADINGS), costs.marked(totals.pricing)]
