"""What to change, and how to tell from a call's notes which changes were made."""

from collections.abc import Iterable, Sequence

from msgspec import Struct

from shims.notes import Note


class Replacement(Struct, frozen=True):
    old: str
    new: str


class Edits(Struct, frozen=True, omit_defaults=True):
    drop_tools: tuple[str, ...] = ()  # shell-style patterns
    system_prompt: str | None = None
    append_system: str = ""
    replace: tuple[Replacement, ...] = ()
    max_result_tokens: int | None = None

    @property
    def labels(self) -> list[str]:
        """A label for each edit. An edit that is made leaves an `edited` note that starts with `LABEL: `."""
        labels = [drop_label(pattern) for pattern in self.drop_tools]
        if self.system_prompt is not None:
            labels.append("system_prompt")
        if self.append_system:
            labels.append("append_system")
        labels += [replace_label(position) for position in range(len(self.replace))]
        if self.max_result_tokens:
            labels.append("max_result_tokens")
        return labels


def drop_label(pattern: str) -> str:
    return f"drop_tools '{pattern}'"


def replace_label(position: int) -> str:
    return f"replace {position + 1}"


def edits_in(notes: Iterable[Note]) -> set[str]:
    """What these notes say of the edits that were made."""
    return {note.text for note in notes if note.kind == "edited"}


def matched(labels: Sequence[str], notes: Iterable[Note]) -> list[str]:
    """The labels of the edits that were made, according to these notes."""
    texts = edits_in(notes)
    return [label for label in labels if any(text.startswith(f"{label}: ") for text in texts)]
