"""Write one session to a draft, masked and then searched again, so that nothing leaves before all is checked."""

from collections.abc import Iterator
from typing import IO

from proxy.base.errors import ShimtapError
from proxy.base.records import DAMAGED, Session
from proxy.base.settings import Settings
from proxy.base.wording import counted
from proxy.export.formats import ExportFormat
from proxy.store.archive import Archive, Progress
from proxy.store.recording.masking import Masking
from proxy.store.rope import RopeRecord


class Exporter:
    def __init__(self, archive: Archive, session: Session, settings: Settings, progress: Progress = iter) -> None:
        self.session = session
        self.left_out: list[str] = []
        self._archive = archive
        self._settings = settings
        self._progress = progress
        self._calls = archive.calls(session)

    def write(self, form: ExportFormat, draft: IO[bytes], masking: Masking | None) -> None:
        if masking is None:
            draft.writelines(form.pieces(self.session, self._records(form), self._settings))
        else:
            draft.writelines(self._masked_pieces(form, masking))

    def _masked_pieces(self, form: ExportFormat, masking: Masking) -> Iterator[bytes]:
        session, records = masking.session(self.session), map(masking.record, self._records(form))
        for number, piece in enumerate(form.pieces(session, records, self._settings), 1):
            if not form.has_checksums:
                yield masking.data(piece)
            elif left := masking.left_in(piece):
                raise ShimtapError(
                    f"nothing was exported: line {number} would hold a secret ({left}) that could not be "
                    "masked. Another --format can mask it, and --no-mask leaves all secrets in"
                )
            else:
                yield piece

    def _records(self, form: ExportFormat) -> Iterator[RopeRecord]:
        """A call that is still running has no result yet, and whoever read the file would take it for a failure."""
        calls = [call for call in self._calls if form.shows_running or call.outcome != "pending"]
        self.left_out = []
        if running := len(self._calls) - len(calls):
            self.left_out.append(f"{counted(running, 'call')} of session '{self.session.name}', still running")
        for _, record in zip(self._progress(calls), self._archive.records(calls), strict=True):
            self.left_out += [warning.text for warning in record.detail.warnings if warning.kind == DAMAGED]
            yield record
