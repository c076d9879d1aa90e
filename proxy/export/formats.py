"""The export formats."""

import json
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from proxy.base.errors import NothingToExport, ShimtapError
from proxy.base.records import Session
from proxy.base.settings import Settings
from proxy.export import atif, messages
from proxy.store.archive import Archive
from proxy.store.database import Database
from proxy.store.importing import import_session
from proxy.store.recording.file import recording_lines
from proxy.store.rope import RopeRecord


@dataclass(frozen=True, slots=True)
class ExportFormat:
    pieces: Callable[[Session, Iterable[RopeRecord], Settings], Iterator[bytes]]
    suffix: str
    has_checksums: bool = False  # so the finished text cannot be changed
    holds_many: bool = False  # sessions in one file
    shows_running: bool = False  # so it keeps a call that has not ended


def _recording(session: Session, records: Iterable[RopeRecord], settings: Settings) -> Iterator[bytes]:
    return recording_lines(session, records)


def _trajectory(session: Session, records: Iterable[RopeRecord], settings: Settings) -> Iterator[bytes]:
    doc = atif.trajectory(session, records, settings)
    if doc is None:
        raise NothingToExport(f"{session.name} has no answered turn, and a trajectory needs one")
    yield json.dumps(doc, indent=2, ensure_ascii=False).encode(errors="replace") + b"\n"


def _page(session: Session, records: Iterable[RopeRecord], settings: Settings) -> Iterator[bytes]:
    """The page is drawn from a store of its own, so that nothing unmasked is within its reach."""
    from proxy.web.standalone import render

    with tempfile.TemporaryDirectory() as folder, closing(Database(f"{folder}/export.db", create=True)) as database:
        archive = Archive(database)
        name = import_session(archive, session, records, keep_running=True).session
        yield render(archive, archive.session(name), settings).encode(errors="replace")


def _script(session: Session, records: Iterable[RopeRecord], settings: Settings) -> Iterator[bytes]:
    from proxy.replay.script_writer import script_of

    return script_of(session, records)


def _conversations(session: Session, records: Iterable[RopeRecord], settings: Settings) -> Iterator[bytes]:
    return messages.conversation_lines(session, records)


FORMATS = {
    "jsonl": ExportFormat(_recording, ".jsonl", has_checksums=True),
    "atif": ExportFormat(_trajectory, ".json"),
    "html": ExportFormat(_page, ".html", shows_running=True),
    "script": ExportFormat(_script, ".toml"),
    "messages": ExportFormat(_conversations, ".jsonl", holds_many=True),
}
_BY_SUFFIX = {".html": "html", ".htm": "html", ".toml": "script"}


def usual_format(output: Path | None) -> str:
    return _BY_SUFFIX.get(output.suffix.lower(), "jsonl") if output else "jsonl"


def format_named(name: str) -> ExportFormat:
    if name not in FORMATS:
        raise ShimtapError(f"--format: '{name}' is not one of {', '.join(FORMATS)}")
    return FORMATS[name]
