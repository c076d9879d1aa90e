import sys
from collections.abc import Iterable
from typing import TypeVar

T = TypeVar("T")


def with_progress(label: str, items: Iterable[T], total: int | None = None) -> Iterable[T]:
    """The items, with a bar on standard error while they last, if that is a terminal."""
    if not sys.stderr.isatty():
        return items
    from rich.console import Console
    from rich.progress import track

    return track(items, label, total, console=Console(stderr=True), transient=True)
