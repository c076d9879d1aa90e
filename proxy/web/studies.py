"""Studies in the viewer and in /api/, and a study's report as one HTML file."""

from typing import Any

from fastapi import APIRouter, Response

from proxy.reports.analysis.study.report import StudyReport, StudySummary, study_report, study_summaries
from proxy.reports.rendering.evidence import evidence_parts
from proxy.reports.rendering.study import formats, tables, words
from proxy.web.api import json_response
from proxy.web.inputs import Config, Store
from proxy.web.pages import page
from proxy.web.standalone import embedded_assets
from proxy.web.templating import render

router = APIRouter()

_HELPERS: dict[str, Any] = {"tables": tables, "words": words, "evidence_parts": evidence_parts}


def standalone_report(report: StudyReport) -> str:
    return render("study.html", report=report, embedded=embedded_assets(), **_HELPERS)


@router.get("/api/studies", response_model=list[StudySummary])
def list_studies(archive: Store) -> Response:
    """The latest first."""
    return json_response(study_summaries(archive))


@router.get("/api/studies/{name}")
def study(archive: Store, settings: Config, name: str, price_as: str = "") -> Response:
    """The same as `shimtap study report --json`."""
    return json_response(formats.as_document(study_report(archive, name, settings, price_as or None)))


@router.get("/studies", include_in_schema=False)
def list_page(archive: Store) -> Response:
    return page("studies.html", table=tables.study_list(study_summaries(archive)))


@router.get("/studies/{name}", include_in_schema=False)
def study_page(archive: Store, settings: Config, name: str, price_as: str = "") -> Response:
    return page("study.html", report=study_report(archive, name, settings, price_as or None), **_HELPERS)


@router.get("/studies/{name}/runs.csv", include_in_schema=False)
def study_csv(archive: Store, settings: Config, name: str, price_as: str = "") -> Response:
    return Response(formats.as_csv(study_report(archive, name, settings, price_as or None)), media_type="text/csv")
