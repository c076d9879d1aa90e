"""How chat upstreams refuse the fields that we chose to send, in order of blame."""

from shims.workarounds import (
    JSON_SCHEMA,
    PARALLEL_CALLS,
    REASONING,
    STRICT_TOOLS,
    CapNamed,
    KnownRefusal,
    Scope,
    Without,
    by_content,
)

REFUSALS = (
    KnownRefusal(r"stream_options|include_usage", Without("stream_options"), for_taps=True),
    KnownRefusal(r"reasoning_content", Without("reasoning_content")),
    KnownRefusal(r"reasoning_details", Without("reasoning_details")),
    KnownRefusal(r"reasoning[_ ]?effort|support thinking", Without("reasoning_effort")),
    REASONING,
    PARALLEL_CALLS,
    STRICT_TOOLS,
    JSON_SCHEMA,
    by_content(r"response_format", "response_format", Scope.CALL),
    KnownRefusal(r"(?s)^(?=.*max_tokens).*max_completion_tokens", CapNamed("max_completion_tokens")),
)
