"""The normalized request and reply that every dialect is read into and written from.

A reply is a sequence of events: pieces of text and reasoning as they arrive, tool calls once they are whole, and one
`End`. The events are the parts of a message, so a whole reply is their fold and streaming needs no second path.
"""

from collections.abc import Iterable
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import astuple, replace

Json = dict[str, Any]
Sampling = dict[str, float]  # by the chat dialect's names: temperature, top_p, seed, top_k, ...


class ReasoningState(Struct, frozen=True, omit_defaults=True):
    """Opaque reasoning state, such as a signature. It means something only to the provider that issued it.

    A part holds it as its `seal`.
    """

    kind: str
    data: str
    id: str = ""


class _Part(Struct, omit_defaults=True, gc=False, tag_field="type"):
    pass


class Text(_Part, tag="text"):
    text: str
    phase: str = ""  # Responses tells commentary from the final answer, and wants the label back


class Media(_Part, tag="media"):
    """An image, sound or document. Exactly one of `data`, `url` and `file_id` is set."""

    mime: str
    data: str = ""  # base64
    url: str = ""
    file_id: str = ""  # held by one provider, and so of no use to another
    name: str = ""


class Reasoning(_Part, tag="reasoning"):
    text: str
    form: str = ""  # where the provider put it, so that it can go back the same way
    seal: ReasoningState | None = None  # a seal closes the block


class ToolCall(_Part, tag="tool_call"):
    id: str
    name: str
    arguments: str  # JSON text; always an object in a reply, but history may hold anything
    upstream_id: str = ""  # the provider's own id, where the client was given one of ours
    seal: ReasoningState | None = None


class ToolResult(_Part, tag="tool_result"):
    call_id: str
    content: list[Text | Media]
    is_error: bool = False
    name: str = ""

    @property
    def text(self) -> str:
        return "\n".join([part.text for part in self.content if isinstance(part, Text)])

    @property
    def media(self) -> list[Media]:
        return [part for part in self.content if isinstance(part, Media)]


Part = Text | Media | Reasoning | ToolCall | ToolResult
Role = Literal["system", "user", "assistant"]


class Message(Struct, omit_defaults=True, gc=False):
    role: Role  # tool results are parts of a user message
    parts: list[Part]
    native: bool = False  # the upstream now being asked wrote this turn, so its seals may go back

    @property
    def text(self) -> str:
        glue = "" if self.role == "assistant" else "\n\n"
        return glue.join([part.text for part in self.parts if isinstance(part, Text)])

    @property
    def calls(self) -> list[ToolCall]:
        return [part for part in self.parts if isinstance(part, ToolCall)]

    @property
    def results(self) -> list[ToolResult]:
        return [part for part in self.parts if isinstance(part, ToolResult)]

    @property
    def seals(self) -> list[ReasoningState]:
        return [part.seal for part in self.parts if isinstance(part, Reasoning | ToolCall) and part.seal]


def with_own_last(messages: list[Message]) -> list[Message]:
    """A copy of a conversation that can be added to. Only its last message can grow, so the others are shared."""
    return messages[:-1] + [replace(last, parts=list(last.parts)) for last in messages[-1:]]


class Tool(Struct, omit_defaults=True):
    """A tool that the client runs. Every kind is offered to the model as a function."""

    name: str
    description: str
    schema: Json
    strict: bool = False
    deferred: bool = False
    kind: Literal["function", "custom", "search"] = "function"
    namespace: str = ""


class ToolChoice(Struct, frozen=True, omit_defaults=True):
    mode: Literal["auto", "none", "required"]
    names: tuple[str, ...] = ()  # empty means any tool


class Output(Struct, omit_defaults=True):
    """A demand that the answer be JSON, valid for `schema` if there is one."""

    schema: Json | None = None
    name: str = "response"
    strict: bool = False


class Thinking(Struct, omit_defaults=True):
    """How hard to reason. With neither effort nor budget, the model decides."""

    effort: str = ""  # none, minimal, low, medium, high, xhigh or max
    budget: int | None = None
    shown: bool = False

    @property
    def off(self) -> bool:
        return self.effort == "none"

    @property
    def level(self) -> str:
        """The effort on the scale that every reasoning model has: low, medium or high. Empty if there is none."""
        if self.budget and not self.effort:
            if self.budget <= 2048:
                return "low"
            return "medium" if self.budget <= 8192 else "high"
        return {"minimal": "low", "xhigh": "high", "max": "high"}.get(self.effort, self.effort)

    @property
    def tokens(self) -> int | None:
        return self.budget or {"low": 2048, "medium": 8192, "high": 16384}.get(self.level)


