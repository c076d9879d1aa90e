"""What a stop reason that no dialect lists is likely to mean. Providers make up their own."""

import re

from shims.model import Stop

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_FOR_A_FAILURE = frozenset(
    {"error", "fail", "failed", "failure", "abort", "aborted", "cancelled", "canceled", "timeout", "insufficient"}
    | {"malformed", "unexpected", "invalid", "missing", "rate", "overloaded", "unavailable"}
)
_FOR_A_FILTER = frozenset(
    {"filter", "filtered", "safety", "guardrail", "guardrails", "moderation", "policy", "blocked", "blocklist"}
    | {"prohibited", "sensitive", "recitation", "refusal"}
)
_FOR_AN_END = frozenset(
    {"end", "ended", "stop", "stopped", "eos", "eot", "eom", "eog", "done", "complete", "completed", "finish"}
    | {"finished", "normal", "natural", "success", "ok", "none", "null", "call", "calls", "use", "endoftext"}
)
_FOR_A_LIMIT = frozenset({"length", "max", "limit", "truncated"})
_FILLERS = frozenset(
    {"of", "by", "im", "id", "turn", "text", "message", "sequence", "string", "word", "token", "tokens", "reached"}
    | {"found", "matched", "tool", "tools", "function", "generation", "reason", "output", "new", "model", "context"}
)


def likely_meaning(reason: str) -> Stop | None:
    """None if its words do not tell. It is a normal end only if every one of them is known to be harmless."""
    words = {word.lower() for word in _WORD.findall(reason)} - _FILLERS
    if words & _FOR_A_FAILURE:
        return "error"
    if words & _FOR_A_FILTER:
        return "refusal"
    if not words or not words <= _FOR_AN_END | _FOR_A_LIMIT:
        return None
    return "length" if words & _FOR_A_LIMIT else "end"
