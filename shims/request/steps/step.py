"""What every request step offers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from shims.dialect import Dialect
from shims.model import Json, Request
from shims.notes import Notes


@dataclass(frozen=True, slots=True)
class Tap:
    """A client's own JSON on its way upstream, for a step to change."""

    doc: Json  # a shallow copy: what lies below it is shared, and must be copied to be changed
    dialect: Dialect
    encode: Callable[[Request], Json]  # for this upstream


class RequestStep(Protocol):
    def __call__(self, request: Request, notes: Notes) -> Request: ...

    def edit(self, tap: Tap, before: Request, after: Request) -> None:
        """Make the same change in a tap. `after` is what the step made of `before`."""


def stepped(request: Request, steps: Sequence[RequestStep], notes: Notes, tap: Tap | None = None) -> Request:
    for step in steps:
        before, request = request, step(request, notes)
        if tap:
            step.edit(tap, before, request)
    return request
