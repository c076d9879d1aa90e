"""Tell the user of a proxy that keeps running which edits of its variant have matched nothing."""

import logging

from proxy.agents.editing import EDITED_PURPOSES
from proxy.base.records import Record, Session
from proxy.base.variant import Variant
from shims.request.edits.edits import matched

log = logging.getLogger("shimtap")


class UnmatchedEdits:
    """An observer of calls. It warns after the first turn, when a misspelling shows, and when asked at the end."""

    def __init__(self, variant: Variant) -> None:
        self._name = variant.name
        self._unmatched = variant.edits.labels
        self._has_seen_a_turn = False

    def observe(self, record: Record, session: Session) -> None:
        is_withheld = any(caution.kind == "not_edited" for caution in record.detail.warnings)
        if record.call.purpose not in EDITED_PURPOSES or is_withheld:
            return
        made = matched(self._unmatched, record.detail.notes)
        self._unmatched = [label for label in self._unmatched if label not in made]
        if not self._has_seen_a_turn:
            self._has_seen_a_turn = True
            self._warn([label for label in self._unmatched if label != "max_result_tokens"], "in the first turn")

    def close(self) -> None:
        if self._has_seen_a_turn:
            self._warn(self._unmatched, "in any turn")

    def _warn(self, labels: list[str], when: str) -> None:
        if labels:
            log.warning("variant %s: %s matched nothing %s", self._name, ", ".join(labels), when)
