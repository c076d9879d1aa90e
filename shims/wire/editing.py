"""Changes to a client's own JSON that leave the rest of it as it is. Parsed JSON is shared, so all of them copy."""

from collections.abc import Callable, Mapping
from itertools import count

from shims.model import Json


class ResultEditor:
    """Walks a history in order, and gives new text to the tool results that have these numbers."""

    def __init__(
        self, texts: Mapping[int, str], is_result: Callable[[Json], bool], with_text: Callable[[Json, str], Json]
    ) -> None:
        self._texts = map(texts.get, count())
        self._is_result = is_result
        self._with_text = with_text

    def among(self, items: list[Json]) -> list[Json]:
        edited = []
        for item in items:
            text = next(self._texts) if self._is_result(item) else None
            edited.append(item if text is None else self._with_text(item, text))
        return edited

    def within(self, turn: Json, key: str) -> Json:
        """Edit the results in one turn, for a dialect whose results are parts of a turn."""
        parts = turn.get(key)
        if isinstance(parts, dict):
            parts = [parts]
        return {**turn, key: self.among(parts)} if isinstance(parts, list) else turn


def marked_like(blocks: list[Json], text: str) -> str | list[Json]:
    """Text to stand in for these content blocks, with their cache mark if they have one."""
    marks = [block["cache_control"] for block in blocks if "cache_control" in block]
    return [{"type": "text", "text": text, "cache_control": marks[-1]}] if marks else text


def replace_fields(doc: Json, other: Json, *names: str) -> None:
    """Make these fields what they are in `other`, which may mean removing them."""
    for name in names:
        if name in other:
            doc[name] = other[name]
        else:
            doc.pop(name, None)
