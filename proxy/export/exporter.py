"""Write a stored session to a draft, masked and then searched again, so that nothing leaves before all is checked."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import IO

from proxy.base.errors import ShimtapError
from proxy.base.records import DAMAGED, Call, Session
from proxy.base.settings import Settings
from proxy.export.formats import ExportFormat
from proxy.store.archive import Archive
from proxy.store.recording.masking import Masking
from proxy.store.rope import RopeRecord

Progress = Callable[[Sequence[Call]], Iterable[Call]]  # gives the calls back, and sees how far the export has come


@dataclass(frozen=True, slots=True)
class Exported:
    masked: int | None  # distinct secrets; None if masking was off
    damage: list[str]  # what was left out


class Exporter:
    def __init__(self, archive: Archive, session: Session, settings: Settings, progress: Progress = iter) -> None:
        self._archive = archive
        self._session = session
        self._settings = settings
        self._progress = progress
        self._calls = archive.calls(session)
        self._damage: list[str] = []

    def exact(self, form: ExportFormat, draft: IO[bytes]) -> Exported:
        draft.writelines(form.pieces(self._session, self._records(), self._settings))
        return Exported(None, self._damage)

    def masked(self, form: ExportFormat, draft: IO[bytes]) -> Exported:
        masking = Masking()
        draft.writelines(self._masked_pieces(form, masking))
        if masking.shapeless:  # such a secret may also stand without its context, even in an earlier call
            masking = Masking(also=masking.shapeless)
            draft.seek(0)
            draft.truncate()
            draft.writelines(self._masked_pieces(form, masking))
        return Exported(masking.count, self._damage)

    def _masked_pieces(self, form: ExportFormat, masking: Masking) -> Iterator[bytes]:
        session, records = masking.session(self._session), map(masking.record, self._records())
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

    def _records(self) -> Iterator[RopeRecord]:
        self._damage = []
        for _, record in zip(self._progress(self._calls), self._archive.records(self._calls), strict=True):
            self._damage += [warning.text for warning in record.detail.warnings if warning.kind == DAMAGED]
            yield record
