"""Usage in the viewer and in /api/."""

from datetime import date
from typing import Any
from urllib.parse import quote, urlencode

from fastapi import APIRouter, Request, Response

from proxy.base.settings import Settings
from proxy.reports.analysis.usage.largest import largest_parts
from proxy.reports.analysis.usage.report import (
    FIRST_DAY_OF,
    GROUPINGS,
    TAG_PREFIX,
    UsageReport,
    days_of,
    groupings_with,
    recent_unless_asked,
)
from proxy.reports.rendering.usage import period_text, usage_csv, usage_notes, usage_table
from proxy.store.archive import Archive
from proxy.store.selection import known_values
from proxy.web.api import json_response
from proxy.web.inputs import Config, Store, UsageFilters
from proxy.web.pages import page
from proxy.web.usage_chart import OTHER_TONE, TONES, fitting_period, periods_between, usage_chart

router = APIRouter()

_RANKED = 8
_MOST_ROWS = 500


@router.get("/api/usage", response_model=list[dict[str, Any]])
def usage(archive: Store, settings: Config, asked: UsageFilters) -> Response:
    """The same as `shimtap usage --json`."""
    return json_response([row.document for row in _report(archive, settings, asked).rows(asked.by or ["day"])])


@router.get("/usage.csv", include_in_schema=False)
def as_csv(archive: Store, settings: Config, asked: UsageFilters) -> Response:
    by = asked.by or ["day"]
    return Response(usage_csv(_report(archive, settings, asked).rows(by), by), media_type="text/csv")


@router.get("/usage", include_in_schema=False)
def usage_page(request: Request, archive: Store, settings: Config, asked: UsageFilters) -> Response:
    report = _report(archive, settings, asked)
    asked = asked.model_copy(update={"since": report.selection.since})
    choices = known_values(archive)
    return page(
        "usage.html",
        report=report,
        filters=asked,
        choices=choices,
        groupings=groupings_with(choices["tag"]),
        period=period_text(report.selection),
        notes=list(usage_notes(report)),
        query=request.url.query,
        link=lambda by: _sessions_url(asked, by),
        **(_contents(report, asked.by) if report.sessions else {}),
    )


def _report(archive: Archive, settings: Settings, asked: UsageFilters) -> UsageReport:
    selection = recent_unless_asked(asked.selection(settings), asked.by)
    return UsageReport(archive, selection, settings, asked.price_as or None)


def _contents(report: UsageReport, by: list[str]) -> dict[str, Any]:
    rows = report.rows(by or ["day"])
    days = [date.fromisoformat(row.by["day"] or "") for row in report.rows(["day"])]
    asked_for = [name for name in by if name in FIRST_DAY_OF and name != "day"]
    unit = asked_for[0] if asked_for else fitting_period(days[0], days[-1])
    periods = periods_between(days[0], days[-1], unit)
    models = [row.by["model"] for row in report.rows(["model"])]
    tones = dict(zip(models, TONES, strict=False))
    stacked = report.rows([unit, "model"])
    return {
        "rows": rows[:_MOST_ROWS],
        "more_rows": max(len(rows) - _MOST_ROWS, 0),
        "table": usage_table(rows[:_MOST_ROWS], report.total),
        "unit": unit,
        "tones": tones | ({"other models": OTHER_TONE} if len(models) > len(tones) else {}),
        "cost_chart": usage_chart(stacked, periods, tones, lambda totals: totals.pricing.dollars),
        "token_chart": usage_chart(stacked, periods, tones, lambda totals: totals.total_tokens),
        "top_sessions": report.rows(["session"])[:_RANKED],
        "largest": {kind: tokens.most_common(_RANKED) for kind, tokens in largest_parts(report).items()},
    }


def _sessions_url(asked: UsageFilters, by: dict[str, str | None]) -> str:
    """Where the sessions behind a row or a column are listed, as far as the list's filters can say."""
    if session := by.get("session"):
        return f"/sessions/{quote(session, safe='')}"
    query = asked.model_dump(exclude_defaults=True, exclude={"by", "price_as"})
    for name, value in by.items():
        if value is None or name in ("purpose", "variant"):
            continue
        if name in FIRST_DAY_OF:
            first, last = days_of(name, value)
            query |= {"since": max(first, query.get("since", first)), "until": min(last, query.get("until", last))}
        elif name in GROUPINGS:
            query[name] = value
        else:
            query["tag"] = [*query.get("tag", []), f"{name.removeprefix(TAG_PREFIX)}={value}"]
    return f"/?{urlencode(query | {'runs': 'all'}, doseq=True, errors='replace')}"
