"""One function a page."""

from itertools import groupby
from typing import Annotated, Any
from urllib.parse import urlencode

from fastapi import APIRouter, Query, Request
from fastapi.responses import HTMLResponse, Response

from proxy.analysis.call.changes import call_changes
from proxy.analysis.compare import compare
from proxy.analysis.prompts.catalogue import Catalogue
from proxy.analysis.prompts.diff import prompt_diff
from proxy.analysis.search import search
from proxy.analysis.session.breakdown import breakdown
from proxy.analysis.session.openings import openings
from proxy.analysis.session.report import call_entry
from proxy.analysis.session.summary import summaries
from proxy.analysis.timeline import read_step, read_timeline
from proxy.pricing import call_cost
from proxy.rendering.compare import group_table, run_csv, run_table
from proxy.store.overview import change_mark
from proxy.store.selection import chosen_sessions, known_values
from proxy.web.inputs import Compared, Config, Filters, Store
from proxy.web.legs import legs_of
from proxy.web.session_view import session_view
from proxy.web.templating import render

router = APIRouter(include_in_schema=False)

_CALLS_PER_PAGE = 50
_SESSIONS_TO_PICK_FROM = 30


def page(template: str, status: int = 200, **values: Any) -> Response:
    return HTMLResponse(render(template, **values), status)


@router.get("/")
def sessions(request: Request, archive: Store, filters: Filters) -> Response:
    mark, limit, offset = change_mark(archive), filters.limit, filters.offset
    if filters.q:
        found, older = search(archive, filters.selection, filters.q, limit, offset)
        chosen, hits = [each.session for each in found], {each.session.id: each.hits for each in found}
    else:
        chosen, hits = filters.selection.sessions(archive, limit + 1, offset), {}
        older = offset + limit if chosen[limit:] else None
    given = filters.model_dump(exclude_defaults=True, exclude={"offset"})
    return page(
        "sessions.html",
        rows=summaries(archive, chosen[:limit]),
        openings=openings(archive, chosen[:limit]),
        hits=hits,
        filters=filters,
        filtered=bool(given or offset),
        choices=known_values(archive),
        latest_url=f"/?{urlencode(given)}" if offset else None,
        older_url=f"/?{urlencode(given | {'offset': older})}" if older else None,
        base_url=str(request.base_url).rstrip("/"),
        pulse=None if filters.q else mark,
    )


@router.get("/sessions/{reference:path}")
def session(archive: Store, settings: Config, reference: str, at: Annotated[int, Query(alias="call")] = 1) -> Response:
    found = archive.session(reference)
    mark = change_mark(archive, found.id)  # before the calls are read, so that none can slip in between
    view = session_view(read_timeline(archive, found), settings, around=at, page_size=_CALLS_PER_PAGE)
    return page("session.html", view=view, pulse=mark, pulse_session=found.id)


@router.get("/calls/{call_id}")
def call(archive: Store, settings: Config, call_id: str) -> Response:
    timeline, step = read_step(archive, call_id)
    return page(
        "call.html",
        session=timeline.session,
        steps=timeline.steps,
        step=step,
        entry=call_entry(step, step.call.started_at, call_cost(step.call, settings)),
        tokens=breakdown([step]),
        changes=call_changes(timeline, step),
        legs=legs_of(archive, step.call, step.detail),
    )


@router.get("/prompts")
def prompts(archive: Store, settings: Config) -> Response:
    versions = Catalogue(archive, settings).versions
    return page("prompts.html", agents=[(agent, [*group]) for agent, group in groupby(versions, lambda v: v.agent)])


@router.get("/prompts/diff")
def diff(archive: Store, settings: Config, a: str, b: str) -> Response:
    catalogue = Catalogue(archive, settings)
    return page("prompt_diff.html", diff=prompt_diff(catalogue, a, b), versions=catalogue.versions)


@router.get("/prompts/{reference:path}")
def prompt(archive: Store, settings: Config, reference: str, variant: int | None = None) -> Response:
    return page("prompt.html", prompt=Catalogue(archive, settings).prompt(reference, variant))


@router.get("/compare")
def comparison(request: Request, archive: Store, settings: Config, asked: Compared) -> Response:
    chosen = chosen_sessions(archive, asked.session, asked.agent, asked.tag)
    found = compare(archive, chosen, settings, asked.price_as or None)
    offered = {session.id: session for session in (*chosen, *archive.sessions(limit=_SESSIONS_TO_PICK_FROM))}
    return page(
        "compare.html",
        comparison=found,
        table=run_table(found),
        groups=group_table(found) if found.has_repeats else None,
        offered=offered.values(),
        chosen={session.id for session in chosen},
        price_as=asked.price_as,
        query=request.url.query,
    )


@router.get("/compare.csv")
def comparison_csv(archive: Store, settings: Config, asked: Compared) -> Response:
    chosen = chosen_sessions(archive, asked.session, asked.agent, asked.tag)
    return Response(run_csv(compare(archive, chosen, settings, asked.price_as or None)), media_type="text/csv")
