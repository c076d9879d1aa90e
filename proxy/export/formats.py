"""Write a stored session in one of the export formats."""

import json
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from pathlib import Path

from proxy.errors import ShimtapError
from proxy.export import atif
from proxy.recording.file import recording_lines
from proxy.recording.masking import Masking
from proxy.records import Record, Session
from proxy.settings import Settings
from proxy.store.archive import Archive
from proxy.store.database import Database
from proxy.store.importing import import_session


def _recording(session: Session, records: Iterable[Record], settings: Settings) -> Iterator[bytes]:
    return recording_lines(session, records)


def _trajectory(session: Session, records: Iterable[Record], settings: Settings) -> Iterator[bytes]:
    doc = atif.trajectory(session, records)
    if doc is None:
        raise ShimtapError(f"{session.name} has no answered turn, and a trajectory needs one")
    yield json.dumps(doc, indent=2, ensure_ascii=False).encode(errors="replace") + b"\n"


def _page(session: Session, records: Iterable[Record], settings: Settings) -> Iterator[bytes]:
    """The page is drawn from a store of its own, so that nothing unmasked is within its reach."""
    from proxy.web.standalone import render

    with tempfile.TemporaryDirectory() as folder, closing(Database(f"{folder}/export.db", create=True)) as database:
        archive = Archive(database)
        name = import_session(archive, session, records).session
        yield render(archive, archive.session(name), settings).encode(errors="replace")


FORMATS: dict[str, Callable[[Session, Iterable[Record], Settings], Iterator[bytes]]] = {
    "jsonl": _recording,
    "atif": _trajectory,
    "html": _page,
}


def exported(
    archive: Archive, session: Session, form: str, masking: Masking | None, settings: Settings
) -> Iterator[bytes]:
    if form not in FORMATS:
        raise ShimtapError(f"--format: '{form}' is not one of {', '.join(FORMATS)}")
    records = map(archive.record, archive.calls(session))
    if masking:
        session, records = masking.session(session), map(masking.record, records)
    return FORMATS[form](session, records, settings)


def write_whole(path: Path, pieces: Iterable[bytes]) -> None:
    """A failure leaves any file that was there as it was."""
    try:
        if path.exists() and not path.is_file():  # a pipe or a device, which must not be replaced
            with path.open("wb") as stream:
                stream.writelines(pieces)
            return
        with tempfile.TemporaryDirectory(dir=path.resolve().parent, prefix=".shimtap-") as folder:
            draft = Path(folder, "export")
            with draft.open("wb") as file:
                file.writelines(pieces)
            os.replace(draft, path.resolve())
    except OSError as error:
        raise ShimtapError(f"cannot write {path}: {error.strerror}") from None
