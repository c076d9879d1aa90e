"""A session's calls with what each one sent, read without decoding every request.

Every request repeats its conversation, so only the last of each conversation is decoded, and one for each distinct
preamble; the others are prefixes. Calls are then strung into threads: the main conversation, and one for each
subagent. A side call belongs to no thread.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from xxhash import xxh3_128_digest

from proxy.analysis.contents import CATEGORIES, Category, History, Preamble, Turn
from proxy.errors import NotFound
from proxy.records import Call, Detail, Session
from proxy.store import tables
from proxy.store.archive import Archive
from shims.jsonio import dumps, parse_object
from shims.model import Message, Request, ToolCall, ToolResult

_LOOK_BACK = 300  # calls among which to find where one belongs
_MIN_QUOTE = 12  # a shorter argument could be found in a subagent's task by chance


@dataclass(eq=False)
class Thread:
    steps: list["Step"] = field(default_factory=list)


@dataclass(eq=False)
class Use:
    """A tool call in a reply, and its result if a later request carried one."""

    call: ToolCall
    result: ToolResult | None = None
    tokens: int = 0  # of the result, estimated
    carrier: "Step | None" = None


@dataclass(eq=False)
class Step:
    number: int
    call: Call
    detail: Detail
    preamble: Preamble
    history: History
    length: int  # how many of the history's messages this call sent
    parent: "Step | None" = None  # the call whose messages this one's begin with
    thread: Thread | None = None
    previous: "Step | None" = None  # in its thread
    delegator: "Step | None" = None  # the call that started the subagent which made this one
    shared: int = 0  # leading messages in common with `previous`

    @property
    def turns(self) -> list[Turn]:
        return self.history.turns[: self.length]

    def carries(self, turn: Turn) -> bool:
        return self.history.positions.get(turn, self.length) < self.length

    @property
    def begins(self) -> bool:
        return all(turn.message.role != "assistant" for turn in self.turns)

    @property
    def answered_before(self) -> "Step | None":
        """The latest earlier call of its thread that got a reply."""
        earlier = self.previous
        while earlier and earlier.call.outcome != "ok":
            earlier = earlier.previous
        return earlier

    @property
    def ended_at(self) -> float:
        return self.call.started_at + (self.call.total_ms or 0)

    @cached_property
    def reply(self) -> Message:
        return self.detail.reply.message if self.detail.reply else Message("assistant", [])

    @cached_property
    def uses(self) -> list[Use]:
        return [Use(call) for call in self.reply.calls] if self.call.outcome == "ok" else []

    @property
    def carrier(self) -> "Step | None":
        """The call that brought back the results of this one's tools."""
        return next((use.carrier for use in self.uses if use.carrier), None)

    @cached_property
    def estimates(self) -> dict[Category, int]:
        return {name: self.preamble.sizes[name] + self.history.size(name, self.length) for name in CATEGORIES}

    @cached_property
    def scale(self) -> float:
        """What turns an estimate into the upstream's tokens. Zero if the call spent none that we know of."""
        estimate, call = sum(self.estimates.values()), self.call
        if call.input_tokens is not None:
            return call.input_tokens / estimate if estimate else 0
        return float(call.kind == "generate" and call.outcome == "ok")

    @cached_property
    def fresh(self) -> list[Turn]:
        """The messages that its thread had not sent before."""
        rest = self.history.turns[self.shared : self.length]
        if not self.previous or self.shared == self.previous.length:
            return rest
        earlier = set(self.previous.turns)
        return [turn for turn in rest if turn not in earlier]


@dataclass
class Timeline:
    session: Session
    steps: list[Step]
    threads: list[Thread]

    @property
    def model_steps(self) -> list[Step]:
        return [step for step in self.steps if step.call.kind == "generate"]


def read_timeline(archive: Archive, session: Session) -> Timeline:
    calls = archive.calls(session)
    details = archive.details(calls)
    steps = [
        Step(number, call, details[call.id], preamble, history, min(call.turns, len(history.turns)))
        for number, (call, preamble, history) in enumerate(_with_contents(archive, calls), 1)
    ]
    by_id = {step.call.id: step for step in steps}
    for step in steps:
        step.parent = by_id.get(step.call.parent_id or "")
    threads = _string_threads(steps)
    for step in steps:
        # The last results before a compaction may reach no other call.
        asker = step.parent if step.call.purpose == "compaction" else step.answered_before
        if asker and asker.uses:
            _hand_back_results(step, asker)
    for step in steps:
        if step.call.subagents and (carrier := step.carrier):  # side calls made while it waited were its subagent's
            for other in steps[step.number : carrier.number - 1]:
                other.delegator = other.delegator if other.thread else step
    return Timeline(session, steps, threads)


def read_step(archive: Archive, call_id: str) -> tuple[Timeline, Step]:
    call = archive.call(call_id)
    for session in archive.sessions(tables.sessions.c.id == call.session_id):
        timeline = read_timeline(archive, session)
        for step in timeline.steps:
            if step.call.id == call.id:
                return timeline, step
    raise NotFound(f"call {call.id} has just been pruned")


