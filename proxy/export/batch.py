"""Export any number of sessions: to one file, or to a folder with a file for each. One is in memory at a time."""

import io
import os
import re
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from proxy.base.errors import NothingToExport, ShimtapError
from proxy.base.records import Session
from proxy.base.settings import Settings
from proxy.export.exporter import Exporter
from proxy.export.formats import ExportFormat, format_named
from proxy.store.archive import Archive, Progress
from proxy.store.recording.masking import Masking, mask_text


@dataclass(frozen=True, slots=True)
class Exported:
    masked: int | None  # distinct secrets; None if masking was off
    left_out: list[str]


@dataclass
class Batch:
    archive: Archive
    sessions: list[Session]
    form: ExportFormat
    settings: Settings
    masks: bool
    progress: Progress = iter
    written: list[Session] = field(default_factory=list)  # the others have nothing that the format could hold
    _left_out: list[str] = field(default_factory=list)

    def to_file(self, draft: IO[bytes]) -> Exported:
        def write_all(masking: Masking | None) -> None:
            draft.seek(0)
            draft.truncate()
            self._each(lambda exporter: exporter.write(self.form, draft, masking))

        return self._run(write_all)

    def to_folder(self, folder: Path) -> Exported:
        """No file is put there until all are finished."""
        try:
            folder.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=folder, prefix=".shimtap-") as drafts:

                def write_one(exporter: Exporter, masking: Masking | None) -> None:
                    with Path(drafts, exporter.session.id).open("wb") as draft:
                        exporter.write(self.form, draft, masking)

                done = self._run(lambda masking: self._each(lambda exporter: write_one(exporter, masking)))
                for session in self.written:
                    os.replace(Path(drafts, session.id), folder / (_file_stem(session) + self.form.suffix))
        except OSError as error:
            raise ShimtapError(f"cannot write {folder}: {error.strerror}") from None
        return done

    def _run(self, write_all: Callable[[Masking | None], None]) -> Exported:
        """`write_all` starts afresh each time that it is called."""
        masking = Masking() if self.masks else None
        write_all(masking)
        if masking and masking.shapeless:  # such a secret may also stand without its context, even in an earlier call
            masking = Masking(also=masking.shapeless)
            write_all(masking)
        return Exported(masking.count if masking else None, self._left_out)

    def _each(self, write: Callable[[Exporter], None]) -> None:
        self.written, self._left_out = [], []
        is_alone = len(self.sessions) == 1
        for session in self.sessions if is_alone else self.progress(self.sessions):
            exporter = Exporter(self.archive, session, self.settings, self.progress if is_alone else iter)
            try:
                write(exporter)
                self.written.append(session)
            except NothingToExport as error:
                if is_alone:
                    raise
                self._left_out.append(str(error))
            self._left_out += exporter.left_out
        if not self.written:
            raise NothingToExport("none of these sessions has an answered turn, so nothing was exported")


def as_download(archive: Archive, session: Session, form_name: str, settings: Settings) -> tuple[str, bytes]:
    """A file's name and its bytes, masked."""
    form, draft = format_named(form_name), io.BytesIO()
    Batch(archive, [session], form, settings, masks=True).to_file(draft)
    return _file_stem(session) + form.suffix, draft.getvalue()


def _file_stem(session: Session) -> str:
    """A name that had to be changed gains the end of the id. So does one with capitals, which some disks ignore."""
    stem = re.sub(r"[^A-Za-z0-9_.-]+", "-", mask_text(session.name)).strip(".-")[:120]
    is_unique = stem == session.name and stem == stem.lower()
    return stem if is_unique else f"{stem or 'session'}-{session.id[-8:]}"
