"""JSON as folded HTML, so that two requests can be read side by side one field at a time."""

from typing import Any

from markupsafe import Markup, escape

from shims.jsonio import dumps_text

_FIRST, _LAST = 10, 40  # of a long list; in a conversation the end matters most
_SHORT, _LONGEST = 90, 40_000
_FLAT_BELOW = 7


def json_tree(doc: Any) -> Markup:
    return Markup(_children(doc, 0) if isinstance(doc, dict | list) else _node("", doc, 0))


def _children(node: dict[str, Any] | list[Any], depth: int) -> str:
    items = [*node.items()] if isinstance(node, dict) else [(str(at), child) for at, child in enumerate(node)]
    if (omitted := len(items) - _FIRST - _LAST) <= 0:
        return "".join(_node(name, child, depth) for name, child in items)
    head, tail = ("".join(_node(*item, depth) for item in part) for part in (items[:_FIRST], items[-_LAST:]))
    return f'{head}<div class="muted">… {omitted:,} more in the raw bytes</div>{tail}'


def _node(name: str, value: Any, depth: int) -> str:
    label = f"<b>{escape(name)}</b> "
    text = value if isinstance(value, str) else dumps_text(value)
    if len(text) <= _SHORT and not (isinstance(value, str) and "\n" in value):
        return f"<div>{label}{escape(dumps_text(value))}</div>"
    if isinstance(value, dict | list) and depth < _FLAT_BELOW:
        body = _children(value, depth + 1)
    else:
        rest = f"… {len(text) - _LONGEST:,} more characters in the raw bytes" if len(text) > _LONGEST else ""
        body = f"<pre>{escape(text[:_LONGEST])}{rest}</pre>"
    count = f"[{len(value)}] " if isinstance(value, list) else ""
    return f"<details><summary>{label}{count}<i>{escape(text[:_SHORT])}</i></summary><div>{body}</div></details>"