def shared_length(one: Step, other: Step) -> int:
    limit = min(one.length, other.length)
    if one.history is other.history:
        return limit
    return next((at for at in range(limit) if one.history.turns[at] is not other.history.turns[at]), limit)


def _with_contents(archive: Archive, calls: list[Call]) -> Iterator[tuple[Call, Preamble, History]]:
    readable = {call.id: call for call in calls if call.kind == "generate" and call.thread}
    tip_of: dict[str | None, Call] = {}  # by digest of messages: a call whose messages begin with those
    for call in reversed(readable.values()):
        tip = tip_of.setdefault(call.thread, call)
        if parent := readable.get(call.parent_id or ""):
            tip_of.setdefault(parent.thread, tip)

    turns: dict[bytes, Turn] = {}
    histories: dict[str, History] = {}
    preambles: dict[str | None, Preamble] = {}
    for call in readable.values():  # in order, in which the archive reads fastest
        is_tip = tip_of[call.thread] is call
        if is_tip or call.preamble not in preambles:
            request = archive.request(call) or Request("")
            preambles.setdefault(call.preamble, Preamble(call.agent, request.system, request.tools))
            if is_tip:
                keyed = ((xxh3_128_digest(dumps(message)), message) for message in request.messages)
                histories[call.id] = History([turns.setdefault(key, Turn(call.agent, m)) for key, m in keyed])

    nothing = Preamble(None, [], []), History([])
    for call in calls:
        found = (preambles[call.preamble], histories[tip_of[call.thread].id]) if call.id in readable else nothing
        yield call, *found


def _string_threads(steps: list[Step]) -> list[Thread]:
    threads: list[Thread] = []
    for position, step in enumerate(steps):
        if step.call.kind != "generate" or step.call.purpose not in ("main", "subagent"):
            continue
        parent, earlier = step.parent, steps[max(position - _LOOK_BACK, 0) : position]
        inherited = parent.thread if parent and parent.call.purpose == step.call.purpose else None
        if thread := inherited or _resumed(step, earlier):
            step.previous = thread.steps[-1]
            step.shared, step.delegator = shared_length(step, step.previous), step.previous.delegator
        else:
            threads.append(thread := Thread())
            step.delegator = _delegator(step, earlier) if step.call.purpose == "subagent" else None
        step.thread = thread
        thread.steps.append(step)
    return threads


def _resumed(step: Step, earlier: list[Step]) -> Thread | None:
    """The thread of a call that extends no earlier request: a retry, a turn after compaction, or an edited history."""
    call = step.call
    tips = [other for other in reversed(earlier) if other.thread and other.thread.steps[-1] is other]
    tips = [tip for tip in tips if tip.call.purpose == call.purpose and tip.call.agent == call.agent]
    if retried := next((tip for tip in tips if tip.call.thread == call.thread and tip.call.outcome != "ok"), None):
        return retried.thread
    if tips and any(other.call.purpose == "compaction" for other in earlier[earlier.index(tips[0]) :]):
        return tips[0].thread
    if step.begins or not tips:
        return None
    # The agent has rewritten its history, so take the thread that has the most of it.
    turns = set(step.turns)
    closest = max(tips, key=lambda tip: len(turns.intersection(tip.turns)))
    return closest.thread if closest.preamble is step.preamble or turns.intersection(closest.turns) else None


def _delegator(first: Step, earlier: list[Step]) -> Step | None:
    """The latest call whose tool arguments the subagent's task quotes, or failing that the likeliest one."""
    task = "\n".join(turn.message.text for turn in first.turns)
    callers = [step for step in reversed(earlier) if step.thread and step.uses]
    delegating = [step for step in callers if step.call.subagents]
    for step in delegating or callers[:1]:
        values = (value for use in step.uses for value in (parse_object(use.call.arguments) or {}).values())
        if any(isinstance(value, str) and len(value) >= _MIN_QUOTE and value in task for value in values):
            return step
    return next(iter(delegating or [step for step in callers if step.call.purpose == "main"]), None)


def _hand_back_results(step: Step, asker: Step) -> None:
    """Give an earlier reply's tool calls the results that this request carries."""
    replies = (at for at in reversed(range(step.length)) if step.history.turns[at].message.role == "assistant")
    grew = shared_length(asker, step) == asker.length
    latest = step.history.turns[asker.length if grew else next(replies, 0) : step.length]
    results = {result.call_id: (result, tokens) for turn in latest for result, tokens in turn.result_sizes}
    echoed = [call for turn in latest for call in turn.message.calls]
    for use in asker.uses:
        # A client that was given no ids makes its own.
        namesakes = [call for call in echoed if call.name == use.call.name]
        if echo := next((call for call in namesakes if call.id == use.call.id), next(iter(namesakes), None)):
            echoed.remove(echo)
            if echo.id in results and not use.result:
                (use.result, use.tokens), use.carrier = results[echo.id], step
