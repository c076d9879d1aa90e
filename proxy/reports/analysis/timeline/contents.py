"""The pieces that requests are made of, each with its estimated tokens. A session holds each distinct piece once."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate
from typing import Literal, get_args

from proxy.agents.transcript import from_servers, is_summary, split_commands, split_context
from proxy.agents.volatile import split_system
from shims.fitting.media import is_gap
from shims.model import Message, Request, Text, Tool, ToolResult
from shims.request.steps.trim import MARKER_TOKENS, plan_trim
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
            sizes += _split_sizes(self.agent, "system", *split_system(self.agent, text))
        return sizes


@dataclass
class MessageText:
    """A message's text, by who wrote it."""

    own: str  # by the one whose role the message has
    injected: list[str] = field(default_factory=list)  # context that the agent put round that
    commands: list[str] = field(default_factory=list)  # slash commands and their output
    summaries: list[str] = field(default_factory=list)  # of a history that was compacted

    @property
    def added(self) -> list[str]:
        """All that the agent added."""
        return [*self.injected, *self.commands, *self.summaries]


@dataclass(eq=False)
class Turn:
    """A message, as one agent meant it. Equal messages of one session are the same `Turn`."""

    agent: str | None
    message: Message

    @cached_property
    def text(self) -> MessageText:
        if self.message.role == "assistant":
            return MessageText(self.message.text)
        if self.message.role == "system":
            return MessageText(*split_system(self.agent, self.message.text))
        return _user_text(self.agent, [part.text for part in self.message.parts if isinstance(part, Text)])

    @cached_property
    def result_sizes(self) -> list[tuple[ToolResult, int]]:
        return [(result, MESSAGE_TOKENS + part_tokens(result)) for result in self.message.results]

    @cached_property
    def sizes(self) -> Sizes:
        message = self.message
        if message.role == "assistant":
            return Counter({"replies": MESSAGE_TOKENS + sum(map(part_tokens, message.parts))})
        author: Category = "system" if message.role == "system" else "user"
        sizes = _split_sizes(self.agent, author, self.text.own, self.text.added)
        sizes[author] += sum(part_tokens(part) for part in message.parts if not isinstance(part, Text | ToolResult))
        sizes["results"] += sum(tokens for _, tokens in self.result_sizes)
        if sizes[author]:
            sizes[author] += MESSAGE_TOKENS
        elif sizes["injected"]:
            sizes["injected"] += MESSAGE_TOKENS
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

    @cached_property
    def trimmable(self) -> list[tuple[ToolResult, int]]:
        """The results that a trim replaces, in the order in which it does, each with the tokens that this saves."""
        messages = [turn.message for turn in self.turns]
        places = sorted(plan_trim(Request("", messages=messages), budget=0).results)
        parts = [messages[number].parts[position] for number, position in places]
        return [(part, part_tokens(part) - MARKER_TOKENS) for part in parts if isinstance(part, ToolResult)]

    def size(self, category: Category, length: int) -> int:
        """Tokens of one category in the first `length` messages."""
        return self._running[category][length]


def _user_text(agent: str | None, parts: list[str]) -> MessageText:
    text, own = MessageText(""), []
    for part in parts:
        rest, injected = split_context(agent, part)
        rest, commands = split_commands(agent, rest)
        text.injected += injected
        text.commands += commands
        if is_summary(agent, rest):
            text.summaries.append(rest)
        elif is_gap(rest):  # it stands for something that only the provider can read
            text.injected.append(rest)
        elif rest:
            own.append(rest)
    text.own = "\n\n".join(own)
    return text


def _split_sizes(agent: str | None, author: Category, own: str, injected: list[str]) -> Sizes:
    """What an MCP server adds counts with the tools, wherever the agent puts it."""
    texts: list[tuple[Category, str]] = [(author, own), *(("injected", text) for text in injected)]
    sizes: Sizes = Counter()
    for category, text in texts:
        tokens = text_tokens(text)
        of_servers = 0
        if category != "user":
            of_servers = min(sum(map(text_tokens, from_servers(agent, text))), tokens)
        sizes[category] += tokens - of_servers
        sizes["tools"] += of_servers
    return sizes
