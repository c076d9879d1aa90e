"""One function a page."""

from itertools import groupby
from typing import Any
from urllib.parse import urlencode

from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse, Response

from proxy.agents.launching import Endpoint
from proxy.agents.recipes import ACCESS_TOKEN, connection_lines
from proxy.base.records import Session
from proxy.base.settings import Settings
from proxy.reports.analysis.call.changes import call_changes
from proxy.reports.analysis.prompts.catalogue import Catalogue
from proxy.reports.analysis.prompts.diff import prompt_diff
from proxy.reports.analysis.prompts.lookup import find, find_of_call, prompt_at
from proxy.reports.analysis.search import Found, Results, search, terms
from proxy.reports.analysis.session.actions import notes_of
from proxy.reports.analysis.session.breakdown import breakdown
from proxy.reports.analysis.session.report import call_entry, session_report
from proxy.reports.analysis.session.summary import summaries
from proxy.reports.analysis.timeline import read_step, read_timeline
from proxy.reports.rendering.compare import cost_notes, group_table, run_csv, run_table
from proxy.reports.rendering.prompts import sameness
from proxy.reports.rendering.study.words import FLAGS
from proxy.store.archive import Archive
from proxy.store.overview import change_mark
from proxy.store.selection import Selection, known_values
from proxy.store.studies import Queue
from proxy.web.inputs import Compared, Config, DbFlag, Filters, Place, Store
from proxy.web.legs import legs_of
from proxy.web.prompt_links import prompt_links
from proxy.web.session_view import page_view
from proxy.web.templating import render

router = APIRouter(include_in_schema=False)

_SESSIONS_TO_PICK_FROM = 30


def page(template: str, status: int = 200, **values: Any) -> Response:
    return HTMLResponse(render(template, **values), status)


@router.get("/")
def sessions(request: Request, archive: Store, settings: Config, db_flag: DbFlag, filters: Filters) -> Response:
    mark = change_mark(archive)
    selection = filters.selection(settings)
    left_out = {} if filters.q or filters.runs else selection.thin_out_studies(archive)
    results = _listed(archive, selection, filters)
    given = filters.model_dump(exclude_defaults=True, exclude={"offset"})

    def url(**changes: object) -> str:
        return f"/?{urlencode(given | changes, doseq=True)}"

    return page(
        "sessions.html",
        rows=summaries(archive, [found.session for found in results.found], settings),
        hits={found.session.id: found.hits for found in results.found},
        damaged=results.damaged,
        filters=filters,
        filtered=bool(given or filters.offset),
        choices=known_values(archive),
        latest_url=url() if filters.offset else None,
        older_url=url(offset=results.next_offset) if results.next_offset else None,
        url=url,
        left_out=left_out,
        db_flag=db_flag,
        recipes=_recipes(request, settings),
        needs_token=settings.access_token is not None,
        pulse=None if filters.q else mark,
    )


def _recipes(request: Request, settings: Settings) -> list[tuple[str, str]]:
    if not request.app.state.relays:
        return []
    key = ACCESS_TOKEN if settings.access_token else None
    return connection_lines(Endpoint(base_url=str(request.base_url).rstrip("/"), key=key, model=settings.model))


def _listed(archive: Archive, selection: Selection, filters: Filters) -> Results:
    if filters.q:
        return search(archive, selection, filters.q, filters.limit, filters.offset)
    chosen = selection.sessions(archive, filters.limit + 1, filters.offset)
    results = Results([Found(session, []) for session in chosen[: filters.limit]])
    if len(chosen) > filters.limit:
        results.next_offset = filters.offset + filters.limit
    return results


