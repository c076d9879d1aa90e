"""Tell from a server's count of input tokens that it did not read all that it was sent.

The estimate can be a third off for a tokenizer that is not ours, so only a gross difference counts.
"""

from msgspec.structs import replace

from shims.model import Media, Reasoning, Reply, Request
from shims.tokens import request_tokens, tool_tokens

_LEAST_TOOL_TOKENS = 200  # fewer would vanish in the estimate's error
_LEAST_CUT_LENGTH = 500  # no server cuts a prompt shorter than this, so a lower count is no count of the prompt
_LEAST_LOSS = 1000
_MOST_CHARACTERS_PER_TOKEN = 4.5  # with the estimate, this bounds the count from below for any text


def dropped_the_tools(request: Request, reply: Reply) -> bool:
    """Whether the count fits the request without its tools, and is far too low for the request with them."""
    counted = reply.end.usage.input_tokens if reply.end.usage else None
    tools_are_off = request.tool_choice is not None and request.tool_choice.mode == "none"
    if not (counted and request.tools) or reply.message.calls or tools_are_off or _has_used_tools(request):
        return False
    tools = sum(map(tool_tokens, request.tools))
    rest = _sent_tokens(replace(request, tools=[]))
    return tools >= _LEAST_TOOL_TOKENS and rest / 2 <= counted < min(rest * 1.5 + 50, 0.6 * (rest + tools))


def cut_the_prompt(request: Request, sent_bytes: int, reply: Reply) -> int | None:
    """About how many tokens were sent, if the server counted far fewer."""
    counted = reply.end.usage.input_tokens if reply.end.usage else None
    if not counted or counted < _LEAST_CUT_LENGTH or counted * _MOST_CHARACTERS_PER_TOKEN * 1.4 > sent_bytes:
        return None
    sent = _sent_tokens(request)
    return sent if counted < 0.6 * sent and sent - counted > _LEAST_LOSS else None


def _has_used_tools(request: Request) -> bool:
    return any(message.calls for message in request.messages)


def _sent_tokens(request: Request) -> int:
    """Without what a server may rightly skip or count in its own way."""
    messages = [
        replace(message, parts=[part for part in message.parts if not isinstance(part, Reasoning | Media)])
        for message in request.messages
    ]
    return request_tokens(replace(request, messages=messages))
