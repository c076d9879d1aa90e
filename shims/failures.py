"""Read a provider's error, in whatever shape it comes.

One reader serves all dialects, because gateways wrap each other's errors and compatible servers invent their own.
"""

import re
from typing import Any

from shims.jsonio import Malformed, dumps_text, loads_bounded
from shims.model import Failure

_OVERFLOW = re.compile(
    r"context_length_exceeded|exceed_context_size|model_context_window_exceeded|prompt is too long"
    r"|maximum (?:context|prompt) length|exceeds? (?:the )?(?:available |model's )?context (?:size|window|length|limit)"
    r"|input token count.{0,40}exceeds|reduce the length of the messages|too large for model with \d+ maximum"
    r"|input is too long|longer than the (?:maximum model|model's context) length",
    re.IGNORECASE,
)
_RETRY_HINT = re.compile(r'(?:"retryDelay":"|retry in |try again in )(\d{1,9}(?:\.\d+)?) ?(ms|s)', re.IGNORECASE)
_STATUS_BY_WORD = {
    "rate_limit": 429,
    "quota": 429,
    "resource_exhausted": 429,
    "overloaded": 529,
    "unavailable": 503,
    "authentication": 401,
    "permission": 403,
    "not_found": 404,
    "request_too_large": 413,
    "invalid": 400,
}
_MAX_MESSAGE = 4000


def from_response(status: int, body: bytes) -> Failure:
    try:
        return from_doc(loads_bounded(body), status)
    except Malformed:
        text = " ".join(re.sub(r"<[^<>]*>", " ", body[:20_000].decode(errors="replace")).split())
        return from_doc(f"the upstream answered {status}: {text[:500] or 'no body'}", status)


def from_doc(doc: Any, status: int | None = None) -> Failure:
    """`status` is None for an error inside a 200, where only the body can tell what kind it is."""
    if isinstance(doc, list) and doc:
        doc = doc[0]
    error = (doc.get("error") or doc) if isinstance(doc, dict) else doc
    if not isinstance(error, dict):
        error = {"message": error}
    labels = [error.get(key) for key in ("code", "status_code", "status", "type")]
    names = [label for label in labels if isinstance(label, str) and label and not label.isdigit()]
    message = error.get("message") or error.get("detail") or error
    message = message if isinstance(message, str) else dumps_text(message)
    if isinstance(metadata := error.get("metadata"), dict) and isinstance(metadata.get("raw"), str):
        message += f": {metadata['raw']}"  # OpenRouter keeps the provider's own words here

    failure = Failure(status or _implied_status(labels, names), message[:_MAX_MESSAGE], code=names[0] if names else "")
    if failure.status != 429 and _OVERFLOW.search(" ".join([*names, failure.message])):
        failure.kind, failure.status = "overflow", 400
    elif hint := _RETRY_HINT.search(dumps_text(error)):
        failure.retry_after = float(hint[1]) / (1000 if hint[2] == "ms" else 1)
    return failure


def _implied_status(labels: list[Any], names: list[str]) -> int:
    for label in labels:
        if re.fullmatch(r"[45][0-9][0-9]", str(label)):
            return int(label)
    words = " ".join(names).lower()
    return next((status for word, status in _STATUS_BY_WORD.items() if word in words), 502)


def standard_status(failure: Failure) -> int:
    """Only Anthropic's clients know 529 for an overloaded server."""
    return 503 if failure.status == 529 else failure.status