@router.get("/sessions/{reference:path}")
def session(archive: Store, settings: Config, reference: str, place: Place) -> Response:
    found = archive.session(reference)
    mark = change_mark(archive, found.id)  # before the calls are read, so that no new call is missed
    timeline = read_timeline(archive, found)
    report = session_report(timeline, settings, place.price_as or None)
    view = page_view(archive, timeline, report, place.call, onward=place.onward)
    # By its id, since `last` moves on to other sessions.
    latest = place.model_dump(exclude_defaults=True) | {"onward": view.reaches_end}
    return page(
        "session.html",
        view=view,
        prompt_links=prompt_links(archive, timeline, settings),
        relatives=_ids_by_name(archive, report.summary.parent, report.summary.continues),
        flags=_flags(archive, found),
        sought=terms(place.q),
        pulse=mark,
        pulse_session=found.id,
        pulse_url=f"/sessions/{found.id}?{urlencode(latest)}",
    )


def _flags(archive: Archive, session: Session) -> list[str]:
    """What a study held against this run."""
    study = session.tags.get("study")
    trials = Queue(archive.database, study).trials() if study and session.run else []
    return [FLAGS.get(flag, flag) for trial in trials if trial.session == session.name for flag in trial.flags]


def _ids_by_name(archive: Archive, *names: str | None) -> dict[str, str]:
    """The ids of those sessions that are in the store. A replay's recording may have been a file."""
    return {name: found.id for name in names if name and (found := archive.session_named(name))}


@router.get("/calls/{call_id}")
def call(archive: Store, settings: Config, call_id: str) -> Response:
    mark = change_mark(archive, archive.call(call_id).session_id)
    timeline, step = read_step(archive, call_id)
    return page(
        "call.html",
        session=timeline.session,
        steps=timeline.steps,
        step=step,
        entry=call_entry(step, step.call.started_at, settings),
        notes=notes_of(step),
        tokens=breakdown([step]),
        changes=call_changes(archive, timeline, step),
        legs=legs_of(archive, step.call, step.detail),
        prompt_link=prompt_links(archive, timeline, settings).get(step.number),
        pulse=mark,
        pulse_session=timeline.session.id,
    )


@router.get("/prompts")
def prompts(archive: Store, settings: Config, db_flag: DbFlag) -> Response:
    catalogue = Catalogue(archive, settings)
    agents = [(agent, list(versions)) for agent, versions in groupby(catalogue.versions, lambda v: v.agent)]
    return page("prompts.html", agents=agents, damaged=catalogue.damaged, db_flag=db_flag)


@router.get("/prompts/diff")
def diff(archive: Store, settings: Config, a: str, b: str, unmasked: bool = False) -> Response:
    catalogue = Catalogue(archive, settings)
    found = prompt_diff(catalogue, a, b, unmasked=unmasked)
    return page("prompt_diff.html", diff=found, sameness=sameness(found), versions=catalogue.versions)


@router.get("/prompts/{reference:path}")
def prompt(archive: Store, settings: Config, reference: str, variant: int | None = None, call: str = "") -> Response:
    catalogue = Catalogue(archive, settings)
    sighting = find_of_call(catalogue, call) if call else find(catalogue, reference, variant)
    return page("prompt.html", prompt=prompt_at(catalogue, sighting))


@router.get("/compare")
def comparison(request: Request, archive: Store, settings: Config, db_flag: DbFlag, asked: Compared) -> Response:
    found = asked.comparison(archive, settings)
    chosen = {run.id: (run.session, run.agent) for run in found.runs}
    selection = Selection()
    selection.thin_out_studies(archive)
    latest = {each.id: (each.name, each.agent) for each in selection.sessions(archive, _SESSIONS_TO_PICK_FROM)}
    return page(
        "compare.html",
        comparison=found,
        table=run_table(found),
        groups=group_table(found) if found.has_repeats or any(asked.by) else None,
        cost_notes=cost_notes(found),
        offered=chosen | latest,
        chosen=chosen,
        asked=asked,
        query=request.url.query,
        db_flag=db_flag,
    )


@router.get("/compare.csv")
def comparison_csv(archive: Store, settings: Config, asked: Compared) -> Response:
    return Response(run_csv(asked.comparison(archive, settings)), media_type="text/csv")
