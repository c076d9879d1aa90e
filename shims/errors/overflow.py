"""Tell whether an error means that the conversation is too large for the model.

Every provider has its own words, so this reads what they say: that the input, and not something else, is too much.
Where the words say nothing, the size of the request decides.
"""

import re

from shims.model import Failure, Request
from shims.tokens import request_tokens

_INPUT = (
    r"context|prompt|\bmessages\b|conversation|\bhistory|transcript|dialog|sequence.len|\bwindow\b|n_ctx"
    r'|\binputs?\b(?!"| should| validation)'  # pydantic calls any value the input
    r"|tokens? (in|of) (the |your )?request|request\b.{0,40}\btokens?\b|(total|model).{0,12}token|token (count|limit)"
)
_EXCESS = (
    r"too.(long|lengthy|large|big|many|much)|oversize|exceed|overflow|(longer|larger|greater|bigger|more) than(?! one)"
    r"|(over|beyond|above|past) (the|this|its|what)"
    r"|(not|n't|cannot|no longer) (\w+ )?(fit|hold)|\bfull\b|out of (context|room|space)|shorte[nr]"
    r"|reduce the|length.{0,12} (is|of|should be|must be)\b|size is \d|limit.{0,12} reached|reached .{0,30}limit"
    r"|tokens\W+must be <"
)
_SAID_OUTRIGHT = re.compile(
    r"context.(length|size|window).exceeded|exceed.context.size|too many (input )?tokens"
    r"|maximum (context|prompt) length|(上下文|输入|提示词?).{0,12}(超|过长|太长)|超.{0,12}(上下文|输入长度)",
    re.IGNORECASE,
)
_TOO_MUCH_INPUT = re.compile(f"({_INPUT}).{{0,80}}({_EXCESS})|({_EXCESS}).{{0,80}}({_INPUT})", re.I | re.DOTALL)
_OUTPUT = re.compile(r"\b(repl[yi]|answer|generat|output|completion)", re.IGNORECASE)
_PLAINLY_INPUT = re.compile(r"context|prompt|input|messages|conversation|history", re.IGNORECASE)
_ABOUT_CONTEXT = re.compile(r"context.(length|size|window|limit)|prompt is too long", re.IGNORECASE)
_ABOUT_LENGTH = re.compile(r"tokens|too.long|(input|prompt).length", re.IGNORECASE)
# Limits that a shorter conversation would not cure: those of an account, of a moment, or of one field.
_NOT_NOW = re.compile(
    r"rate.?limit|per.(min|hour|day)|\b[TR]P[MD]\b|quota|credit|throttl|deadline|please wait|queue|busy", re.I
)
_OTHER_LIMIT = re.compile(
    r"image|\bfile|audio|\bpdf|schema|\btools?\b(?! (result|output))|function|\bname\b|_id\b|\.id\b|string too long"
    r"|cache|\bstop\b|budget_tokens|max_?(completion_?|output_?|new_?)?tokens"
    r"|(output|completion) (tokens?|length|limit)|temperature|top_[pk]|seed",
    re.IGNORECASE,
)
_SUM_OF_BOTH = re.compile(r"(prompt|inputs?|messages)\W+(\w+\W+){0,4}(\+|plus|and)\W", re.IGNORECASE)
_NAMES_A_FAULT = re.compile(
    r"invalid|unknown|unsupported|not supported|missing|required|expected|malformed|not (allowed|permitted|found)|must",
    re.IGNORECASE,
)
_NUMBER = re.compile(r"(?<![\w.-])([0-9]{1,3}(?:,[0-9]{3})+|[0-9]{3,8})(?![\w-])|(?<![\w.-])([0-9]{1,4})k\b", re.I)
_POSITION = re.compile(r"\b(offset|position|pos|line|column|col|index|char(acter)?|byte|row)\W{1,3}[\d,]+", re.I)
_NO_QUESTION = re.compile(r"no user (query|message) found", re.IGNORECASE)
_CACHE_IS_FULL = re.compile(r"context size has been exceeded|failed to find (free space|a memory slot) ", re.IGNORECASE)

