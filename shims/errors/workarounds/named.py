"""Workarounds for a refusal that names its cause. Gateways pass on one vendor's words in another's dialect, so most
rules are here, and each dialect's `refusals.py` puts them in order among its own.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from shims.errors.overflow import numbers_in
from shims.errors.workarounds.candidate import CandidateRequest, Rule
from shims.errors.workarounds.changes import (
    AlwaysCapAt,
    CapAt,
    Change,
    FreshReasoning,
    OnlyEfforts,
    Scope,
    Translated,
    Without,
    WithoutField,
    Workaround,
)
from shims.errors.workarounds.reading import blames_the_model, has_a_condition, lacks_media, states_a_rule
from shims.fitting import efforts
from shims.profile import Feature


@dataclass(frozen=True, slots=True)
class KnownRefusal:
    """Words in an error, and what to try when they come."""

    error: str  # a pattern
    change: Change
    scope: Scope = Scope.MODEL
    scope_if_lacking: Scope | None = None  # for an error that blames the model, not the request's content
    is_stated_by: Callable[[str], bool] = states_a_rule

    def __call__(self, message: str, sent: CandidateRequest) -> Iterator[Workaround]:
        if not re.search(self.error, message, re.IGNORECASE):
            return
        is_stated = self.is_stated_by(message)
        is_lacking = is_stated or (blames_the_model(message) and not self.change.is_loss_for(sent.request))
        scope = self.scope_if_lacking if is_lacking else None
        yield Workaround(self.change, scope or self.scope, is_stated)


def by_content(error: str, change: Change, scope: Scope = Scope.SHAPE) -> KnownRefusal:
    """The refusal of a feature that a model may lack, but that one request can also get wrong."""
    return KnownRefusal(error, change, scope, scope_if_lacking=Scope.MODEL)


def _of_media(error: str, feature: Feature) -> KnownRefusal:
    """Most such refusals are of one bad file, which says nothing of another conversation's."""
    return KnownRefusal(error, Without(feature), Scope.CONVERSATION, Scope.MODEL, is_stated_by=lacks_media)


# In order of blame: top_p goes first where only one of the two is allowed.
_SAMPLING = {
    "top_p": r"(?<![a-z])top_?p\b",
    "temperature": r"\btemperature\b",
    "seed": r"\b(random_)?seed\b",
    "top_k": r"(?<![a-z])top_?k\b",
    "frequency_penalty": r"frequency_?penalty|\bpenalt",
    "presence_penalty": r"presence_?penalty|\bpenalt",
}
_STALE_STATE = re.compile(
    r"(invalid|corrupted)\W+(thought )?signature|signature is not valid|block is bound to a different"
    r"|encrypted content.{0,80} not be (verified|decrypted)|blocks?.{0,60} cannot be modified",
    re.IGNORECASE,
)
_EFFORT_WORD = re.compile(rf"(?<!too )(?<!so )\b({'|'.join(efforts.SCALE)})\b(?![ .]tokens)", re.IGNORECASE | re.ASCII)
_ABOUT_REASONING = re.compile(r"effort|reasoning|thinking|budget", re.IGNORECASE)
_ALWAYS_REASONS = re.compile(r"mandatory|(cannot|can't) be (disabled|turned off)|only works in thinking|disabled", re.I)
_ABOUT_A_VALUE = re.compile(r"\b(values?|level|enum|one of)\b", re.IGNORECASE)
_LISTS_OR_REFUSES = re.compile(r"support|must be|should be|one of|\b(allowed|valid) (values|levels)", re.IGNORECASE)
_ABOUT_OUTPUT = re.compile(r"tokens\b|\b(output|completion|generat|repl[yi]|answer|response length)", re.IGNORECASE)
_NAMES_THE_CAP = re.compile(r"max_?\w*tokens|(output|completion) tokens|output (length|limit|cap)", re.IGNORECASE)
_GIVES_A_LIMIT = re.compile(
    r"at most|up to|maximum|\blimit|range|too (large|high|big)|(less|greater|more|larger) than|between|exceed|[<>]",
    re.IGNORECASE,
)
_ERROR_NUMBER = re.compile(r"\(\d+\)\s*$|\b(code|error|id)\W{1,3}\d+", re.IGNORECASE)
_AFFORDABLE = re.compile(r"can only afford ([0-9]{3,8})\b")
_WINDOW = re.compile(r"maximum context length (?:is|of) ([0-9]{4,8})|context limit: \d+ \+ \d+ > ([0-9]{4,8})")
_LOWEST_CREDIBLE_CAP = 1000


def sampling(message: str, sent: CandidateRequest) -> Iterator[Workaround]:
    for name, pattern in _SAMPLING.items():
        if name in sent.sampling and re.search(pattern, message, re.IGNORECASE):
            yield sent.without_sampling(name)


def stale_state(message: str, sent: CandidateRequest) -> Iterator[Workaround]:
    """State that is issued from now on is bound to the conversation as it then is, so it may go back."""
    if _STALE_STATE.search(message):
        yield Workaround(FreshReasoning(len(sent.request.messages)), Scope.CONVERSATION, is_stated=True)


def nearest_effort(message: str, sent: CandidateRequest) -> Iterator[Workaround]:
    """A reasoning effort that the error lists, or else the next one on the scale."""
    effort = sent.effort
    if effort not in efforts.SCALE:
        return
    named = {word.lower() for word in _EFFORT_WORD.findall(message)}
    if len(named) < 2 and not _ABOUT_REASONING.search(message):
        return
    must_reason = effort == efforts.OFF and bool(_ALWAYS_REASONS.search(message))
    is_stated = must_reason or len(named - {effort}) > 1 or bool(_LISTS_OR_REFUSES.search(message))
    if named - {effort, efforts.OFF}:
        listed = tuple(each for each in efforts.SCALE if each in named - {effort})
        yield Workaround(OnlyEfforts(listed), Scope.MODEL, is_stated=is_stated)
    if must_reason or effort in named or _ABOUT_A_VALUE.search(message):
        others = tuple(each for each in sent.profile.efforts or efforts.USUAL if each != effort)
        yield Workaround(OnlyEfforts(others), Scope.MODEL, is_stated=is_stated)


