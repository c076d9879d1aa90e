"""The plainest forms of a request, for a refusal whose words name nothing.

Each step adds to the ones before it, and costs the user more than they do. Within a step, what is missed most comes
first, since that is the first to be put back. So does the coarser of two changes to one thing: once it is back, the
finer one is in force, and the search ends at the nearest value that is accepted.
"""

from collections.abc import Callable

from shims.errors.workarounds.changes import (
    AlternatingRoles,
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
from shims.errors.workarounds.draft import Draft
from shims.errors.workarounds.named import other_efforts
from shims.profile import Feature

_COMMON_CAPS = (8192, 16384, 32000, 64000)


def _all(scope: Scope, *changes: Change | Feature) -> list[Workaround]:
    return [Workaround(Without(each) if isinstance(each, Feature) else each, scope) for each in changes]


def _our_additions(sent: Draft) -> list[Workaround]:
    """Without these a call loses its token counts, or its reasoning state."""
    return _all(Scope.MODEL, *map(WithoutField, sent.refusals.additions))


def _efforts(sent: Draft) -> list[Workaround]:
    if not sent.effort:
        return []
    return [Workaround(OnlyEfforts(("high",)), Scope.SHAPE), other_efforts(sent)]


def _sampling(sent: Draft) -> list[Workaround]:
    return [sent.without_sampling(name) for name in sent.sampling]


def _plain_tap(sent: Draft) -> list[Workaround]:
    """All that a tap can leave out and still be one."""
    own = [WithoutField(name) for name in sent.optional_fields if name not in sent.refusals.additions]
    return [*_our_additions(sent), *_all(Scope.SHAPE, *own), *_efforts(sent), *_sampling(sent)]


def _plain_options(sent: Draft) -> list[Workaround]:
    """With these the model is asked the same, only less exactly."""
    of_history = len(sent.request.messages) > 1
    return [
        *_all(Scope.SHAPE, Feature.THINKING),
        *_all(Scope.MODEL, Feature.THINKING_SUMMARY, Feature.CACHE_MARKS),
        *_all(Scope.SHAPE, Feature.SCHEMA_KEYWORDS, Feature.PATTERNS, Feature.ROOT_UNIONS),
        *_all(Scope.SHAPE, Feature.STRICT_TOOLS, Feature.PARALLEL_SETTING),
        *_all(Scope.CONVERSATION if of_history else Scope.SHAPE, Translated()),
    ]


def _plain_demands(sent: Draft) -> list[Workaround]:
    """These can change the answer: a demand is only made in words, or the model sees less of its own reasoning."""
    return [
        *_all(Scope.SHAPE, Feature.LARGE_CAP),
        *_all(Scope.MODEL, *map(CapAt, _COMMON_CAPS)),
        *_all(Scope.CONVERSATION, Feature.EARLIER_REASONING, Feature.REASONING_DETAILS),
        *_all(Scope.CONVERSATION, FreshReasoning(len(sent.request.messages))),
        *_all(Scope.SHAPE, Feature.JSON_MODE, Feature.JSON_SCHEMA, Feature.FORCED_TOOL, Feature.STOP_SEQUENCES),
        *_all(Scope.CONVERSATION, Feature.PREFILL, AlternatingRoles()),
    ]


def _no_media(sent: Draft) -> list[Workaround]:
    return _all(Scope.CONVERSATION, Feature.IMAGES, Feature.FILES)


def _plain_translation(sent: Draft) -> list[Workaround]:
    return [*_our_additions(sent), *_plain_options(sent), *_efforts(sent), *_sampling(sent)]


Simplification = Callable[[Draft], list[Workaround]]


def steps_for(sent: Draft) -> list[Simplification]:
    if sent.is_tap:
        return [_plain_tap, _plain_options, _plain_demands, _no_media]
    return [_plain_translation, _plain_demands, _no_media]
