"""Exports for a browser to save. They are masked, as those of the command line are."""

from collections.abc import Callable

from fastapi import APIRouter, Request, Response

from proxy.base.records import Session
from proxy.base.settings import Settings
from proxy.reports.analysis.prompts.catalogue import Catalogue
from proxy.reports.analysis.prompts.lookup import find
from proxy.reports.rendering.prompt_files import prompt_document
from proxy.store.archive import Archive
from proxy.store.recording.masking import mask_text
from proxy.web.inputs import Config, Store

# Gives a file's name and bytes, in the format that is named. It is handed to the viewer, since exports use the viewer.
SessionExport = Callable[[Archive, Session, str, Settings], tuple[str, bytes]]

router = APIRouter(prefix="/export", include_in_schema=False)


@router.get("/sessions/{reference:path}")
def session(request: Request, archive: Store, settings: Config, reference: str, format: str = "html") -> Response:
    export: SessionExport = request.app.state.export
    return _attachment(*export(archive, archive.session(reference), format, settings))


@router.get("/prompts/{reference:path}")
def prompt(archive: Store, settings: Config, reference: str) -> Response:
    catalogue = Catalogue(archive, settings)
    version = find(catalogue, reference).version
    text = mask_text(prompt_document(version, catalogue.steady_text(version)))
    return _attachment(f"{version.purpose}-{version.id}.md", text.encode(errors="replace"))


def _attachment(name: str, data: bytes) -> Response:
    headers = {"content-disposition": f'attachment; filename="{name}"'}
    return Response(data, media_type="application/octet-stream", headers=headers)
