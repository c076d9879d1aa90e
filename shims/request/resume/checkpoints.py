"""Folds over a conversation that resume. A result never depends on what was saved, only the time it takes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol, Self, TypeVar

OPEN_ITEMS = 4  # clients rewrite their last few messages, to move a cache mark or drop a reminder


class Fold(Protocol):
    """Adding items in several lots must come to the same as adding them at once."""

    def add(self, items: list[Any]) -> None: ...

    def copy(self) -> Self: ...


F = TypeVar("F", bound=Fold)


@dataclass(frozen=True, slots=True)
class _Checkpoint:
    terms: object
    items: list[Any]
    fold: Any


class Checkpoints:
    """How far each kind of fold has got in one conversation."""

    def __init__(self) -> None:
        self._saved: dict[str, _Checkpoint] = {}

    def fold(self, kind: str, items: list[Any], start: Callable[[], F], terms: object = None) -> F:
        """A fold of all the items, for the caller to keep. `terms` is whatever else the result depends on."""
        saved = self._saved.pop(kind, None)
        if not (saved and saved.terms == terms and saved.items == items[: len(saved.items)]):
            saved = _Checkpoint(terms, [], start())
        fold: F = saved.fold
        settled = max(len(items) - OPEN_ITEMS, len(saved.items))
        if settled:
            fold.add(items[len(saved.items) : settled])
            self._saved[kind] = _Checkpoint(terms, items[:settled], fold.copy())
        fold.add(items[settled:])
        return fold
