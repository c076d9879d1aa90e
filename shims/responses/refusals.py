"""How Responses upstreams refuse the fields that we chose to send, in order of blame."""

from shims.workarounds import JSON_SCHEMA, PARALLEL_CALLS, REASONING, STRICT_TOOLS, Feature, KnownRefusal, Without

REFUSALS = (
    KnownRefusal(r"reasoning\.summary|reasoning summar", Without(Feature.REASONING_SUMMARY)),
    KnownRefusal(r"encrypted.content is not supported|parameter: .?include", Without("include")),
    REASONING,
    PARALLEL_CALLS,
    STRICT_TOOLS,
    JSON_SCHEMA,
)
