"""Write a request's JSON, of which only the end of the history is new."""

from shims.jsonio import dumps
from shims.model import Json
from shims.request.resume.checkpoints import OPEN_ITEMS, Checkpoints


class _Items:
    """The items of a list as JSON, in a few pieces."""

    def __init__(self) -> None:
        self.pieces: list[bytes] = []

    def add(self, items: list[Json]) -> None:
        if items:
            self.pieces.append(dumps(items)[1:-1])

    def copy(self) -> "_Items":
        twin = _Items()
        twin.pieces = list(self.pieces)
        return twin


def serialized(doc: Json, history_field: str, checkpoints: Checkpoints) -> bytes:
    """Give the result of `dumps`, reusing the bytes of the history that an earlier request had."""
    history = doc.get(history_field)
    if not isinstance(history, list) or len(history) <= OPEN_ITEMS:
        return dumps(doc)
    items = checkpoints.fold("serialize", history, _Items)
    pieces = []
    for name, value in doc.items():
        pieces += [b",", dumps(name), b":"]
        if name == history_field:
            pieces += [b"[", b",".join(items.pieces), b"]"]
        else:
            pieces.append(dumps(value))
    return b"".join([b"{", *pieces[1:], b"}"])
