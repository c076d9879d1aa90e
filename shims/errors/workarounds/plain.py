"""The ladder of plainer requests, for a refusal whose words name nothing.

Each rung adds to the ones before it, and costs the user more than they do. Only the rung after which the request was
accepted is remembered, so the next call has the others back.
"""

from collections.abc import Callable

from shims.errors.workarounds.candidate import CandidateRequest
from shims.errors.workarounds.changes import (
    AlternatingRoles,
    Change,
    FreshReasoning,
    OnlyEfforts,
    Scope,
    Translated,
    Without,
    WithoutField,
    Workaround,
)
from shims.fitting import efforts
from shims.profile import Feature


def _all(scope: Scope, *changes: Change | Feature) -> list[Workaround]:
    return [Workaround(Without(each) if isinstance(each, Feature) else each, scope) for each in changes]


def _our_additions(sent: CandidateRequest) -> list[Workaround]:
    """Drop the fields that shimtap adds. The call then loses its token counts, or its reasoning state."""
    return _all(Scope.MODEL, *map(WithoutField, sent.refusals.additions))


def _sampling(sent: CandidateRequest) -> list[Workaround]:
    return [sent.without_sampling(name) for name in sent.sampling]


def _hints(sent: CandidateRequest) -> list[Workaround]:
    """Drop sampling and the cache key. The model sees just the same without them."""
    return [*_sampling(sent), *_all(Scope.MODEL, WithoutField("prompt_cache_key"))]


def _plain_tap(sent: CandidateRequest) -> list[Workaround]:
    """All that a tap can leave out and still be one."""
    own = [WithoutField(name) for name in sent.optional_fields if name not in sent.refusals.additions]
    return [*_our_additions(sent), *_all(Scope.SHAPE, *own)]


def _plainer_reasoning(sent: CandidateRequest) -> Change | Feature:
    """For a model that cannot turn reasoning off, a little of it is nearer than its default."""
    if sent.effort == efforts.OFF:
        return OnlyEfforts(tuple(effort for effort in efforts.USUAL if effort != efforts.OFF))
    return Feature.THINKING


def _plain_options(sent: CandidateRequest) -> list[Workaround]:
    """Plainer options, with which the model is asked the same, only less exactly."""
    of_history = len(sent.request.messages) > 1
    return [
        *_all(Scope.SHAPE, _plainer_reasoning(sent)),
        *_all(Scope.MODEL, Feature.THINKING_SUMMARY, Feature.CACHE_MARKS),
        *_all(Scope.SHAPE, Feature.SCHEMA_KEYWORDS, Feature.PATTERNS, Feature.ROOT_UNIONS, Feature.BARE_OBJECTS),
        *_all(Scope.SHAPE, Feature.STRICT_TOOLS, Feature.PARALLEL_SETTING),
        *_all(Scope.CONVERSATION if of_history else Scope.SHAPE, Translated()),
    ]


def _plain_demands(sent: CandidateRequest) -> list[Workaround]:
    """Workarounds that can change the answer: a demand is made only in words, or earlier reasoning is left out."""
    return [
        *_all(Scope.SHAPE, Feature.THINKING, Feature.LARGE_CAP),
        *_all(Scope.CONVERSATION, Feature.EARLIER_REASONING, Feature.REASONING_DETAILS),
        *_all(Scope.CONVERSATION, FreshReasoning(len(sent.request.messages))),
        *_all(Scope.SHAPE, Feature.JSON_MODE, Feature.JSON_SCHEMA, Feature.FORCED_TOOL, Feature.STOP_SEQUENCES),
        *_all(Scope.CONVERSATION, Feature.PREFILL, AlternatingRoles()),
    ]


def _no_media(sent: CandidateRequest) -> list[Workaround]:
    return _all(Scope.CONVERSATION, Feature.IMAGES, Feature.FILES)


def _plain_translation(sent: CandidateRequest) -> list[Workaround]:
    return [*_our_additions(sent), *_plain_options(sent)]


Rung = Callable[[CandidateRequest], list[Workaround]]


def ladder_for(sent: CandidateRequest) -> list[Rung]:
    if sent.is_tap:
        return [_sampling, _plain_tap, _plain_options, _plain_demands, _no_media]
    return [_hints, _plain_translation, _plain_demands, _no_media]
