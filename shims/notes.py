"""The account of what was changed on a call's way through."""

from collections.abc import Container, Iterator
from typing import Literal

from msgspec import Struct

from shims.model import Json

NoteKind = Literal[
    "added",
    "clamped",
    "dropped",
    "edited",  # by a variant; see `Edits.labels`
    "estimated",
    "forced",
    "injected",
    "renamed",
    "repaired",
    "replayed",
    "trimmed",
    "unread",
]
CautionKind = Literal[
    "input_lost", "tools_dropped", "call_as_text", "workaround", "tool_kept", "not_edited", "other_folder"
]


class Note(Struct, frozen=True):
    kind: NoteKind
    text: str

    def __str__(self) -> str:
        return f"{self.kind}: {self.text}"


class Notes:
    """Notes in order, each once: a long history would otherwise repeat one for every turn."""

    def __init__(self) -> None:
        self.repairs = 0
        self.cautions: dict[CautionKind, str] = {}
        self._notes: dict[tuple[NoteKind, str], None] = {}

    def add(self, kind: NoteKind, text: str) -> None:
        self._notes[kind, text] = None

    def repair(self, text: str) -> None:
        """A mistake of the model's was repaired. Unlike a change that a dialect demands, this is counted."""
        self.add("repaired", text)
        self.repairs += 1

    def caution(self, kind: CautionKind, text: str) -> None:
        """Something went wrong that we did not change, and the text names the cure."""
        self.cautions[kind] = text

    def extend(self, other: "Notes") -> None:
        self._notes.update(other._notes)

    def absorb(self, other: "Notes") -> None:
        """Take its count of repairs and its cautions too."""
        self.extend(other)
        self.repairs += other.repairs
        self.cautions |= other.cautions

    def copy(self) -> "Notes":
        twin = Notes()
        twin.extend(self)
        return twin

    def drop_unknown(self, doc: Json, known: Container[str], prefix: str = "") -> None:
        for key, value in doc.items():
            if key not in known and value is not None:
                self.add("dropped", f"field {prefix}{key}")

    def __iter__(self) -> Iterator[Note]:
        return (Note(kind, text) for kind, text in self._notes)