_NEAR_THE_WINDOW = 0.75  # our estimate of a request that overflows is seldom a smaller share of the window
_SMALLEST_WINDOW = 2048
_LARGE_TOKENS = 32_000  # below this, an error that says nothing is more likely about something else


def numbers_in(message: str) -> list[int]:
    """The counts that an error gives, and not the digits in its ids, positions and model names."""
    found = _NUMBER.findall(_POSITION.sub("", message))
    return [int(whole.replace(",", "")) if whole else int(thousands) * 1000 for whole, thousands in found]


def says_overflow(words: str) -> bool:
    if _NOT_NOW.search(words):
        return False
    if _SAID_OUTRIGHT.search(words):
        return True
    only_about_output = _OUTPUT.search(words) and not _PLAINLY_INPUT.search(words)
    if only_about_output or not _TOO_MUCH_INPUT.search(words):
        return False
    return bool(_ABOUT_CONTEXT.search(words) or _SUM_OF_BOTH.search(words) or not _OTHER_LIMIT.search(words))


def says_overflow_plainly(words: str) -> bool:
    """Whether words that `says_overflow` accepts could hardly be about anything else."""
    return any(pattern.search(words) for pattern in (_SAID_OUTRIGHT, _ABOUT_CONTEXT, _ABOUT_LENGTH))


def is_doubtful_overflow(failure: Failure, request: Request, window: int | None) -> bool:
    """Whether only loose words speak of an overflow, and the size of the request speaks against it."""
    if failure.kind != "overflow" or says_overflow_plainly(f"{failure.code} {failure.message}"):
        return False
    return _surely_fits(request_tokens(request), window)


def says_cache_is_full(words: str) -> bool:
    """llama.cpp's calls share one cache. When it fills they all get this error, however small they are."""
    return _CACHE_IS_FULL.search(words) is not None


def fills_the_cache_alone(failure: Failure, request: Request, window: int | None) -> bool:
    """Whether a request with that error is so large that its own reply may have filled the cache."""
    if not says_cache_is_full(failure.message):
        return False
    tokens = request_tokens(request)
    return not _surely_fits(tokens, window) if window else tokens > _LARGE_TOKENS


def counts_overflow(failure: Failure, tokens: int, window: int | None) -> bool:
    """Whether a refusal's figures or status show an overflow. `tokens` is our estimate of the request."""
    if _NOT_NOW.search(failure.message) or _OTHER_LIMIT.search(failure.message):
        return False
    if failure.status == 413:
        return tokens > _SMALLEST_WINDOW
    if _surely_fits(tokens, window):
        return False
    counts = [number for number in numbers_in(failure.message) if number >= _SMALLEST_WINDOW]
    gives_our_size = len(counts) > 1 and tokens / 2 < max(counts) < tokens * 2 and min(counts) < max(counts)
    gives_a_limit = "tokens" in failure.message.lower() and any(count < tokens for count in counts)
    beyond_window = window is not None and tokens > window and not _NAMES_A_FAULT.search(failure.message)
    return gives_our_size or gives_a_limit or beyond_window


def only_size_is_left(failure: Failure, tokens: int, window: int | None) -> bool:
    """Whether size is the likely cause of a refusal that names none, and that no plainer request got round."""
    message = failure.message
    if failure.status not in (400, 422) or _NOT_NOW.search(message) or _OTHER_LIMIT.search(message):
        return False
    if _surely_fits(tokens, window):
        return False
    if re.search(_EXCESS, message, re.IGNORECASE):
        return tokens > _SMALLEST_WINDOW
    return tokens > _LARGE_TOKENS and not _NAMES_A_FAULT.search(message)


def lost_the_question(failure: Failure, request: Request, window: int | None) -> bool:
    """Whether a chat template misses the user's words because the server dropped them, as Ollama does to make room."""
    if not _NO_QUESTION.search(failure.message) or _surely_fits(request_tokens(request), window):
        return False
    return any(message.role == "user" and message.text for message in request.messages[:-1])


def _surely_fits(tokens: int, window: int | None) -> bool:
    return window is not None and tokens < window * _NEAR_THE_WINDOW
