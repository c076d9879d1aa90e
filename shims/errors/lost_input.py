"""Tell that a server did not read all that it was sent, from its window and its count of input tokens.

There are two ways to lose input in silence. A server cuts a prompt that is longer than its window, or its chat template
has no place for tools. Both show as a low count, so one function judges between them: where a cut can explain the
count, it is a cut. Our estimate can be a third off for a tokenizer that is not ours, so every test has a wide margin.
"""

from dataclasses import dataclass

from msgspec.structs import replace

from shims.jsonio import dumps
from shims.model import Media, Reasoning, Reply, Request
from shims.tokens import request_tokens, tokens_in_bytes, tool_tokens

_LEAST_TOOL_TOKENS = 200  # fewer would vanish in the estimate's error
_LEAST_CUT_LENGTH = 500  # no server cuts a prompt shorter than this, so a lower count is no count of the prompt
_LEAST_LOSS = 1000
_GROSS_LOSS = 0.6  # no tokenizer counts so small a share of our estimate
_THRIFTY_TOKENIZER = 0.8  # a large vocabulary counts about this share of it, for code and English
_DENSEST_TEXT = 3  # digits and hashes can count this many times our estimate
_ROUND_FIGURE = 16  # a cut leaves a count this near to a power of two, as windows are


@dataclass(frozen=True, slots=True)
class PromptCut:
    sent: int  # estimated
    counted: int
    is_certain: bool


@dataclass(frozen=True, slots=True)
class ToolsDropped:
    counted: int
    had_text: bool  # the reply that was made without them


def lost_input(
    sent: Request, sent_bytes: int, reply: Reply, window: int | None, *, drops_messages: bool = False
) -> PromptCut | ToolsDropped | None:
    """`window` is that of a server which may cut a prompt to fit it.

    With `drops_messages` the server is known to make room with whole messages, which can leave any count at all.
    """
    counted = reply.end.usage.input_tokens if reply.end.usage else None
    by_size = tokens_in_bytes(sent_bytes)
    may_exceed = window is not None and by_size > window * _GROSS_LOSS
    if not counted or (counted > by_size * _GROSS_LOSS and not may_exceed):
        return None  # most calls end here, with no estimate made
    estimate = _sent_tokens(sent)
    is_gross = counted < estimate * _GROSS_LOSS
    can_be_cut = drops_messages or counted >= _LEAST_CUT_LENGTH
    if window and can_be_cut and counted <= window < estimate and counted < estimate * 0.9:
        return PromptCut(estimate, counted, is_certain=is_gross or surely_exceeds(sent, window))
    if not is_gross:
        return None
    if _fits_without_tools(sent, reply, counted) and not _is_round(counted):
        return ToolsDropped(counted, had_text=bool(reply.message.text))
    may_have_dropped = drops_messages and window is not None and estimate * _DENSEST_TEXT > window
    is_large_loss = counted >= _LEAST_CUT_LENGTH and estimate - counted > _LEAST_LOSS
    if (may_have_dropped or is_large_loss) and counted < by_size * _GROSS_LOSS:
        return PromptCut(estimate, counted, is_certain=True)
    return None


def surely_exceeds(request: Request, window: int) -> bool:
    """Whether the request is too long even by the lower of two estimates, for a tokenizer that counts few tokens."""
    if _sent_tokens(request) * _THRIFTY_TOKENIZER <= window:
        return False
    return tokens_in_bytes(len(dumps(_without_optional_parts(request)))) * _THRIFTY_TOKENIZER > window


def _fits_without_tools(request: Request, reply: Reply, counted: int) -> bool:
    tools_are_off = request.tool_choice is not None and request.tool_choice.mode == "none"
    has_used_tools = reply.message.calls or any(message.calls for message in request.messages)
    if tools_are_off or has_used_tools or sum(map(tool_tokens, request.tools)) < _LEAST_TOOL_TOKENS:
        return False
    rest = _sent_tokens(replace(request, tools=[]))
    return rest / 2 <= counted < rest * 1.5 + 50


def _is_round(counted: int) -> bool:
    nearest = (1 << counted.bit_length(), 1 << counted.bit_length() - 1)
    return counted >= _LEAST_CUT_LENGTH and any(abs(counted - power) <= _ROUND_FIGURE for power in nearest)


def _sent_tokens(request: Request) -> int:
    return request_tokens(_without_optional_parts(request))


def _without_optional_parts(request: Request) -> Request:
    """The request without reasoning and media, which a server may rightly skip or count in its own way."""
    messages = [
        replace(message, parts=[part for part in message.parts if not isinstance(part, Reasoning | Media)])
        for message in request.messages
    ]
    return replace(request, messages=messages)
