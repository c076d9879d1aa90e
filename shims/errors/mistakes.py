"""Tell an error that is really the model's broken tool call.

Ollama and llama.cpp parse calls themselves, and answer a broken one as if the server had failed. With forced decoding
the same request fails in the same way for ever, so the model has to be told, as of any unrepairable call.

    before any output   status 500, with the parser's own words
    in mid-stream       llama.cpp sends those words as an error event. Ollama loses them, and just ends the stream
"""

import re

from shims.jsonio import parse_object
from shims.model import Failure, Mistake, Request

# The codes of a stream that its server ended, with no last event, while the connection was sound.
UNFINISHED = "stream_unfinished"
HIDDEN_ERROR = "stream_hid_an_error"  # and it showed that it had an error to tell

# Our own, and those of Groq, Gemini and Bedrock.
_CODES = ("malformed_tool_call", "tool_use_failed", "malformed_function_call", "malformed_tool_use")
_WITH_THE_TEXT = (
    re.compile(r"error parsing tool call: raw='(?P<written>.*?)(?:', err=(?P<cause>[^\n]*))?\Z", re.DOTALL),  # Ollama
    re.compile(r"Failed to parse input at pos \d+(?:: (?P<written>.*))?", re.DOTALL),  # llama.cpp
)
_FROM_A_PARSER = re.compile(
    r"(error parsing|failed to parse|incomplete|invalid|malformed)( \w+){0,2} (tool|function) call"
    # llama.cpp
    r"|model produced output that does not match|Invalid diff: (now finding less tool calls|tool call mismatch)",
    re.IGNORECASE,
)
# Ollama's parsers of Qwen, GLM and Mistral pass on the bare errors of their JSON and XML readers. So may a gateway.
_FROM_OLLAMAS_PARSER = re.compile(
    r"^failed to parse (JSON|XML): |^XML syntax error|^empty function name|^mismatched arg_key|^tool '\S+' not found"
    r"|^invalid character '.{1,6}' (after|in) |^expected element type <|^(EOF|unexpected end of JSON input)\Z",
    re.IGNORECASE,
)
_ALSO_OF_THE_HISTORY = "Failed to parse tool call arguments"  # llama.cpp says this of earlier calls too
_OPENING = 300  # characters: a gateway puts its own words first, and what comes later may be quoted
_MAX_CAUSE = 200


def mistake_in(failure: Failure, request: Request, *, bare_errors: bool = False) -> Mistake | None:
    """None for any other failure, such as an outage or a connection that broke."""
    mistake = mistake_told_by(failure) if request.tools else None
    if request.tools and bare_errors and failure.status >= 500 and _FROM_OLLAMAS_PARSER.search(failure.message):
        mistake = _unparsed(failure.message)
    if mistake and _ALSO_OF_THE_HISTORY in failure.message and _has_a_broken_call(request):
        return None  # the model cannot put that right
    return mistake


def mistake_told_by(failure: Failure) -> Mistake | None:
    """The model's mistake, as far as the failure alone shows it. Use this when the request is not at hand."""
    if failure.code == HIDDEN_ERROR:
        return _unparsed("")
    for pattern in _WITH_THE_TEXT:  # that text may hold any words at all, so the failure's kind and status say nothing
        if (match := pattern.search(failure.message)) and match.start() < _OPENING:
            return _unparsed(match.groupdict().get("cause") or "", match["written"] or "")
    is_from_a_parser = failure.status >= 500 and _FROM_A_PARSER.search(failure.message[:_OPENING])
    return _unparsed(failure.message) if is_from_a_parser or failure.code.lower() in _CODES else None


def _unparsed(cause: str, written: str = "") -> Mistake:
    why = "the server could not parse it"
    if cause := " ".join(cause.split())[:_MAX_CAUSE]:
        why += f" ({cause})"
    return Mistake(why, written)


def _has_a_broken_call(request: Request) -> bool:
    calls = (call for message in request.messages for call in message.calls)
    return any(call.arguments and parse_object(call.arguments) is None for call in calls)
