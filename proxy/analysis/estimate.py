"""Token counts without a tokenizer."""

from shims.jsonio import dumps_text
from shims.model import Media, Part, Request, Tool, ToolCall, ToolResult

_MEDIA_TOKENS = 1000
_MESSAGE_TOKENS = 4


def text_tokens(text: str) -> int:
    return (len(text.encode(errors="replace")) + 3) // 4


def part_tokens(part: Part) -> int:
    if isinstance(part, Media):
        return _MEDIA_TOKENS
    if isinstance(part, ToolResult):
        return sum(map(part_tokens, part.content))
    return text_tokens(part.name + part.arguments if isinstance(part, ToolCall) else part.text)


def tool_tokens(tool: Tool) -> int:
    return text_tokens(tool.name + tool.description + dumps_text(tool.schema))


def request_tokens(request: Request) -> int:
    messages = sum(_MESSAGE_TOKENS + sum(map(part_tokens, message.parts)) for message in request.messages)
    return sum(map(text_tokens, request.system)) + sum(map(tool_tokens, request.tools)) + messages
