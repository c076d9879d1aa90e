"""How providers that speak one dialect differ, as data. The defaults are what the strictest of them accepts."""

import re
from enum import StrEnum
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace


class Feature(StrEnum):
    """Something that a request can be written without. The value is its name in the settings and in the log."""

    THINKING = "thinking"  # every option about reasoning
    ADAPTIVE_THINKING = "thinking.adaptive"
    THINKING_BUDGET = "thinking.enabled"
    THINKING_DISABLED = "thinking.disabled"  # this way of saying "off"; a model may have another
    THINKING_SUMMARY = "summary"
    EFFORT = "effort"  # beside another option that turns reasoning on
    THINKING_WITH_TOOLS = "thinking_with_tools"
    THINKING_WITH_FORCED_TOOL = "thinking_with_forced_tool"
    EARLIER_REASONING = "reasoning_content"
    REASONING_DETAILS = "reasoning_details"
    CACHE_MARKS = "cache_control"
    STRICT_TOOLS = "strict"
    FORCED_TOOL = "forced_tool"
    PARALLEL_SETTING = "parallel_tool_calls"
    ROOT_UNIONS = "root_unions"
    UNICODE_PATTERNS = "unicode_patterns"
    PATTERNS = "patterns"
    BARE_OBJECTS = "bare_objects"  # with no `properties`
    REFERENCES = "references"  # in a tool's schema, and the other keywords that Ollama drops
    SCHEMA_KEYWORDS = "schema_keywords"  # all but the few that every server knows
    JSON_SCHEMA = "json_schema"
    JSON_MODE = "response_format"
    LARGE_CAP = "large_cap"
    STOP_SEQUENCES = "stop"
    SYSTEM_ROLE = "system_role"
    PREFILL = "prefill"  # a conversation that ends with the model's own turn
    NULL_CONTENT = "null_content"
    IMAGES = "images"
    FILES = "files"  # documents, sound and video


class Profile(Struct, frozen=True):
    """The rules of one upstream and model: those known of its provider, the user's, and those that were learnt."""

    name: str = "generic"
    hosts: str = ""
    """A pattern for the `host:port` of the URLs that choose this profile."""
    reports_cost: bool = False
    """Every reply says what it cost, so a limit on cost needs no price."""
    id_length: int | None = None
    """Tool-call ids must be exactly this many letters and digits."""
    name_length: int | None = None
    """The longest tool name, if not the dialect's own limit."""
    reasoning_field: Literal["echo", "none", "reasoning", "reasoning_content", "content"] = "echo"
    """Where earlier reasoning goes in chat history. `echo` returns only the upstream's own, the way it came."""
    reasoning_required: bool = False
    """Every earlier assistant turn must have the reasoning field, if only `blank_reasoning`."""
    blank_reasoning: str = ""
    stale_turns: int = 0
    """The reasoning state of this many leading messages is no longer accepted."""
    efforts: tuple[str, ...] = ()
    """The reasoning efforts that are accepted, if not the dialect's usual ones."""
    default_effort: str = ""
    """The effort for a model that demands one, when the client sets none."""
    think_tags: bool = False
    """Text that opens with <think> is reasoning up to </think>."""
    signature_required: bool = False
    """Messages: earlier thinking without a signature is refused."""
    signed_calls: bool = False
    """Chat: an earlier turn's first tool call must have a Google signature, if only the placeholder."""
    cached_models: str = ""
    """Chat: a pattern for the models that cache a prompt only where it is marked."""
    wants_cache_key: bool = False
    """OpenAI's dialects: its cache is reliable only for requests with a `prompt_cache_key`."""
    conversation_header: str = ""
    """A header in which it wants an id of the conversation."""
    bare_audio: bool = False
    """Chat: `input_audio` is the data itself, not an object."""
    agent_messages: bool = False
    """Responses: it reads the messages that Codex's agents send each other."""
    searches: bool = False
    """A client's hosted web search becomes this upstream's own."""
    cap_field: Literal["max_tokens", "max_completion_tokens"] = "max_tokens"
    seed_field: str = "seed"
    max_output_tokens: int | None = None
    """A higher cap from the client is lowered to this."""
    cap_required: bool = False
    """A request with no cap gets `max_output_tokens`."""
    default_output_tokens: int = 32000
    """The cap for a dialect that demands one, when the client sets none."""
    assistant_after_tool: bool = False
    """A user message may not follow a tool result directly."""
    translate: bool = False
    """Translate in full even for a client of the same dialect, since patches would not be enough."""
    key_header: str = ""
    """The header that takes the key in OpenAI's dialects, if not their own."""
    messages_key_header: str = ""
    """The same for Messages."""
    refused: frozenset[str] = frozenset()
    """Sampling fields and top-level request fields that are never sent."""
    without: frozenset[Feature] = frozenset()

    def refuses(self, feature: Feature) -> bool:
        return feature in self.without or feature in self.refused


