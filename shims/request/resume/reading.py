"""Decode only what is new in a request."""

from shims import fields
from shims.dialect import Dialect, Route
from shims.model import Request
from shims.notes import Notes
from shims.request.resume.bookmarks import Parsed
from shims.request.resume.checkpoints import OPEN_ITEMS
from shims.wire.transcript import Transcript


def decoded(parsed: Parsed, dialect: Dialect, route: Route, notes: Notes) -> Request:
    """Give the result of `dialect.decode`, resuming from an earlier request where that is possible."""
    doc, field = parsed.doc, dialect.history_field
    is_long = isinstance(doc.get(field), list) and len(doc[field]) > OPEN_ITEMS
    if route.kind != "generate" or not is_long:
        return dialect.decode(doc, route, notes)

    def before_history() -> Transcript:
        losses = Notes()
        return dialect.transcript(dialect.decode(doc | {field: []}, route, losses), losses)

    transcript = parsed.checkpoints.fold("decode", fields.objects(doc, field), before_history, parsed.frame)
    notes.extend(transcript.notes)
    return transcript.request
