"""How chat upstreams refuse a request, in order of blame."""

from shims.errors.workarounds import named
from shims.errors.workarounds.candidate import Refusals
from shims.errors.workarounds.changes import (
    AlternatingRoles,
    CapNamed,
    DefaultEffort,
    IdsOfLength,
    InDialect,
    ReasoningInEveryTurn,
    Scope,
    SignedCalls,
    Translated,
    Without,
    WithoutField,
)
from shims.errors.workarounds.named import KnownRefusal, by_content
from shims.errors.workarounds.reading import blames_the_model
from shims.profile import Feature

_ORDER_OF_ROLES = r"must alternate|role .user. after role .tool.|system message must be"
_LACKS_REASONING = r"reasoning_content.{0,60}(missing|required|passed back)|(missing|requires?)\W+reasoning_content"

REFUSALS = Refusals(
    rules=(
        *named.FIRST,
        KnownRefusal(r"v1/responses|responses (api|endpoint)", InDialect("responses")),
        KnownRefusal(
            r"tools.*reasoning.effort.{0,12}none", Without(Feature.THINKING_WITH_TOOLS), is_stated_by=blames_the_model
        ),
        KnownRefusal(r"stream_options|include_usage", WithoutField("stream_options")),
        KnownRefusal(_LACKS_REASONING, ReasoningInEveryTurn()),
        KnownRefusal(r"reasoning_content|messages.{0,40}\breasoning\b", Without(Feature.EARLIER_REASONING)),
        KnownRefusal(r"reasoning_details", Without(Feature.REASONING_DETAILS)),
        KnownRefusal(r"missing a .?thought_signature", SignedCalls()),
        named.nearest_effort,
        KnownRefusal(r"reasoning is (mandatory|required)", DefaultEffort("medium")),
        by_content(
            r"(?s)^(?!.*tool_choice).*(reasoning[_ ]?effort|support thinking|reasoning.{0,30}(un|not )supported)",
            WithoutField("reasoning_effort"),
        ),
        KnownRefusal(r"(?s)^(?=.*max_tokens).*max_completion_tokens", CapNamed("max_completion_tokens")),
        KnownRefusal(_ORDER_OF_ROLES, AlternatingRoles()),
        KnownRefusal(_ORDER_OF_ROLES, Translated(), Scope.SHAPE),
        KnownRefusal(r"call.id.{0,120}length (of )?9\b", IdsOfLength(9)),
        KnownRefusal(r"content.{0,60}\b(null|nil|none(type)?)\b", Without(Feature.NULL_CONTENT)),
        *named.LAST,
    ),
    essential=frozenset(
        {
            *("model", "messages", "tools", "functions", "tool_choice", "function_call", "response_format", "stop"),
            *("max_tokens", "max_completion_tokens", "stream", "n", "modalities", "audio", "web_search_options"),
            "store",
        }
    ),
    additions=("stream_options",),
    effort_path=("reasoning_effort",),
)
