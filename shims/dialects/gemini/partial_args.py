"""Vertex can stream a call's arguments as values at JSON paths. This puts them together."""

import re
from typing import Any

from shims import fields
from shims.jsonio import MAX_DEPTH, Malformed
from shims.model import Json

_STEP = re.compile(r"""\.([^.\[]+)|\[([0-9]{1,9})\]|\['([^']*)'\]|\["([^"]*)"\]""")


class PartialArgs:
    def __init__(self) -> None:
        self.value: Json = {}
        self.open_path = ""  # a string here is to be continued

    def add(self, piece: Json) -> None:
        path = fields.string(piece, "jsonPath")
        steps = [int(index) if index else name or a or b for name, index, a, b in _STEP.findall(path)]
        if not 0 < len(steps) <= MAX_DEPTH:
            raise Malformed(f"cannot follow the argument path '{path[:80]}'")
        holder: Any = self.value
        for step, following in zip(steps, [*steps[1:], None], strict=True):
            _make_room(holder, step, path)
            if following is None:
                holder[step] = self._value(piece, holder[step] if path == self.open_path else "")
            elif holder[step] is None:
                holder[step] = [] if isinstance(following, int) else {}
            holder = holder[step]
        self.open_path = path if piece.get("willContinue") else ""

    @staticmethod
    def _value(piece: Json, so_far: Any) -> Any:
        if "stringValue" in piece:
            return (so_far if isinstance(so_far, str) else "") + fields.string(piece, "stringValue")
        return piece.get("numberValue", piece.get("boolValue"))


def _make_room(holder: Any, step: int | str, path: str) -> None:
    if isinstance(holder, dict) and isinstance(step, str):
        holder.setdefault(step, None)
    elif isinstance(holder, list) and isinstance(step, int) and step <= len(holder):
        holder += [None] * (step == len(holder))
    else:
        raise Malformed(f"the argument path '{path[:80]}' does not fit the arguments so far")
