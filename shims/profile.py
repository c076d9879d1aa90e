"""How providers that speak one dialect differ, as data. The defaults are what the strictest of them accepts."""

import re
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace


class Profile(Struct, frozen=True):
    name: str = "generic"
    hosts: str = ""
    """A pattern for the `host:port` of the URLs that choose this profile."""
    key_header: str = ""
    """The header that takes the bare key, if not the dialect's own."""
    id_length: int | None = None
    """Tool-call ids must be exactly this many letters and digits."""
    name_length: int | None = None
    """The longest tool name, if not the dialect's own limit."""
    reasoning_field: Literal["echo", "none", "reasoning", "reasoning_content", "content"] = "echo"
    """Where earlier reasoning goes in chat history. `echo` returns only the upstream's own, the way it came."""
    reasoning_required: bool = False
    """Every earlier assistant turn must have the reasoning field, if only an empty one."""
    think_tags: bool = False
    """Text that opens with <think> is reasoning up to </think>."""
    signature_required: bool = False
    """Messages: earlier thinking without a signature is refused."""
    signed_calls: bool = False
    """Chat: an earlier turn's first tool call must have a Google signature, if only the placeholder."""
    cap_field: Literal["max_tokens", "max_completion_tokens"] = "max_tokens"
    seed_field: str = "seed"
    max_output_tokens: int | None = None
    """A higher cap from the client is lowered to this."""
    default_output_tokens: int = 32000
    """The cap for a dialect that demands one, when the client sets none."""
    assistant_after_tool: bool = False
    """A user message may not follow a tool result directly."""
    translate: bool = False
    """Translate in full even for a client of the same dialect, since patches would not be enough."""
    refused: frozenset[str] = frozenset()
    """Request fields and features that are never sent."""


# docs/providers.md gives the evidence for each rule.
PROFILES = {
    profile.name: profile
    for profile in (
        Profile(),
        Profile("openai", r"api\.openai\.com", cap_field="max_completion_tokens", reasoning_field="none"),
        Profile(
            "azure",
            r".*\.(openai|cognitiveservices|services\.ai)\.azure\.com",
            key_header="api-key",
            cap_field="max_completion_tokens",
        ),
        Profile("anthropic", r"api\.anthropic\.com", signature_required=True),
        Profile(
            "deepseek",
            r"api\.deepseek\.com",
            reasoning_field="reasoning_content",
            reasoning_required=True,
            refused=frozenset({"json_schema"}),
        ),
        Profile("openrouter", r"openrouter\.ai"),
        Profile("groq", r"api\.groq\.com", cap_field="max_completion_tokens", reasoning_field="none", think_tags=True),
        Profile("cerebras", r"api\.cerebras\.ai", reasoning_field="reasoning", think_tags=True),
        Profile(
            "mistral",
            r"(api|codestral)\.mistral\.ai",
            id_length=9,
            seed_field="random_seed",
            assistant_after_tool=True,
            translate=True,
            refused=frozenset({"stream_options"}),
        ),
        Profile("xai", r"api\.x\.ai"),
        Profile("gemini", r"generativelanguage\.googleapis\.com", signed_calls=True, refused=frozenset({"seed"})),
        Profile("ollama", r"ollama\.com|.*:11434", reasoning_field="reasoning"),
        Profile("vllm", reasoning_field="reasoning", think_tags=True),
        Profile("llama.cpp", reasoning_field="reasoning_content", think_tags=True),
    )
}


def profile_for(host: str, dialect: str) -> Profile:
    """The profile that a URL's `host[:port]` suggests."""
    host = host.lower().removesuffix(":443")
    found = next((p for p in PROFILES.values() if p.hosts and re.fullmatch(p.hosts, host)), Profile())
    # The refused fields are those of a provider's chat endpoint; its other dialects take them.
    return found if dialect == "chat" else replace(found, refused=frozenset())
