"""How Gemini upstreams refuse the fields that we chose to send."""

from shims.workarounds import Feature, KnownRefusal, Without

REFUSALS = (
    KnownRefusal(
        r"support thinking|thinking.{0,20} (is )?not supported|thinking_?(config|budget|level)|budget 0",
        Without(Feature.THINKING),
    ),
)
