"""The one estimate of token counts, which needs no tokenizer.

Each byte is reduced to its class, and the count is a weighted sum of the classes and of the places where one gives
way to another, which is where a BPE tokenizer starts a new token. The weights are a least-squares fit to SmolLM2's
tokenizer on source code, manuals and JSON. bench/estimate_error.py measures the error on recorded requests.

The estimates of a text's pieces add up to about that of the whole. Cutting a result and attributing files rely on that.
"""

import math
import string
import threading

from cachetools import LRUCache, cached

from shims.jsonio import dumps_text
from shims.model import Media, Part, Request, Tool, ToolCall, ToolResult

MESSAGE_TOKENS = 4  # the role and delimiters that a chat template puts round a message
_MEDIA_TOKENS = 1000
_BYTES_PER_TOKEN = 4

_MEMBERS = {
    "a": string.ascii_lowercase.encode(),
    "A": string.ascii_uppercase.encode(),
    "0": string.digits.encode(),
    " ": b" ",
    "\n": b"\n\r\t",
    "~": bytes(range(0x80, 0xC0)),  # the rest of a UTF-8 sequence
    "2": bytes(range(0xC0, 0xE0)),  # the start of a sequence of so many bytes
    "3": bytes(range(0xE0, 0xF0)),
    "4": bytes(range(0xF0, 0x100)),
}
_CLASSES = bytes(ord(next((name for name, members in _MEMBERS.items() if b in members), ".")) for b in range(256))
_WEIGHTS = {
    b"a": 0.11,
    b"A": 0.40,
    b"0": 1.65,
    b".": 0.23,
    b"\n": 0.68,
    b" a": 0.62,
    b" .": 0.93,
    b" 0": 0.35,
    b".a": 1.08,
    b".A": 0.42,
    b"a.": 0.53,
    b"aA": 0.52,
    b"0a": 2.95,
    # Too rare in those texts to fit: these are counts for a letter of Russian, of Chinese, and an emoji.
    b"2": 0.9,
    b"3": 1.4,
    b"4": 2.0,
}


# Requests repeat their history, and a live page is drawn again after every call. The key is a digest, to keep no text.
@cached(LRUCache(20_000), key=lambda text: (hash(text), len(text)), lock=threading.Lock())
def text_tokens(text: str) -> int:
    classes = text.encode(errors="replace").translate(_CLASSES)
    return math.ceil(sum([weight * classes.count(shape) for shape, weight in _WEIGHTS.items()]))


def part_tokens(part: Part) -> int:
    if isinstance(part, Media):
        return _MEDIA_TOKENS
    if isinstance(part, ToolResult):
        return sum(map(part_tokens, part.content))
    return text_tokens(f"{part.name} {part.arguments}" if isinstance(part, ToolCall) else part.text)


def tool_text(tool: Tool) -> str:
    return f"{tool.name}\n{tool.description}\n{dumps_text(tool.schema)}"


def tool_tokens(tool: Tool) -> int:
    return text_tokens(tool_text(tool))


def request_tokens(request: Request) -> int:
    messages = sum(MESSAGE_TOKENS + sum(map(part_tokens, message.parts)) for message in request.messages)
    return sum(map(text_tokens, request.system)) + sum(map(tool_tokens, request.tools)) + messages


def tokens_in_bytes(size: int) -> int:
    """A far rougher figure, for a request of which only the size is at hand."""
    return size // _BYTES_PER_TOKEN
