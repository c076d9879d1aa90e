"""Calls of a provider's built-in tools, such as a web search.

The normalized model has no place for them, since no other dialect could carry them. So reports read them from a reply's
own bytes. Their shapes are many and keep changing, so whatever a call holds is kept as text.
"""

import re
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass

from shims.jsonio import Malformed, dumps_text, loads_bounded
from shims.model import Json
from shims.wire.framing import Framer

_BOOKKEEPING = re.compile(r"type|id|index|status|encrypted_\w+|\w*_index")


@dataclass(slots=True)
class BuiltInCall:
    """A call, or only the result of one."""

    id: str
    name: str
    arguments: str = "{}"
    result: str | None = None
    is_error: bool = False
    run_by_client: bool = False  # as a local shell is, so that its result comes in a later request


@dataclass(frozen=True, slots=True)
class BuiltInTools:
    """How one dialect tells of them."""

    mark: re.Pattern[bytes]  # a reply without it is not worth parsing
    calls: Callable[[list[Json]], Iterable[BuiltInCall]]  # from a reply's events, or from its one document
    results: Callable[[Json], dict[str, str]] = lambda request: {}  # of those that the client ran, by id

    def calls_in(self, reply: bytes) -> list[BuiltInCall]:
        """The provider's own tool calls in a reply, as many as can be read. Pieces with one id are one call."""
        if not self.mark.search(reply):
            return []
        found: dict[str | int, BuiltInCall] = {}
        with suppress(Malformed):
            for position, piece in enumerate(self.calls(list(_documents(reply)))):
                call = found.setdefault(piece.id or position, piece)
                if piece.arguments != "{}":
                    call.arguments = piece.arguments
                if piece.result is not None:
                    call.result, call.is_error = piece.result, piece.is_error
        return list(found.values())


def _documents(reply: bytes) -> Iterator[Json]:
    framer = Framer()
    for _, payload in [*framer.feed(reply), *framer.close()]:
        with suppress(Malformed):
            if isinstance(doc := loads_bounded(payload), dict):
                yield doc


def arguments_in(doc: Json, others: Container[str] = ()) -> str:
    """The fields that say what a call asked for."""
    return dumps_text({name: value for name, value in _telling(doc) if name not in others})


def readable(value: object) -> str:
    """JSON as lines for a person."""
    if isinstance(value, str):
        return value
    if isinstance(value, list):
        return "\n".join(filter(None, map(readable, value)))
    if isinstance(value, dict):
        return "\n".join(_field(name, inner) for name, inner in _telling(value))
    return dumps_text(value)


def _field(name: str, value: object) -> str:
    return readable(value) if isinstance(value, dict | list) else f"{name}: {readable(value)}"


def _telling(doc: Json) -> Iterator[tuple[str, object]]:
    for name, value in doc.items():
        if value not in (None, "", [], {}) and not _BOOKKEEPING.fullmatch(name):
            yield name, value
