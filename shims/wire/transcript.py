"""Reading a client's history, as a fold over its items."""

from abc import ABC, abstractmethod
from copy import copy
from typing import Self

from msgspec.structs import replace

from shims.model import Json, Request, with_own_last
from shims.notes import Notes


class Transcript(ABC):
    """Adds the items of one dialect's history to a request."""

    def __init__(self, request: Request, notes: Notes) -> None:
        self.request = request
        self.notes = notes

    def add(self, items: list[Json]) -> None:
        for item in items:
            self._add_item(item)

    @abstractmethod
    def _add_item(self, item: Json) -> None: ...

    def copy(self) -> Self:
        request = self.request
        twin = copy(self)
        twin.notes = self.notes.copy()
        twin.request = replace(
            request,
            system=list(request.system),
            messages=with_own_last(request.messages),
            tools=list(request.tools),
            hosted_tools=list(request.hosted_tools),
        )
        return twin
