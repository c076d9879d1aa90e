"""How Messages upstreams refuse a request, in order of blame."""

from shims.errors.workarounds import named
from shims.errors.workarounds.candidate import Refusals
from shims.errors.workarounds.changes import Without
from shims.errors.workarounds.named import KnownRefusal, by_content
from shims.profile import Feature

# An error about one form of thinking goes on to recommend another, so only the form that it opens with is at fault.
_FORM = r"^(?:(?!adaptive|enabled|disabled|budget_tokens).)*"

REFUSALS = Refusals(
    rules=(
        *named.FIRST,
        KnownRefusal(r"\bdisplay\b", Without(Feature.THINKING_SUMMARY)),
        KnownRefusal(r"between_tools", Without(Feature.THINKING_DISABLED)),
        by_content(_FORM + r"(type\W+enabled|budget_tokens)", Without(Feature.THINKING_BUDGET)),
        KnownRefusal(_FORM + "adaptive", Without(Feature.ADAPTIVE_THINKING)),
        named.nearest_effort,
        by_content(r"effort|output_config(?!\.format)", Without(Feature.EFFORT)),
        by_content(r"support thinking|thinking.{0,20} (is )?not (supported|permitted)", Without(Feature.THINKING)),
        *named.LAST,
    ),
    essential=frozenset(
        {
            *("model", "system", "messages", "tools", "tool_choice", "max_tokens", "stop_sequences", "stream"),
            *("output_config", "output_format", "mcp_servers", "container", "inference_geo"),
        }
    ),
    effort_path=("output_config", "effort"),
)
