"""The pieces that requests are made of, each with its estimated tokens. A session holds each distinct piece once."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Literal, get_args

from proxy.agents.volatile import split_injected, split_system
from shims.model import Message, Text, Tool, ToolResult
from shims.tokens import MESSAGE_TOKENS, part_tokens, text_tokens, tool_tokens

Category = Literal["system", "tools", "injected", "user", "replies", "results"]
CATEGORIES: tuple[Category, ...] = get_args(Category)
Sizes = Counter[Category]


@dataclass(eq=False)
class Preamble:
    """What comes before the messages."""

    agent: str | None
    system: list[str]
    tools: list[Tool]

    @cached_property
    def tool_sizes(self) -> dict[str, int]:
        return {tool.name: tool_tokens(tool) for tool in self.tools}

    @cached_property
    def sizes(self) -> Sizes:
        sizes: Sizes = Counter({"tools": sum(self.tool_sizes.values())})
        for text in self.system:
            sizes += _split_sizes("system", *split_system(self.agent, text))
        return sizes


@dataclass(eq=False)
class Turn:
    """A message. Equal messages of one session are the same `Turn`."""

    agent: str | None
    message: Message

    @cached_property
    def split(self) -> tuple[str, list[str]]:
        """The text of the message's author, and the context that the agent put round it."""
        role = self.message.role
        if role != "user":
            return split_system(self.agent, self.message.text) if role == "system" else (self.message.text, [])
        pieces = [split_injected(self.agent, part.text) for part in self.message.parts if isinstance(part, Text)]
        return "\n\n".join(own for own, _ in pieces if own), [block for _, blocks in pieces for block in blocks]

    @cached_property
    def result_sizes(self) -> list[tuple[ToolResult, int]]:
        return [(result, MESSAGE_TOKENS + part_tokens(result)) for result in self.message.results]

    @cached_property
    def sizes(self) -> Sizes:
        message = self.message
        if message.role == "assistant":
            return Counter({"replies": MESSAGE_TOKENS + sum(map(part_tokens, message.parts))})
        author: Category = "system" if message.role == "system" else "user"
        sizes = _split_sizes(author, *self.split)
        sizes[author] += sum(part_tokens(part) for part in message.parts if not isinstance(part, Text | ToolResult))
        sizes["results"] += sum(tokens for _, tokens in self.result_sizes)
        if sizes[author] or sizes["injected"]:
            sizes[author if sizes[author] else "injected"] += MESSAGE_TOKENS
        return sizes


@dataclass(eq=False)
class Transcript:
    """The messages of a request. Each earlier request of its conversation is a prefix of them."""

    turns: list[Turn]

    @cached_property
    def _running(self) -> dict[Category, list[int]]:
        return {name: list(accumulate([turn.sizes[name] for turn in self.turns], initial=0)) for name in CATEGORIES}

    @cached_property
    def positions(self) -> dict[Turn, int]:
        """Where each message first comes."""
        return {turn: position for position, turn in reversed(list(enumerate(self.turns)))}

    def size(self, category: Category, length: int) -> int:
        """Tokens of one category in the first `length` messages."""
        return self._running[category][length]


def _split_sizes(author: Category, own: str, injected: list[str]) -> Sizes:
    return Counter({author: text_tokens(own) if own else 0, "injected": sum(map(text_tokens, injected))})
