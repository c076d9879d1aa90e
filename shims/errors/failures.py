"""Read a provider's error, in whatever shape it comes.

One reader serves all dialects, because gateways wrap each other's errors and compatible servers invent their own.
"""

import re
from typing import Any

from shims.errors.overflow import says_cache_is_full, says_overflow, says_overflow_plainly
from shims.jsonio import Malformed, dumps_text, loads_bounded
from shims.model import Failure, Json

MODEL_NOT_FOUND = "model_not_found"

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
    "unsupported": 400,
    "bad_request": 400,
    "badrequest": 400,
    "validation": 400,
}
_BLAMES_REQUEST = re.compile(r"unsupported|not supported|does not support|not allowed|not permitted", re.IGNORECASE)
_TAKES_NO_TOOLS = re.compile(
    r"(not|n't) support (tools|tool.(use|call)|function.call)|enable-auto-tool-choice|tools param requires"
    r"|no endpoints found that support tool use"
    r"|(?<!with )(?<!forced )(?<!parallel )(?<!strict )\b(tools|tool.(use|calling|calls)|function.calling)"
    r"\W+(is |are )?(not |un)(supported|enabled)",
    re.IGNORECASE,
)
_NO_SUCH_MODEL = re.compile(
    r"model.not.(found|exist)|(invalid|unknown|not a valid|no such) model(?! (param|input|option|arg|config|setting))"
    r"|model( \S+)? (was |is )?(not found|does not exist)|no models loaded",
    re.IGNORECASE,
)
_SHARED_CACHE_ADVICE = (
    " [shimtap: the calls that this server runs together share one cache, and it has filled. "
    "With llama-server --parallel 1 they would wait their turn]"
)
_NEVER_OVERFLOW = (401, 402, 403, 429)
_MAX_MESSAGE = 4000


def from_response(status: int, body: bytes) -> Failure:
    try:
        return from_doc(loads_bounded(body), status)
    except Malformed:
        text = " ".join(re.sub(r"<[^<>]*>", " ", body[:20_000].decode(errors="replace")).split())
        return from_doc(f"the upstream answered {status}: {text[:500] or 'no body'}", status)


def from_doc(doc: Any, status: int | None = None) -> Failure:
    """`status` is None for an error inside a 200, where only the body can tell what kind it is."""
    error = _error_in(doc)
    labels = [error.get(key) for key in ("code", "status_code", "status", "type")]
    names = [label for label in labels if isinstance(label, str) and label and not label.isdigit()]
    message = _message_of(error)[:_MAX_MESSAGE]
    failure = Failure(status or _implied_status(labels, names, message), message, code=next(iter(names), ""))
    if says_cache_is_full(message):  # only the size of the request can show that it is to blame
        return Failure(max(failure.status, 500), message + _SHARED_CACHE_ADVICE, code=failure.code)
    overflows = [words for words in (*names, message) if says_overflow(words)]
    if (status or 0) >= 500:  # it may well be an outage
        overflows = list(filter(says_overflow_plainly, overflows))
    if overflows and failure.status not in _NEVER_OVERFLOW:
        return as_overflow(failure)
    if hint := _RETRY_HINT.search(dumps_text(error)):
        failure.retry_after = float(hint[1]) / (1000 if hint[2] == "ms" else 1)
    return failure


def as_overflow(failure: Failure) -> Failure:
    return Failure(400, failure.message, "overflow", failure.code)


def refuses_tools(failure: Failure) -> bool:
    """Whether the upstream says that this model takes no tools at all."""
    return _TAKES_NO_TOOLS.search(failure.message) is not None


def says_model_is_missing(failure: Failure, model: str = "") -> bool:
    """Whether the upstream says that it has no model of this name."""
    if failure.kind != "error" or failure.status not in (400, 404, 422):
        return False
    names_it = failure.status == 404 and bool(model) and model in failure.message
    return names_it or _NO_SUCH_MODEL.search(f"{failure.code} {failure.message}") is not None


def _error_in(doc: Any) -> Json:
    if isinstance(doc, list) and doc:
        doc = doc[0]
    if isinstance(doc, dict):
        doc = doc.get("error") or doc
    return doc if isinstance(doc, dict) else {"message": doc}


def _message_of(error: Json) -> str:
    message = error.get("message") or error.get("detail") or error
    if not isinstance(message, str):
        message = dumps_text(message)
    metadata = error.get("metadata")
    if isinstance(metadata, dict) and isinstance(metadata.get("raw"), str):
        message += f": {metadata['raw']}"  # OpenRouter keeps the provider's own words here
    return message


def _implied_status(labels: list[Any], names: list[str], message: str) -> int:
    for label in labels:
        if re.fullmatch(r"[45][0-9][0-9]", str(label)):
            return int(label)
    words = " ".join(names).lower()
    for word, status in _STATUS_BY_WORD.items():
        if word in words:
            return status
    return 400 if _BLAMES_REQUEST.search(message) else 502


def standard_status(failure: Failure) -> int:
    """The status with 503 in place of 529, which only Anthropic's clients know."""
    return 503 if failure.status == 529 else failure.status
