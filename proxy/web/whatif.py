"""The answers of `shimtap whatif`, in the viewer and in /api/."""

from fastapi import APIRouter, Response

from proxy.reports.analysis.whatif.answers import AskedAgain, asked_again
from proxy.reports.rendering import whatif as words
from proxy.web.api import json_response
from proxy.web.inputs import Config, Store
from proxy.web.pages import page

router = APIRouter()


@router.get("/api/whatif/{reference:path}", response_model=AskedAgain)
def answers(archive: Store, settings: Config, reference: str) -> Response:
    """By a session that `whatif` stored: the same as `shimtap whatif --json`."""
    return json_response(asked_again(archive, archive.session(reference), settings))


@router.get("/whatif/{reference:path}", include_in_schema=False)
def answers_page(archive: Store, settings: Config, reference: str) -> Response:
    return page(
        "whatif.html",
        reference=reference,
        report=asked_again(archive, archive.session(reference), settings),
        words=words,
    )
