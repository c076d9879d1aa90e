"""Change the texts in a client's own JSON, and leave all else as it is. Parsed JSON is shared, so this copies.

Every dialect holds text as a string, or as a list of blocks of which some have a `text`. A text that is changed to
nothing is taken out, since providers refuse an empty one, and its cache mark goes to the block before it.
"""

from collections.abc import Callable
from typing import Literal

from shims import fields
from shims.model import Json

# `prompt` is system text from before the model's first turn, and `system` is any that comes later.
TextKind = Literal["prompt", "system", "user", "result"]
# From the texts of one message or result to their new forms, in the same order. Any further ones are added.
TextChange = Callable[[TextKind, list[str]], list[str]]
ItemKind = Literal["system", "user", "assistant", "result", "other"]

_MARK = "cache_control"


def with_texts(holder: Json, key: str, kind: TextKind, change: TextChange) -> Json:
    content = holder.get(key)
    if isinstance(content, str):
        return {**holder, key: "\n\n".join(filter(None, change(kind, [content])))}
    blocks = fields.objects(holder, key)
    old = [block["text"] for block in blocks if _is_text(block)]
    if not old or (new := change(kind, old)) == old:
        return holder
    texts = iter(new)
    changed = [{**block, "text": next(texts)} if _is_text(block) else block for block in blocks]
    like = fields.present(type=next(block.get("type") for block in blocks if _is_text(block)))
    changed += [{**like, "text": text} for text in texts]
    return {**holder, key: without(changed, lambda block: block.get("text") == "" and block not in blocks)}


def history_with_texts(
    items: list[Json], place: Callable[[Json], tuple[ItemKind, str]], change: TextChange, *, is_opening: bool = True
) -> list[Json]:
    """`place` tells an item's kind, and the key of its content."""
    history: list[Json] = []
    for item in items:
        kind, key = place(item)
        is_opening = is_opening and kind != "assistant"
        if kind == "assistant" or kind == "other":
            history.append(item)
            continue
        changed = with_texts(item, key, "prompt" if kind == "system" and is_opening else kind, change)
        append_changed(history, item, changed, key)
    return history


def append_changed(history: list[Json], item: Json, changed: Json, key: str) -> None:
    """A message that has lost all its content is left out, unless it also holds a setting."""
    if changed.get(key) or not item.get(key):
        history.append(changed)
        return
    marks = [block[_MARK] for block in fields.blocks(item, key) if _MARK in block]
    if marks and history and (before := fields.blocks(history[-1], key)):
        history[-1] = {**history[-1], key: [*before[:-1], {**before[-1], _MARK: marks[-1]}]}
    if "output_config" in item:
        history.append({**changed, key: []})


def without(blocks: list[Json], is_gone: Callable[[Json], bool]) -> list[Json]:
    """Drop content blocks or tools. A dropped cache mark moves back, so the rest of the prefix stays cached."""
    kept: list[Json] = []
    for block in blocks:
        if not is_gone(block):
            kept.append(block)
        elif _MARK in block and (takers := [n for n, each in enumerate(kept) if not each.get("defer_loading")]):
            kept[takers[-1]] = {**kept[takers[-1]], _MARK: block[_MARK]}
    return kept


def set_list(doc: Json, key: str, items: list[Json], *dependent: str) -> None:
    """Providers refuse an empty list of tools, and settings about tools without one."""
    if items:
        doc[key] = items
    elif doc.get(key):
        for name in (key, *dependent):
            doc.pop(name, None)


def _is_text(block: Json) -> bool:
    return isinstance(block.get("text"), str) and not block.get("thought")
