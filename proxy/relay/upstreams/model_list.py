"""An upstream's list of models. One reader serves all dialects, because gateways mix their shapes."""

import re
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from difflib import get_close_matches
from typing import Any

from shims.jsonio import Malformed, loads_bounded
from shims.model import Json

Query = list[tuple[str, str]]

_MAX_PAGES = 50
_MOST_NAMED = 12
_NAME_FIELDS = ("id", "name", "model", "key")
_DATE = re.compile(r"-20[0-9]{6}$")


class ModelList:
    """Entries by their names, in the upstream's order."""

    def __init__(self, entries: Iterable[Json] = ()) -> None:
        self.entries = {names[0]: entry for entry in entries if (names := _names_of(entry))}

    @classmethod
    def on(cls, page: Json) -> "ModelList":
        return cls(objects_in(page, "data") or objects_in(page, "models"))

    def find(self, model: str) -> Json | None:
        """A model's entry, by its name or else by another that servers take for it."""
        if model in self.entries:
            return self.entries[model]
        wanted = model.removeprefix("models/").casefold()
        return next((entry for entry in self.entries.values() if wanted in _aliases_of(entry)), None)

    def in_words(self, like: str = "") -> str:
        """All the names; or of a long list, those that are most like this one."""
        names = list(self.entries)
        if len(names) <= _MOST_NAMED:
            return ", ".join(names)
        named = get_close_matches(like, names, _MOST_NAMED, cutoff=0) if like else names[:_MOST_NAMED]
        return f"{', '.join(named)} and {len(names) - _MOST_NAMED} more"


async def read_pages(get: Callable[[Query], Awaitable[Json]]) -> ModelList:
    """The whole list. `get` asks for one page."""
    models = ModelList()
    query: Query | None = []
    for _ in range(_MAX_PAGES):
        if query is None:
            break
        page = await get(query)
        listed = ModelList.on(page).entries
        if listed.keys() <= models.entries.keys():  # a server that ignores the query gives its first page again
            break
        models.entries |= listed
        query = _next_page(page, last=list(listed)[-1])
    return models


def as_page(body: bytes) -> Json:
    """Empty if it cannot be read. Together's list is a bare array."""
    with suppress(Malformed):
        doc = loads_bounded(body)
        return doc if isinstance(doc, dict) else {"data": doc}
    return {}


def objects_in(holder: Json, key: str) -> list[Json]:
    value = holder.get(key)
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def _next_page(page: Json, last: str) -> Query | None:
    if token := _text(page.get("nextPageToken")):
        return [("pageToken", token)]  # Google
    if page.get("has_more") is not True:
        return None
    is_openais_shape = page.get("object") == "list"
    return [("after" if is_openais_shape else "after_id", _text(page.get("last_id")) or last)]


def _names_of(entry: Json) -> list[str]:
    return [name.removeprefix("models/") for field in _NAME_FIELDS if (name := _text(entry.get(field)))]


def _aliases_of(entry: Json) -> set[str]:
    """Ollama takes a name without its usual tag, and Anthropic one without its date."""
    names = _names_of(entry)
    if isinstance(entry.get("aliases"), list):
        names += map(_text, entry["aliases"])
    names += [names[0].removesuffix(":latest"), _DATE.sub("", names[0])]
    return {name.casefold() for name in names if name}


def _text(value: Any) -> str:
    return value if isinstance(value, str) else ""
