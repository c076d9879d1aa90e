"""Ways round an upstream's refusal. Each is a change to the profile, with the scope for which it holds.

A dialect lists the refusals of its own fields in its `refusals.py`; those that any dialect can meet are here.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import Enum, StrEnum, auto
from typing import Literal

from msgspec.structs import replace

from shims.model import Failure, Request
from shims.profile import Profile


class Feature(StrEnum):
    """What a request can do without, other than one of its top-level fields. `Profile.refused` holds both kinds."""

    EARLIER_STATE = "earlier_reasoning_state"
    JSON_SCHEMA = "json_schema"
    STRICT_TOOLS = "strict"
    CACHE_MARKS = "cache_control"
    THINKING = "thinking"
    ADAPTIVE_THINKING = "thinking.adaptive"
    THINKING_BUDGET = "thinking.enabled"
    EFFORT = "effort"
    REASONING_SUMMARY = "summary"


class Scope(Enum):
    CALL = auto()  # the fault is in this request
    CONVERSATION = auto()  # it is in something that each turn repeats, such as a tool's schema
    MODEL = auto()  # the model lacks the feature


@dataclass(frozen=True, slots=True)
class Without:
    name: str  # a `Feature` or a field

    def applied(self, profile: Profile) -> Profile:
        return replace(profile, refused=profile.refused | {self.name})

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True, slots=True)
class CapAt:
    tokens: int

    def applied(self, profile: Profile) -> Profile:
        return replace(profile, max_output_tokens=min(self.tokens, profile.max_output_tokens or self.tokens))

    def __str__(self) -> str:
        return f"an output cap above {self.tokens}"


@dataclass(frozen=True, slots=True)
class CapNamed:
    field: Literal["max_tokens", "max_completion_tokens"]

    def applied(self, profile: Profile) -> Profile:
        return replace(profile, cap_field=self.field)

    def __str__(self) -> str:
        return f"any name for the output cap but {self.field}"


Change = Without | CapAt | CapNamed  # as text, each says what the upstream refuses


@dataclass(frozen=True, slots=True)
class Workaround:
    change: Change
    scope: Scope = Scope.MODEL
    for_taps: bool = False  # it undoes only what we add, so a tap's client loses nothing of its own by it


@dataclass(frozen=True, slots=True)
class KnownRefusal:
    """Words in an error, and what to try when they come."""

    error: str  # a pattern
    change: Change
    scope: Scope = Scope.MODEL
    for_taps: bool = False
    scope_if_unsupported: Scope | None = None  # for an error that blames the model, not the request's content

    def workaround(self, message: str) -> Workaround | None:
        if not re.search(self.error, message, re.IGNORECASE):
            return None
        if self.scope_if_unsupported and _blames_the_model(message):
            return Workaround(self.change, self.scope_if_unsupported, self.for_taps)
        return Workaround(self.change, self.scope, self.for_taps)


def by_content(error: str, name: str, scope: Scope) -> KnownRefusal:
    """The refusal of a feature that a model may lack, but that one request can also get wrong."""
    return KnownRefusal(error, Without(name), scope, scope_if_unsupported=Scope.MODEL)


# In order of blame: top_p goes first where only one of the two is allowed.
_FORCED_SAMPLING = (
    KnownRefusal(r"top_?p\b", Without("top_p"), for_taps=True),
    KnownRefusal(r"temperature", Without("temperature"), for_taps=True),
    KnownRefusal(r"seed\b", Without("seed"), for_taps=True),
)
# Gateways pass on one vendor's words in another's dialect.
_STALE_STATE = KnownRefusal(
    r"(invalid|corrupted)\W+(thought )?signature|signature is not valid|block is bound to a different"
    r"|encrypted content.{0,80} not be (verified|decrypted)",
    Without(Feature.EARLIER_STATE),
    Scope.CALL,
)
REASONING = KnownRefusal(
    r"reasoning\W*(\w+\W+){0,3}(unsupported|not supported|not permitted)|parameter: .?reasoning", Without("reasoning")
)
PARALLEL_CALLS = KnownRefusal(r"parallel_tool_calls", Without("parallel_tool_calls"))
STRICT_TOOLS = by_content(r"\bstrict\b|tools\.\d+\.custom: for", Feature.STRICT_TOOLS, Scope.CONVERSATION)
JSON_SCHEMA = by_content(
    r"json_schema|response_format|output_config\.format|output format", Feature.JSON_SCHEMA, Scope.CALL
)

_UNSUPPORTED = re.compile(
    r"not support|unsupported|unavailable|not (available|permitted|allowed)|unknown|unrecognized|must be", re.IGNORECASE
)
_POINTS_INTO_CONTENT = re.compile(
    r"invalid (json )?schema|[ .]schema (must|should|has|is|contains)|\.schema\b|in context=|keyword|for '\w+' type"
    r"|\$ref|(any|one|all)Of|propert(y|ies)|pattern|too (many|complex|large|deep)|maximum of|empty",
    re.IGNORECASE,
)
_REFUSING_STATUSES = (400, 422)
_MENTIONS_CAP = re.compile(r"max_?(completion_?|output_?)?tokens", re.IGNORECASE)
_WINDOW = re.compile(r"maximum context length (?:is|of) ([0-9]{4,8})|context limit: \d+ \+ \d+ > ([0-9]{4,8})")
_FIGURE = re.compile(r"(?<![\w.-])[0-9]{4,7}(?![\w-])")
_LOWEST_CREDIBLE_CAP = 1000


def workarounds_for(
    failure: Failure, request: Request, profile: Profile, of_dialect: Iterable[KnownRefusal], *, forced: bool
) -> Iterator[Workaround]:
    """What might get round this refusal, the likeliest first. Reasoning is never given up to keep a temperature."""
    if failure.status not in _REFUSING_STATUSES:
        return
    cap = request.max_tokens or profile.default_output_tokens
    cap = min(cap, profile.max_output_tokens or cap)
    if failure.kind == "overflow":
        yield from _cap_that_leaves_room(failure.message, cap)
        return
    of_sampling = _FORCED_SAMPLING if forced else ()
    for known in (*of_sampling, _STALE_STATE, *of_dialect):
        if workaround := known.workaround(failure.message):
            yield workaround
    yield from _cap_that_is_named(failure.message, cap)


def _blames_the_model(message: str) -> bool:
    return bool(_UNSUPPORTED.search(message)) and not _POINTS_INTO_CONTENT.search(message)


def _cap_that_leaves_room(message: str, cap: int) -> Iterator[Workaround]:
    """Some servers count the output cap against the window. No compaction helps if the cap alone fills it."""
    window = _WINDOW.search(message)
    if window and str(cap) in message:
        quarter = int(window[1] or window[2]) // 4
        if cap > quarter:
            yield Workaround(CapAt(quarter))


def _cap_that_is_named(message: str, cap: int) -> Iterator[Workaround]:
    if not _MENTIONS_CAP.search(message):
        return
    lower = [figure for figure in map(int, _FIGURE.findall(message)) if _LOWEST_CREDIBLE_CAP <= figure < cap]
    if lower:
        yield Workaround(CapAt(max(lower) - 1 if "(exclusive)" in message else max(lower)))
