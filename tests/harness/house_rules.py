"""What particular providers and models refuse beyond their dialect's rules, in their own words.

Give them to an upstream as `Upstream(dialect, script, house_rules=[...])`. docs/reference/providers.md has the sources.
"""

import re

from .rules import require, subschemas

ROOT_KEYWORDS = ("oneOf", "anyOf", "allOf", "enum", "not")


def openai_schemas(seen):
    for name, schema in seen.tools.items():
        shape = "must have type 'object' and not have 'oneOf'/'anyOf'/'allOf'/'enum'/'not' at the top level."
        require(not set(ROOT_KEYWORDS) & set(schema), f"Invalid schema for function '{name}': schema {shape}")
        for pattern in (node.get("pattern", "") for node in subschemas(schema)):
            require("\\p{" not in pattern, f"Invalid schema for function '{name}': '{pattern}' is not a 'regex'.")


def openai_reasoning_model(seen):
    """GPT-5.6 and later."""
    effort = seen.body.get("reasoning_effort") or seen.body.get("reasoning", {}).get("effort")
    if "messages" in seen.body:
        require(
            effort == "none" or not seen.tools,
            f"Function tools with reasoning_effort are not supported for {seen.model} in /v1/chat/completions. "
            "To use function tools, use /v1/responses or set reasoning_effort to 'none'.",
        )
    require(
        "max_tokens" not in seen.body,
        "Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead.",
    )
    for name in sorted({"temperature", "top_p"} & set(seen.sampling)):
        require(effort == "none", f"Unsupported parameter: '{name}' is not supported with this model.")


def text_only(seen):
    """DeepSeek."""
    message = "Failed to deserialize the JSON body: messages[3]: unknown variant `image_url`, expected `text`"
    require(not seen.images, message)


def deepseek_thinking(seen):
    choice = seen.body.get("tool_choice", "auto")
    require(choice in ("auto", "none"), "Thinking mode does not support this tool_choice")


def kimi_thinking(seen):
    for index, message in enumerate(seen.body["messages"]):
        require(
            message.get("reasoning_content") or not message.get("tool_calls"),
            f"thinking is enabled but reasoning_content is missing in assistant tool call message at index {index}",
        )
    require(seen.sampling.get("temperature", 1) == 1, "invalid temperature: only 1 is allowed for this model")
    require(seen.sampling.get("top_p", 0.95) == 0.95, "invalid top_p: only 0.95 is allowed for this model")


def glm_efforts(seen):
    message = "This model always engages in thinking and cannot be disabled; please use low, high, or max."
    require(seen.body.get("reasoning_effort", "max") in ("low", "high", "max"), message)


def mistral_efforts(seen):
    effort = seen.body.get("reasoning_effort", "none")
    listed = "[<ReasoningEffort.high: 'high'>, <ReasoningEffort.none: 'none'>]"
    message = f"reasoning_effort {effort} is not supported for this model, supported values: {listed}"
    require(effort in ("none", "high"), message)


def mandatory_reasoning(seen):
    """Some of OpenRouter's endpoints."""
    message = "Reasoning is mandatory for this endpoint and cannot be disabled."
    require(seen.body.get("reasoning_effort") != "none", message)


def balance_of(tokens):
    """OpenRouter holds back the price of the whole cap, which is the model's own if the request has none."""

    def rule(seen):
        cap = seen.max_tokens or 65536
        words = f"You requested up to {cap} tokens, but can only afford {tokens}."
        require(cap <= tokens, f"This request requires more credits, or fewer max_tokens. {words}", 402)

    return rule


def cap_of(tokens):
    def rule(seen):
        words = f"This model supports at most {tokens} completion tokens, whereas you provided {seen.max_tokens}."
        require((seen.max_tokens or 0) <= tokens, f"max_tokens is too large: {seen.max_tokens}. {words}")

    return rule


def alternating_roles(seen):
    """Mistral's chat templates, as llama.cpp reports them."""
    spoken = [message for message in seen.body["messages"] if not message.get("tool_calls")]
    roles = "".join(message["role"][0] for message in spoken if message["role"] != "tool")
    words = "conversation roles must alternate user and assistant roles except for tool calls and results."
    require(re.fullmatch("s?u(au)*", roles), f"Error: Jinja Exception: After the optional system message, {words}", 500)


def ollama_responses(seen):
    for index, item in enumerate(seen.body["input"] if isinstance(seen.body["input"], list) else []):
        kind = item.get("type", "message")
        known = not kind.startswith(("additional_tools", "custom_tool_call"))
        require(known, f'input[{index}]: unknown input item type: "{kind}"')


def gemini_always_thinking(seen):
    config = seen.body.get("generationConfig", {})
    require(config.get("thinkingConfig", {}).get("thinkingBudget") != 0, "Request contains an invalid argument.")
    require(not {"presencePenalty", "frequencyPenalty"} & set(config), "Penalty is not enabled for this model")


def claude_always_thinking(seen):
    """Opus 5.5 and its relatives."""
    form = seen.body.get("thinking", {}).get("type", "adaptive")
    advice = 'Use "thinking.type.adaptive" and "output_config.effort" to control thinking behavior.'
    require(form == "adaptive", f'"thinking.type.{form}" is not supported for this model. {advice}')
    for name in sorted(seen.sampling):
        require(False, f"`{name}` is deprecated for this model.")
    forced = seen.body.get("tool_choice", {}).get("type") in ("any", "tool")
    require(not forced, 'tool_choice: type "tool" and "any" are not supported for this model.')


def objects_with_properties(words):
    """OpenAI, Azure, Copilot and LM Studio, each in words of its own."""

    def rule(seen):
        objects = (node for schema in seen.tools.values() for node in subschemas(schema))
        require(all("properties" in node for node in objects if node.get("type") == "object"), words)

    return rule
