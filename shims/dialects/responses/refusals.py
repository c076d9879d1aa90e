"""How Responses upstreams refuse a request, in order of blame."""

from shims.errors.workarounds import named
from shims.errors.workarounds.candidate import Refusals
from shims.errors.workarounds.changes import Without, WithoutField
from shims.errors.workarounds.named import KnownRefusal, by_content
from shims.profile import Feature

REFUSALS = Refusals(
    rules=(
        *named.FIRST,
        by_content(r"reasoning\.summary|reasoning summar", Without(Feature.THINKING_SUMMARY)),
        KnownRefusal(r"encrypted.content is not supported|parameter: .?include", WithoutField("include")),
        named.nearest_effort,
        by_content(
            r"reasoning\W*(\w+\W+){0,3}(unsupported|not supported|not permitted)|parameter: .?reasoning",
            WithoutField("reasoning"),
        ),
        *named.LAST,
    ),
    essential=frozenset(
        {
            *("model", "instructions", "input", "tools", "tool_choice", "text", "max_output_tokens", "stream"),
            *("previous_response_id", "conversation", "prompt", "store", "background"),
        }
    ),
    additions=("include",),
    effort_path=("reasoning", "effort"),
)