_OPENAI_SCHEMAS = frozenset({Feature.ROOT_UNIONS, Feature.UNICODE_PATTERNS})

# docs/reference/providers.md gives the evidence for each rule.
PROFILES = {
    profile.name: profile
    for profile in (
        Profile(),
        Profile(
            "openai",
            r"([a-z]+\.)?api\.openai\.com",
            cap_field="max_completion_tokens",
            reasoning_field="none",
            agent_messages=True,
            wants_cache_key=True,
            without=_OPENAI_SCHEMAS,
        ),
        Profile(
            "azure",
            r".*\.(openai|cognitiveservices|services\.ai)\.azure\.com",
            key_header="api-key",
            messages_key_header="x-api-key",
            wants_cache_key=True,
            cap_field="max_completion_tokens",
            without=_OPENAI_SCHEMAS,
        ),
        Profile("anthropic", r"api\.anthropic\.com", signature_required=True),
        Profile(
            "deepseek",
            r"api\.deepseek\.com",
            reasoning_field="reasoning_content",
            reasoning_required=True,
            refused=frozenset({"json_schema"}),
        ),
        Profile(
            "moonshot",
            r"api\.(moonshot\.(ai|cn)|kimi\.com)",
            reasoning_field="reasoning_content",
            reasoning_required=True,
            blank_reasoning=" ",
        ),
        Profile("openrouter", r"([a-z]+\.)?openrouter\.ai", cached_models=r"anthropic/", reports_cost=True),
        Profile("groq", r"api\.groq\.com", cap_field="max_completion_tokens", reasoning_field="none", think_tags=True),
        Profile("cerebras", r"api\.cerebras\.ai", reasoning_field="reasoning", think_tags=True),
        Profile(
            "mistral",
            r"(api|codestral)\.mistral\.ai",
            id_length=9,
            seed_field="random_seed",
            assistant_after_tool=True,
            bare_audio=True,
            wants_cache_key=True,
            translate=True,
            refused=frozenset({"stream_options"}),
        ),
        Profile("xai", r"api\.x\.ai", wants_cache_key=True, conversation_header="x-grok-conv-id", reports_cost=True),
        Profile("opencode", r"opencode\.ai", conversation_header="x-opencode-session"),
        Profile("gemini", r"generativelanguage\.googleapis\.com", signed_calls=True, refused=frozenset({"seed"})),
        Profile(
            "ollama",
            r"ollama\.com|.*:11434",
            reasoning_field="reasoning",
            messages_key_header="authorization",
            without=frozenset({Feature.REFERENCES}),
        ),
        Profile("vllm", reasoning_field="reasoning", think_tags=True),
        Profile(
            "llama.cpp",
            reasoning_field="reasoning_content",
            think_tags=True,
            without=frozenset({Feature.PATTERNS}),
        ),
    )
}


def profile_for(host: str, dialect: str) -> Profile:
    """The profile that a URL's `host[:port]` suggests."""
    host = host.lower().removesuffix(":443")
    found = next((p for p in PROFILES.values() if p.hosts and re.fullmatch(p.hosts, host)), Profile())
    # The refused fields are those of a provider's chat endpoint; its other dialects take them.
    return found if dialect == "chat" else replace(found, refused=frozenset())
