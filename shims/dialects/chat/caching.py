"""Cache marks in a chat request, for gateways whose models cache a prompt only where it is marked."""

import re

from shims import fields
from shims.model import Json
from shims.notes import Notes
from shims.profile import Feature, Profile

_MARK = {"cache_control": {"type": "ephemeral"}}


def with_cache_marks(messages: list[Json], model: str, profile: Profile, notes: Notes) -> list[Json]:
    """One mark after the system prompt, which covers the tools too, and one at the end of the conversation."""
    needs_marks = profile.cached_models and re.search(profile.cached_models, model)
    if not needs_marks or profile.refuses(Feature.CACHE_MARKS) or any(map(_is_marked, messages)):
        return messages
    markable = [position for position, message in enumerate(messages) if _ends_in_text(message)]
    system = [position for position in markable if messages[position].get("role") in ("system", "developer")]
    marked = list(messages)
    for position in {*system[:1], *markable[-1:]}:
        *before, last = fields.blocks(messages[position], "content")
        marked[position] = {**messages[position], "content": [*before, {**last, **_MARK}]}
        notes.add("added", "cache breakpoints, without which this model caches nothing")
    return marked


def _is_marked(message: Json) -> bool:
    return any("cache_control" in holder for holder in (message, *fields.blocks(message, "content")))


def _ends_in_text(message: Json) -> bool:
    blocks = fields.blocks(message, "content")
    return bool(blocks and blocks[-1].get("text"))
