"""Where a JSON object or list ends, found without parsing it."""

import re

_STRUCTURE = re.compile(r'\\.?|["{}\[\]]', re.DOTALL)


class JsonExtent:
    """Follows the brackets of a value that arrives in pieces, looking at each piece once."""

    def __init__(self) -> None:
        self._depth = 0
        self._in_string = False
        self._escaped = False  # the last piece ended in a backslash

    def end_in(self, piece: str, start: int = 0) -> int | None:
        """The position just after the value's last bracket, if that is in this piece."""
        if self._escaped and start < len(piece):
            self._escaped = False
            start += 1
        for match in _STRUCTURE.finditer(piece, start):
            token = match[0]
            if token == "\\":
                self._escaped = True
            elif token == '"':
                self._in_string = not self._in_string
            elif self._in_string:
                continue
            elif token in ("{", "["):
                self._depth += 1
            elif token in ("}", "]"):
                self._depth -= 1
                if self._depth <= 0:
                    return match.end()
        return None
