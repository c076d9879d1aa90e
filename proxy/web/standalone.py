"""A session as one HTML file, which opens offline and can load nothing."""

import base64
import hashlib

from proxy.base.records import Session
from proxy.base.settings import Settings
from proxy.reports.analysis.timeline import read_timeline
from proxy.store.archive import Archive
from proxy.web import templating
from proxy.web.session_view import whole_view


def render(archive: Archive, session: Session, settings: Settings) -> str:
    """Masks nothing: the caller hands it a store that holds only what may be shared."""
    view = whole_view(archive, read_timeline(archive, session), settings)
    no_links: dict[str, object] = {"prompt_links": {}, "relatives": {}, "flags": [], "sought": []}
    return templating.render("session.html", view=view, embedded=embedded_assets(), **no_links)


def embedded_assets() -> dict[str, str]:
    """What base.html needs in order to stand alone."""
    style, script = ((templating.STATIC / name).read_text("utf-8") for name in ("viewer.css", "viewer.js"))
    return {"style": style, "script": script, "policy": templating.content_policy(_hash(style), _hash(script))}


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
