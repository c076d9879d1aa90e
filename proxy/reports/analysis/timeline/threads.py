"""Which call follows which, who started each subagent, and which result answers each tool call.

The store gives each call a parent: the earlier call whose messages its own begin with. Three passes build on that.

1. Main and subagent calls are put into threads. A call joins its parent's thread. One with no such parent may still
   continue a thread, as a retry, after a compaction or with an edited history. Any other begins a new thread, and if it
   is a subagent's, the call that delegated it is found by the task that it quotes.
2. Each tool call gets its result from the next request that echoes the call.
3. Side calls that were made while a call waited for its subagent are given to that subagent.

Only the parent is a recorded fact. The rest is inferred each time that a session is read.
"""

from itertools import takewhile

from proxy.base.asked_again import TURN_HEADER
from proxy.reports.analysis.timeline.steps import Step, Thread, shared_length
from shims.jsonio import parse_object
from shims.model import ToolCall

_LOOK_BACK = 300  # calls among which to find where one belongs
_MIN_QUOTE = 12  # a shorter argument could be found in a subagent's task by chance


def link(steps: list[Step]) -> list[Thread]:
    """Fill in each step's links to the others."""
    by_id = {step.call.id: step for step in steps}
    for step in steps:
        step.parent = by_id.get(step.call.parent_id or "")
    threads = _assign_threads(steps)
    for step in steps:
        was_run = TURN_HEADER not in step.detail.request_headers  # `whatif` sends the results of the recorded calls
        for asker in step.askers:
            if asker.uses and was_run:
                _attach_results(step, asker)
    for step in steps:
        if step.call.subagents and step.carrier:
            _adopt_side_calls(step, steps[step.number : step.carrier.number - 1])
    return threads


def _assign_threads(steps: list[Step]) -> list[Thread]:
    threads: list[Thread] = []
    for position, step in enumerate(steps):
        if step.call.kind != "generate" or step.call.purpose not in ("main", "subagent"):
            continue
        earlier = steps[max(position - _LOOK_BACK, 0) : position]
        if thread := _inherited(step) or _resumed(step, earlier):
            step.previous = thread.steps[-1]
            step.shared = shared_length(step, step.previous)
            step.delegator = step.previous.delegator
            step.compaction = _latest_compaction(earlier, since=step.previous)
        else:
            thread = Thread()
            threads.append(thread)
            if step.call.purpose == "subagent":
                step.delegator = _delegator(step, earlier)
        step.thread = thread
        thread.steps.append(step)
    return threads


def _inherited(step: Step) -> Thread | None:
    if step.parent and step.parent.call.purpose == step.call.purpose:
        return step.parent.thread
    return None


def _resumed(step: Step, earlier: list[Step]) -> Thread | None:
    """The thread of a call that extends no earlier request: a retry, a turn after compaction, or an edited history."""
    call = step.call
    tips = [other for other in reversed(earlier) if other.thread and other.thread.steps[-1] is other]
    tips = [tip for tip in tips if tip.call.purpose == call.purpose and tip.call.agent == call.agent]
    if not tips:
        return None
    for tip in tips:
        # A built-in tool's call and its result are no messages, so a request that adds only those looks like a retry.
        if tip.call.thread == call.thread and (not tip.answered or tip.awaits_client):
            return tip.thread
        # A first prompt that failed or got an empty reply may be tried again in another form, or with more words.
        if not tip.has_answer and step.begins and _opens_with(step, tip):
            return tip.thread
    if _latest_compaction(earlier, since=tips[0]):
        return tips[0].thread
    if step.begins:
        return None
    # The agent has rewritten its history, so take the thread that has the most of it.
    turns = set(step.turns)
    closest = max(tips, key=lambda tip: len(turns.intersection(tip.turns)))
    related = closest.preamble is step.preamble or turns.intersection(closest.turns)
    return closest.thread if related else None


def _opens_with(step: Step, other: Step) -> bool:
    """Whether the user's words in `step` begin with those in `other`. An agent may rearrange all the rest."""
    ours, theirs = _typed(step), _typed(other)
    return bool(theirs) and ours.startswith(theirs)


def _typed(step: Step) -> str:
    return "".join(f"{turn.text.own}\n\n" for turn in step.turns if turn.message.role == "user" and turn.text.own)


def _latest_compaction(earlier: list[Step], since: Step) -> Step | None:
    meanwhile = takewhile(lambda other: other is not since, reversed(earlier))
    return next((other for other in meanwhile if other.call.purpose == "compaction"), None)


def _delegator(first: Step, earlier: list[Step]) -> Step | None:
    """The latest call whose tool arguments the subagent's task quotes, or failing that the likeliest one."""
    task = "\n".join(turn.message.text for turn in first.turns)
    callers = [step for step in reversed(earlier) if step.thread and step.uses]
    delegating = [step for step in callers if step.call.subagents]
    for step in delegating or callers[:1]:
        if any(_is_quoted(use.call, task) for use in step.uses):
            return step
    likeliest = delegating or [step for step in callers if step.call.purpose == "main"]
    return next(iter(likeliest), None)


def _is_quoted(call: ToolCall, task: str) -> bool:
    values = (parse_object(call.arguments) or {}).values()
    return any(isinstance(value, str) and len(value) >= _MIN_QUOTE and value in task for value in values)


def _adopt_side_calls(delegator: Step, meanwhile: list[Step]) -> None:
    """Side calls made while a call waited for its subagent were the subagent's."""
    for step in meanwhile:
        if not step.thread:
            step.delegator = delegator


def _attach_results(step: Step, asker: Step) -> None:
    """Give an earlier reply's tool calls the results that this request carries."""
    latest = step.transcript.turns[_start_of_echo(step, asker) : step.length]
    results = {result.call_id: (result, tokens) for turn in latest for result, tokens in turn.result_sizes}
    echoed = [call for turn in latest for call in turn.message.calls]
    for use in asker.uses:
        echo = _echo_of(use.call, echoed)
        if not echo:
            continue
        echoed.remove(echo)
        if echo.id in results and not use.result:
            use.result, use.tokens = results[echo.id]
            use.carrier = step


def _start_of_echo(step: Step, asker: Step) -> int:
    """Where the asker's reply is among a later request's messages."""
    if shared_length(asker, step) == asker.length:
        return asker.length
    if not asker.answered:  # as a rule the agent has thrown that reply away, and the last one is an older one
        return step.length
    turns = step.transcript.turns
    return next((at for at in reversed(range(step.length)) if turns[at].message.role == "assistant"), 0)


def _echo_of(call: ToolCall, echoed: list[ToolCall]) -> ToolCall | None:
    """A call's echo in the history, by its id or else its name: a client that was given no ids makes its own."""
    namesakes = [echo for echo in echoed if echo.name == call.name]
    same_id = [echo for echo in namesakes if echo.id == call.id]
    return next(iter(same_id or namesakes), None)
