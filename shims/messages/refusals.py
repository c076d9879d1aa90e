"""How Messages upstreams refuse the fields that we chose to send, in order of blame."""

from shims.workarounds import JSON_SCHEMA, STRICT_TOOLS, Feature, KnownRefusal, Scope, Without, by_content

REFUSALS = (
    KnownRefusal(r"effort", Without(Feature.EFFORT)),
    KnownRefusal(r"adaptive", Without(Feature.ADAPTIVE_THINKING)),
    KnownRefusal(r"thinking\.type\.enabled|budget_tokens", Without(Feature.THINKING_BUDGET)),
    KnownRefusal(r"support thinking|thinking.{0,20} (is )?not supported|thinking_?budget", Without(Feature.THINKING)),
    by_content(r"cache_control", Feature.CACHE_MARKS, Scope.CONVERSATION),
    STRICT_TOOLS,
    JSON_SCHEMA,
)
