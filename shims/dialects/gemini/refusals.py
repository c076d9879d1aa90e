"""How Gemini upstreams refuse a request, in order of blame."""

from shims.errors.workarounds import named
from shims.errors.workarounds.candidate import Refusals
from shims.errors.workarounds.changes import Without
from shims.errors.workarounds.named import KnownRefusal, by_content
from shims.profile import Feature

REFUSALS = Refusals(
    rules=(
        *named.FIRST,
        KnownRefusal(r"thinking.?level is not supported", Without(Feature.EFFORT)),
        named.nearest_effort,
        by_content(
            r"support thinking|thinking.{0,20} (is )?not (supported|enabled)|thinking.?(config|budget|level)",
            Without(Feature.THINKING),
        ),
        *named.LAST,
    ),
    essential=frozenset(
        {
            *("model", "contents", "tools", "systemInstruction", "toolConfig", "generationConfig", "cachedContent"),
            *("system_instruction", "tool_config", "generation_config", "cached_content"),
            *("safetySettings", "safety_settings"),
        }
    ),
    effort_path=("generationConfig", "thinkingConfig", "thinkingLevel"),
)