class Request(Struct, omit_defaults=True):
    model: str
    system: list[str] = []
    messages: list[Message] = []
    tools: list[Tool] = []
    hosted_tools: list[str] = []  # run by the provider, such as web search
    tool_choice: ToolChoice | None = None
    parallel_calls: bool | None = None
    output: Output | None = None
    thinking: Thinking | None = None
    sampling: Sampling = {}
    max_tokens: int | None = None
    stop: list[str] = []
    stream: bool = False
    stream_usage: bool = True  # a chat client gets usage in a stream only if it asks
    continues: str = ""  # the id of an earlier reply whose conversation goes before `messages`
    transient_system: int = 0  # this many leading system texts do not carry over to a request that continues this one
    cache_key: str = ""  # the client's own name for requests that begin alike
    provider_state: str = ""  # names a field that points at context which only the client's own vendor holds

    def add(self, role: Role, parts: list[Part]) -> None:
        """Append a turn. Leading system text is the system prompt, and one model turn is one message."""
        if role == "system" and not (self.messages or self.continues):
            self.system += [part.text for part in parts if isinstance(part, Text)]
        elif role == "assistant" and self.messages and self.messages[-1].role == role:
            self.messages[-1].parts += parts
        elif parts:
            self.messages.append(Message(role, parts))

    def after(self, earlier: "Request", answer: Message) -> "Request":
        """This request with the conversation that it continues spelled out."""
        system = [*self.system, *earlier.system[earlier.transient_system :]]
        return replace(self, system=system, messages=[*earlier.messages, answer, *self.messages], continues="")


class Usage(Struct, omit_defaults=True):
    """Input includes cache reads and writes; output includes reasoning. None means that the upstream did not say."""

    input_tokens: int | None = None
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None
    output_tokens: int | None = None
    reasoning_tokens: int | None = None
    cache_write_1h_tokens: int | None = None  # those of the cache writes that are kept for an hour

    @property
    def total_tokens(self) -> int:
        return (self.input_tokens or 0) + (self.output_tokens or 0)

    def __add__(self, other: "Usage") -> "Usage":
        pairs = zip(astuple(self), astuple(other), strict=True)
        return Usage(*(None if a is None and b is None else (a or 0) + (b or 0) for a, b in pairs))


class Failure(Struct, omit_defaults=True):
    status: int
    message: str
    kind: Literal["error", "cut", "overflow", "final"] = "error"  # asking again is no use after a final one
    code: str = ""
    retry_after: float | None = None


Stop = Literal["end", "tool_calls", "length", "refusal", "error"]


class Mistake(Struct, omit_defaults=True):
    """A tool call that is unrepairable."""

    why: str
    written: str  # empty if the server kept it to itself
    call: ToolCall | None = None  # without its arguments; None if it did not come as a call

    @property
    def failure(self) -> Failure:
        return Failure(400, f"the model's tool call cannot be used: {self.why}", "final", "malformed_tool_call")


class End(Struct, omit_defaults=True):
    stop: Stop
    usage: Usage | None = None
    failure: Failure | None = None  # set exactly when `stop` is "error"
    raw_stop: str = ""
    raw_usage: Json | None = None
    model: str = ""
    response_id: str = ""
    mistake: Mistake | None = None  # the cause of `failure`, if the model could put it right
    compaction: Usage | None = None  # of the server's own compaction, which is billed but is no part of the context
    billed_cost: float | None = None  # in US dollars, if the provider says
    tier: str | None = None  # the service tier, unless it is the standard one

    @property
    def spent(self) -> Usage:
        """All the tokens that are billed."""
        return (self.usage or Usage()) + (self.compaction or Usage())

    def with_mistake(self, mistake: Mistake) -> "End":
        return replace(self, stop="error", failure=mistake.failure, mistake=mistake)


Content = Text | Media | Reasoning | ToolCall
Event = Content | End


class Reply(Struct):
    parts: list[Content]
    end: End

    @property
    def message(self) -> Message:
        return Message("assistant", list(self.parts))


def continues(block: Content, event: Content) -> bool:
    """Whether an event is more of the block before it, rather than the start of another."""
    if type(block) is Text:
        return type(event) is Text and event.phase == block.phase
    if isinstance(block, Reasoning) and isinstance(event, Reasoning):
        return block.seal is None and event.form == block.form
    return False


def fold(events: Iterable[Content]) -> list[Content]:
    """Join the pieces of each block of text or reasoning."""
    runs: list[list[Any]] = []
    last: Content | None = None
    for event in events:
        if last is not None and continues(last, event):
            runs[-1].append(event)
        else:
            runs.append([event])
        last = event
    return [run[0] if len(run) == 1 else replace(run[-1], text="".join([e.text for e in run])) for run in runs]


def without_state(event: Content) -> Content:
    """Another dialect's reasoning state stays in the record; the client has no place for it."""
    if isinstance(event, (Reasoning, ToolCall)) and event.seal:
        return replace(event, seal=None)
    return event