def lower_cap(message: str, sent: CandidateRequest) -> Iterator[Workaround]:
    if affordable := _AFFORDABLE.search(message):
        tokens = int(affordable[1])
        change = CapAt(tokens) if sent.request.max_tokens else AlwaysCapAt(tokens)
        yield Workaround(change, Scope.BALANCE, is_stated=True)
        return
    figures = numbers_in(_ERROR_NUMBER.sub("", message))
    lower = [figure for figure in figures if _LOWEST_CREDIBLE_CAP <= figure < sent.cap]
    names_the_cap = sent.cap in figures or bool(_NAMES_THE_CAP.search(message))
    gives_a_limit = bool(_GIVES_A_LIMIT.search(message))
    is_about_output = bool(_ABOUT_OUTPUT.search(message)) and (gives_a_limit or "tokens" in message.lower())
    if lower and (names_the_cap or is_about_output):
        is_exclusive = "(exclusive)" in message
        is_stated = names_the_cap and gives_a_limit and not has_a_condition(message)
        yield Workaround(CapAt(max(lower) - is_exclusive), Scope.MODEL, is_stated)


def cap_that_leaves_room(message: str, sent: CandidateRequest) -> Iterator[Workaround]:
    """Some servers count the output cap against the window. No compaction helps if the cap alone fills it."""
    found = _WINDOW.search(message)
    if found and str(sent.cap) in message:
        window = int(found[1] or found[2])
        yield Workaround(CapAt(window // 4), Scope.MODEL, is_stated=sent.cap > window * 3 // 4)


def clients_own_field(message: str, sent: CandidateRequest) -> Iterator[Workaround]:
    """A name that is also a plain word, such as `user`, counts only where it is set off as a name."""
    for name in sent.optional_fields:
        before = r"\b" if "_" in name else r"""(?:['"`]|: |^)"""
        if re.search(rf"{before}{re.escape(name)}\b", message):
            yield Workaround(WithoutField(name), Scope.SHAPE)


FIRST: tuple[Rule, ...] = (sampling, stale_state)  # reasoning is never given up to keep a temperature

_FORCED_TOOL = r"tool.?choice|forced? (tool|function)|function.?calling.?(config|mode)"
_LACKS_PROPERTIES = r"(missing|have|requires?)\W+(\w+\W+){0,2}properties|\bproperties\W+(\w+\W+){0,2}(required|missing)"
_SCHEMA_OF_ANSWER = r"json_schema|response_format|output_config\.format|output format|response_?(json_?)?schema"

LAST: tuple[Rule, ...] = (
    lower_cap,
    KnownRefusal(r"prompt_cache_key", WithoutField("prompt_cache_key")),
    clients_own_field,
    KnownRefusal(_LACKS_PROPERTIES, Without(Feature.BARE_OBJECTS), Scope.SHAPE),
    by_content(
        rf"(?s)^(?=.*(thinking|reason)).*({_FORCED_TOOL})",
        Without(Feature.THINKING_WITH_FORCED_TOOL),
    ),
    by_content(_FORCED_TOOL, Without(Feature.FORCED_TOOL)),
    KnownRefusal(r"parallel.tool", Without(Feature.PARALLEL_SETTING)),
    by_content(r"cache_control", Without(Feature.CACHE_MARKS), Scope.CONVERSATION),
    KnownRefusal(r"at the top level|top.level (one|any|all)Of", Without(Feature.ROOT_UNIONS), Scope.SHAPE),
    KnownRefusal(r"regex|\bpattern\b(?! ['\"^])|grammar", Without(Feature.UNICODE_PATTERNS), Scope.SHAPE),
    KnownRefusal(r"regex|\bpattern\b(?! ['\"^])|grammar", Without(Feature.PATTERNS), Scope.SHAPE),
    by_content(r"\bstrict\b|tools\.\d+\.custom: for", Without(Feature.STRICT_TOOLS)),
    by_content(_SCHEMA_OF_ANSWER, Without(Feature.JSON_SCHEMA)),
    by_content(r"response_format|json.mode|response_?mime_?type", Without(Feature.JSON_MODE)),
    KnownRefusal(r"schema|\.parameters|function_?declarations", Without(Feature.SCHEMA_KEYWORDS), Scope.SHAPE),
    _of_media(r"image|\bvision|multi.?modal|text.only", Feature.IMAGES),
    _of_media(r"\b(file|pdf|document|audio|video)|input_(file|audio)", Feature.FILES),
    by_content(r"""['"`]stop['"`]|stop_?sequences|(parameter|argument):? stop\b""", Without(Feature.STOP_SEQUENCES)),
    KnownRefusal(r"prefill|ending with a model turn|last (role|message).{0,30}\buser", Without(Feature.PREFILL)),
    KnownRefusal(
        r"(unknown|unsupported|unexpected|invalid) (input |message )?((item|tool|content|block) type|role|variant|tag)"
        r"|role \S+ is not supported|input tag|extra inputs are not permitted",
        Translated(),
        Scope.SHAPE,
    ),
    KnownRefusal(
        r"(system|developer) (role|instruction)s? (is |are )?not (supported|enabled)", Without(Feature.SYSTEM_ROLE)
    ),
)
