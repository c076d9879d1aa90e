"""Overflow is told by what an error means, and by the size of the request where the words do not say."""

import pytest

from shims.errors.failures import from_doc, refuses_tools
from shims.errors.overflow import counts_overflow, only_size_is_left
from shims.model import Failure

REPORTED = [
    "prompt is too long: 213462 tokens > 200000 maximum",
    "Input is too long for requested model.",
    "Your input exceeds the context window of this model",
    "Requested token count exceeds the model's maximum context length of 131072 tokens",
    "Input length (265330) exceeds model's maximum context length (262144).",
    "The input token count (1196265) exceeds the maximum number of tokens allowed (1048575)",
    "This model's maximum prompt length is 131072 but the request contains 537812 tokens",
    "Please reduce the length of the messages or completion",
    "Input length 300000 exceeds the maximum allowed input length of 262144 tokens.",
    "The input (40000 tokens) is longer than the model's context length (32768 tokens).",
    "the request exceeds the available context size, try increasing it",
    "The number of tokens to keep from the initial prompt is greater than the context length",
    "prompt token count of 140000 exceeds the limit of 128000",
    "invalid params, context window exceeds limit (2013)",
    "Your request exceeded model token limit: 262144 (requested: 300000)",
    "Prompt has 40000 tokens, but the configured context size is 32768 tokens",
    "Prompt contains 140000 tokens and 0 draft tokens, too large for model with 131072 maximum context length",
    "Prompt too long",
    "Prompt exceeds max length",
    "tokens in request more than max tokens allowed",
    "Range of input length should be [1, 129024]",
    "prompt too long; exceeded max context length by 1200 tokens",
    "too many tokens: total number of tokens in the prompt cannot exceed 128000",
    "token limit exceeded",
    "Input validation error: `inputs` tokens + `max_new_tokens` must be <= 4096. Given: 5000 `inputs` tokens",
]
INVENTED = [
    "This conversation no longer fits in the model's memory.",
    "E77: history is over the limit, start a new chat",
    "The context is full.",
    "Your prompt is too lengthy to generate a reply",
    "Sorry, your messages are too big for this deployment",
    "输入内容过长",
]
OTHERS = [
    "Rate limit reached: too many tokens per minute in your request",
    "Too many tokens, please wait before trying again.",
    "context deadline exceeded",
    "The requested reply exceeds the token limit of 4096",
    "Invalid 'tools[0].function.name': string too long. Expected a string with maximum length 64.",
    "Invalid 'input[3].call_id': string too long. Expected a string with maximum length 64.",
    "messages.0.content.1.image.source.base64: image exceeds 5 MB maximum",
    "max_tokens is too large: 128000. This model supports at most 16384 completion tokens.",
    "max_tokens: 128000 > 64000, which is the maximum allowed number of output tokens for this model",
    "Invalid 'tools': array too long. Expected an array with maximum length 128.",
    "temperature: Input should be less than or equal to 1",
    "thinking.budget_tokens: Input should be greater than or equal to 1024",
    "top_k: Input should be greater than 0",
    "This request requires more credits, or fewer max_tokens.",
    "messages: text content blocks must be non-empty",
    "Your prompt was flagged as violating our usage policy",
]


@pytest.mark.parametrize("message", REPORTED + INVENTED + OTHERS)
def test_overflow_is_told_from_other_limits(message):
    assert (from_doc({"error": {"message": message}}, 400).kind == "overflow") == (message not in OTHERS)


@pytest.mark.parametrize(
    ("failure", "tokens", "window", "expected"),
    [
        (Failure(400, "E9: 41,200 > 32,768"), 39_000, None, True),
        (Failure(400, "E9: 41,200 > 32,768"), 900, None, False),
        (Failure(400, "this deployment serves 8k tokens"), 9000, None, True),
        (Failure(400, "error 20015 in request 88123"), 9000, None, False),
        (Failure(400, "unexpected tokens near offset 4096"), 9000, None, False),
        (Failure(400, "worker 4096 lost its tokens"), 45_000, 200_000, False),
        (Failure(413, "no body"), 50_000, None, True),
        (Failure(413, "Request too large on tokens per minute (TPM): Limit 6000"), 50_000, None, False),
        (Failure(400, "no body"), 9000, 8192, True),
        (Failure(400, "no body"), 8000, 8192, False),
        (Failure(400, "Unknown parameter: foo"), 9000, 8192, False),
    ],
)
def test_figures_show_an_overflow_that_words_do_not(failure, tokens, window, expected):
    assert counts_overflow(failure, tokens, window) == expected


def test_size_is_blamed_only_for_a_large_request_and_an_error_that_names_no_fault():
    bare = Failure(400, "the upstream answered 400: no body")
    assert only_size_is_left(bare, 70_000, None)
    assert not only_size_is_left(bare, 900, None)
    assert not only_size_is_left(bare, 45_000, 200_000)
    assert not only_size_is_left(Failure(400, "Request contains an invalid argument."), 70_000, None)


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("registry.ollama.ai/library/gemma3:4b does not support tools", True),
        ('"auto" tool choice requires --enable-auto-tool-choice and --tool-call-parser to be set', True),
        ("Function calling is not enabled for this model", True),
        ("Function tools with reasoning_effort are not supported for gpt-5.6 in /v1/chat/completions.", False),
        ("Thinking mode does not support this tool_choice", False),
        ("Parallel tool calls are not supported", False),
    ],
)
def test_a_model_with_no_tools_is_told_from_one_with_rules_about_them(message, expected):
    assert refuses_tools(Failure(400, message)) == expected
