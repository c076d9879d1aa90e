"""The reports as JSON. /api/openapi.json describes them."""

import json
from typing import Any

import msgspec
from fastapi import APIRouter, Request, Response

from proxy.reports.analysis.call.changes import CallChanges, call_changes
from proxy.reports.analysis.call.report import call_report, leg_bytes
from proxy.reports.analysis.compare import Comparison
from proxy.reports.analysis.prompts.catalogue import Catalogue, Version
from proxy.reports.analysis.prompts.diff import PromptDiff, prompt_diff
from proxy.reports.analysis.prompts.lookup import Prompt, find, prompt_at
from proxy.reports.analysis.prompts.text import read_prompt
from proxy.reports.analysis.search import search
from proxy.reports.analysis.session.report import SessionReport, session_report
from proxy.reports.analysis.session.summary import Summary, summaries
from proxy.reports.analysis.timeline import read_step, read_timeline
from proxy.store.overview import change_mark
from proxy.web.curl import Side, curl_command
from proxy.web.inputs import Compared, Config, Filters, Store

router = APIRouter(prefix="/api")

_TEXT = "text/plain; charset=utf-8"


def json_response(report: Any, status: int = 200) -> Response:
    """A report as the command line writes it. pydantic would refuse the lone surrogates that agents do send."""
    plain = msgspec.to_builtins(report, enc_hook=lambda model: model.model_dump())
    return Response(json.dumps(plain), status, media_type="application/json")


@router.get("/sessions", response_model=list[Summary])
def list_sessions(archive: Store, settings: Config, filters: Filters) -> Response:
    """The latest first. A search that ran out of time names the offset to go on from in `x-next-offset`."""
    selection = filters.selection(settings)
    if not filters.q:
        chosen = selection.sessions(archive, filters.limit, filters.offset)
        return json_response(summaries(archive, chosen, settings))
    results = search(archive, selection, filters.q, filters.limit, filters.offset)
    response = json_response(summaries(archive, [found.session for found in results.found], settings))
    if results.next_offset:
        response.headers["x-next-offset"] = str(results.next_offset)
    return response


@router.get("/sessions/{reference:path}", response_model=SessionReport)
def session(archive: Store, settings: Config, reference: str, price_as: str = "") -> Response:
    """By id, name or `last`: the same as `shimtap show --json`."""
    timeline = read_timeline(archive, archive.session(reference))
    return json_response(session_report(timeline, settings, price_as or None))


@router.get("/calls/{call_id}", response_model=dict[str, Any])
def call(archive: Store, call_id: str) -> Response:
    """In normalized chat form: the same as `shimtap show --call`."""
    return json_response(call_report(archive, archive.call(call_id)))


@router.get("/calls/{call_id}/changes", response_model=CallChanges)
def changes(archive: Store, call_id: str) -> Response:
    return json_response(call_changes(archive, *read_step(archive, call_id)))


@router.get("/calls/{call_id}/raw/{leg}", response_class=Response)
def raw(archive: Store, call_id: str, leg: str, attempt: int | None = None) -> Response:
    """The exact bytes of client-request, upstream-request, upstream-response or client-response."""
    return Response(leg_bytes(archive, archive.call(call_id), leg, attempt), media_type=_TEXT)


@router.get("/calls/{call_id}/system", response_class=Response)
def system_prompt(archive: Store, call_id: str, part: int | None = None) -> Response:
    """The exact system text: one part of it, counted from 1, or all with a blank line between."""
    _, text = read_prompt(archive, archive.call(call_id))
    return Response(text.as_bytes(part), media_type=_TEXT)


@router.get("/calls/{call_id}/curl/{leg}", response_class=Response)
def curl(request: Request, archive: Store, settings: Config, call_id: str, leg: Side) -> Response:
    """A shell command that sends the request again, with $API_KEY in place of the key."""
    needs_token = settings.access_token is not None
    command = curl_command(archive, archive.call(call_id), leg, str(request.base_url), needs_token=needs_token)
    return Response(command.encode(errors="replace"), media_type=_TEXT)


@router.get("/prompts", response_model=list[Version])
def list_prompts(archive: Store, settings: Config, agent: str = "") -> Response:
    return json_response(Catalogue(archive, settings, agent).versions)


@router.get("/prompts/diff", response_model=PromptDiff)
def diff(archive: Store, settings: Config, a: str, b: str, unmasked: bool = False) -> Response:
    return json_response(prompt_diff(Catalogue(archive, settings), a, b, unmasked=unmasked))


@router.get("/prompts/{reference:path}", response_model=Prompt)
def prompt(archive: Store, settings: Config, reference: str, variant: int | None = None) -> Response:
    catalogue = Catalogue(archive, settings)
    return json_response(prompt_at(catalogue, find(catalogue, reference, variant)))


@router.get("/compare", response_model=Comparison)
def comparison(archive: Store, settings: Config, asked: Compared) -> Response:
    return json_response(asked.comparison(archive, settings))


@router.get("/pulse")
def pulse(archive: Store, session_id: str = "") -> str:
    """A mark that changes with the calls and runs of one session, or of any; `pruned` if that session is gone."""
    if session_id and not archive.session_with_id(session_id):
        return "pruned"
    return change_mark(archive, session_id)
