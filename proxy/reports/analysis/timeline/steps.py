"""A call in its place in a session."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

from proxy.base.records import DAMAGED, Call, Detail, Session
from proxy.reports.analysis.timeline.built_in import ByCall
from proxy.reports.analysis.timeline.contents import CATEGORIES, Category, Preamble, Transcript, Turn
from shims.model import Message, ToolCall, ToolResult
from shims.wire.built_in import BuiltInCall


@dataclass(eq=False)
class Thread:
    """The calls of one conversation: the main one, or a subagent's. A side call belongs to no thread."""

    steps: list["Step"] = field(default_factory=list)


@dataclass(eq=False)
class ToolUse:
    """A tool call in a reply, and its result if a later request carried one."""

    call: ToolCall
    result: ToolResult | None = None
    tokens: int = 0  # of the result, estimated
    carrier: "Step | None" = None

    @property
    def scaled_tokens(self) -> int:
        """The result's share of what the upstream counted for the request that carried it."""
        scale = self.carrier.scale if self.carrier else 0
        return round(self.tokens * (scale or 1))


@dataclass(eq=False)
class Step:
    """One call, with what it sent and its links to the other calls of its session."""

    number: int  # in the session, from 1
    call: Call
    detail: Detail
    preamble: Preamble
    transcript: Transcript
    length: int  # how many of the transcript's messages this call sent
    built_in: Callable[[], ByCall]  # those of the whole session, which are read when first asked for
    parent: "Step | None" = None  # the call whose messages this one's begin with
    thread: Thread | None = None
    previous: "Step | None" = None  # in its thread
    delegator: "Step | None" = None  # the call that started the subagent which made this one
    compaction: "Step | None" = None  # the one that was made since `previous`
    shared: int = 0  # leading messages in common with `previous`
    has_other_text: bool = False  # it was replayed with other text than the recording counted, and has its `scale`

    @property
    def turns(self) -> list[Turn]:
        return self.transcript.turns[: self.length]

    def carries(self, turn: Turn) -> bool:
        return self.transcript.positions.get(turn, self.length) < self.length

    @property
    def begins(self) -> bool:
        """Whether it opens a conversation."""
        return all(turn.message.role != "assistant" for turn in self.turns)

    @property
    def is_damaged(self) -> bool:
        return any(caution.kind == DAMAGED for caution in self.detail.warnings)

    @property
    def answered(self) -> bool:
        return self.call.outcome == "ok"

    @property
    def has_answer(self) -> bool:
        """Whether it was answered with more than an empty reply."""
        return self.answered and bool(self.reply.text or self.reply.calls or self.built_in_calls)

    @property
    def answered_before(self) -> "Step | None":
        """The latest earlier call of its thread that got a reply."""
        earlier = self.previous
        while earlier and not earlier.answered:
            earlier = earlier.previous
        return earlier

    @property
    def ended_at(self) -> float:
        return self.call.started_at + (self.call.total_ms or 0)

    @cached_property
    def reply(self) -> Message:
        return self.detail.reply.message if self.detail.reply else Message("assistant", [])

    @cached_property
    def uses(self) -> list[ToolUse]:
        """A reply that broke off has them too, since an agent may run each call as soon as it is whole."""
        return [ToolUse(call) for call in self.reply.calls]

    @property
    def built_in_calls(self) -> list[BuiltInCall]:
        return self.built_in().get(self.call.id, [])

    @property
    def awaits_client(self) -> bool:
        """Whether its reply calls a built-in tool that the client runs."""
        return any(call.run_by_client for call in self.built_in_calls)

    @property
    def askers(self) -> list["Step"]:
        """The calls whose tools this one may bring the results of."""
        found = [self.previous, self.answered_before]
        if self.call.purpose == "compaction":  # the last results before one may reach no other call
            found = [self.parent]
        return [step for step in dict.fromkeys(found) if step]

    @property
    def carrier(self) -> "Step | None":
        """The call that brought back the results of this one's tools."""
        return next((use.carrier for use in self.uses if use.carrier), None)

    @cached_property
    def estimates(self) -> dict[Category, int]:
        """Tokens of what went upstream."""
        sizes = {name: self.preamble.sizes[name] + self.transcript.size(name, self.length) for name in CATEGORIES}
        sizes["results"] = max(sizes["results"] - sum(saved for _, saved in self.trimmed), 0)
        return sizes

    @property
    def trimmed(self) -> list[tuple[ToolResult, int]]:
        """The results that the client sent and the model did not get, each with the tokens that this saved."""
        return self.transcript.trimmable[: self.call.trimmed] if self.call.trimmed else []

    @cached_property
    def scale(self) -> float:
        """What turns an estimate into the upstream's tokens. Zero if the call spent none that we know of."""
        estimate = sum(self.estimates.values())
        if self.call.input_tokens is None:
            return float(self.call.kind == "generate" and self.answered)
        return self.call.input_tokens / estimate if estimate else 0


@dataclass
class Timeline:
    """A session as every report sees it: its calls in order, and the conversations that they make up."""

    session: Session
    steps: list[Step]
    threads: list[Thread]
    continues: str | None  # the name of the session whose conversation this one resumed

    @property
    def model_steps(self) -> list[Step]:
        return [step for step in self.steps if step.call.kind == "generate"]

    @property
    def answered_turns(self) -> list[Step]:
        """The main turns that got a reply."""
        return [step for step in self.model_steps if step.call.purpose == "main" and step.answered]


def shared_length(one: Step, other: Step) -> int:
    """How many leading messages two calls have in common."""
    limit = min(one.length, other.length)
    if one.transcript is other.transcript:
        return limit
    ours, theirs = one.transcript.turns, other.transcript.turns
    return next((at for at in range(limit) if ours[at] is not theirs[at]), limit)
