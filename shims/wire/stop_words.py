"""What a stop reason that no dialect lists is likely to mean."""

import re

from shims.model import Stop

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_FOR_AN_END = frozenset(
    {"end", "ended", "stop", "stopped", "eos", "eot", "eom", "eog", "done", "complete", "completed", "finish"}
    | {"finished", "normal", "natural", "success", "ok", "none", "null", "call", "calls", "use", "endoftext"}
)
_FOR_A_LIMIT = frozenset({"length", "max", "limit", "truncated"})
_FILLERS = frozenset(
    {"of", "by", "im", "id", "turn", "text", "message", "sequence", "string", "word", "token", "tokens", "reached"}
    | {"found", "matched", "tool", "tools", "function", "generation", "reason", "output", "new", "model", "context"}
)


def likely_meaning(reason: str) -> Stop:
    """A single word that is not known to be harmless makes it an error: it may stand for a filter."""
    words = {word.lower() for word in _WORD.findall(reason)} - _FILLERS
    if not words or not words <= _FOR_AN_END | _FOR_A_LIMIT:
        return "error"
    return "length" if words & _FOR_A_LIMIT else "end"
