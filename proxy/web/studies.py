"""Studies in the viewer and in /api/, and a study's report as one HTML file."""

from typing import Any

from fastapi import APIRouter, Response

from proxy.reports.analysis.study.report import StudyReport, StudySummary, study_report, study_summaries
from proxy.reports.rendering.study import effects, formats, tables, words
from proxy.store.recording.masking import mask_text
from proxy.web.api import json_response
from proxy.web.inputs import Config, DbFlag, Store
from proxy.web.pages import page
from proxy.web.standalone import embedded_assets
from proxy.web.templating import render

router = APIRouter()

_HELPERS: dict[str, Any] = {"tables": tables, "words": words, "effects": effects}


def standalone_report(report: StudyReport) -> str:
    """The file is made to be passed on, so what the runs printed and wrote is masked in it."""
    return render("study.html", report=report, embedded=embedded_assets(), mask=mask_text, **_HELPERS)


@router.get("/api/studies", response_model=list[StudySummary])
def list_studies(archive: Store) -> Response:
    """The latest first."""
    return json_response(study_summaries(archive))


@router.get("/api/studies/{name}")
def study(archive: Store, settings: Config, name: str, price_as: str = "") -> Response:
    """The same as `shimtap study report --json`."""
    return json_response(formats.as_document(study_report(archive, name, settings, price_as or None)))


@router.get("/studies", include_in_schema=False)
def list_page(archive: Store, db_flag: DbFlag) -> Response:
    return page("studies.html", table=tables.study_list(study_summaries(archive)), db_flag=db_flag)


@router.get("/studies/{name}", include_in_schema=False)
def study_page(archive: Store, settings: Config, name: str, price_as: str = "") -> Response:
    return page("study.html", report=study_report(archive, name, settings, price_as or None), **_HELPERS)


@router.get("/studies/{name}/runs.csv", include_in_schema=False)
def study_csv(archive: Store, settings: Config, name: str, price_as: str = "") -> Response:
    return Response(formats.as_csv(study_report(archive, name, settings, price_as or None)), media_type="text/csv")


@router.get("/studies/{name}/report.md", include_in_schema=False)
def study_markdown(archive: Store, settings: Config, name: str, price_as: str = "") -> Response:
    text = formats.as_markdown(study_report(archive, name, settings, price_as or None))
    return Response(text, media_type="text/markdown")


@router.get("/studies/{name}/report.html", include_in_schema=False)
def study_file(archive: Store, settings: Config, name: str, price_as: str = "") -> Response:
    """The report as a download, since the viewer's own policy would block the style that is in it."""
    text = standalone_report(study_report(archive, name, settings, price_as or None))
    return Response(text, media_type="text/html", headers={"content-disposition": "attachment"})
