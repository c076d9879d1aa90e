"""A session as the agent's loop: what was said, each call, the tools run in between, and where the tokens went."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from proxy.analysis.session.actions import action, headline
from proxy.analysis.session.breakdown import Breakdown, breakdown, split
from proxy.analysis.session.findings import Finding, findings_in
from proxy.analysis.session.summary import Summary, summarize
from proxy.analysis.timeline import Step, Timeline, ToolUse
from proxy.analysis.timeline.contents import Category, Turn
from proxy.pricing import call_cost, check_priced, total_cost
from proxy.records import Outcome, Purpose, Source
from proxy.settings import Settings
from shims.model import Media, Message, Reasoning


@dataclass
class Attachment:
    mime: str
    name: str
    url: str  # never fetched
    data: str  # base64


@dataclass
class Said:
    """Something that a request added to the conversation. `assistant` and `result` are history that we did not see."""

    by: Literal["user", "injected", "system", "assistant", "result"]
    text: str
    media: list[Attachment] = field(default_factory=list)


@dataclass
class ToolRun:
    name: str
    action: str
    arguments: str
    result: str | None = None  # null if no request carried it back
    is_error: bool = False
    result_tokens: int = 0
    result_call: int | None = None  # the call that carried it
    media: list[Attachment] = field(default_factory=list)


@dataclass
class CallEntry:
    number: int
    id: str
    kind: str
    purpose: Purpose
    headline: str
    under: int | None  # for a call of a subagent, the call that delegated to it
    thread: int | None  # the first call of its conversation; null for a side call
    model: str | None
    source: Source
    outcome: Outcome
    status: int | None
    failure: str | None
    stop: str | None
    start_ms: float  # since the session's first call
    ttft_ms: float | None
    total_ms: float | None
    tool_ms: float | None  # from the end of the reply until its results came back
    input_tokens: int | None
    cached_tokens: int | None
    output_tokens: int | None
    cost: float | None
    breakdown: dict[Category, int]
    said: list[Said]
    reasoning: str
    text: str
    media: list[Attachment]
    tools: list[ToolRun]
    notes: list[str]
    drift: list[dict[str, str]]


@dataclass
class Unseen:
    """Model calls other than main turns: the user never sees their replies."""

    calls: int
    tokens: int
    share: float | None  # of all the tokens that the upstream reported


@dataclass
class SessionReport:
    session: str
    id: str
    summary: Summary
    cost: float | None
    priced_as: str | None
    unseen: Unseen
    breakdown: Breakdown
    findings: list[Finding]
    calls: list[CallEntry]

    def nested(self) -> list[tuple[int, CallEntry]]:
        """Each call with its depth, in reading order: a subagent's calls together, after the call that started it."""
        below: defaultdict[int | None, list[CallEntry]] = defaultdict(list)
        for entry in self.calls:
            below[entry.under].append(entry)
        ordered, waiting = [], [(0, entry) for entry in reversed(below[None])]
        while waiting:
            depth, entry = waiting.pop()
            ordered.append((depth, entry))
            children = sorted(below[entry.number], key=lambda c: (c.thread or c.number, c.number), reverse=True)
            waiting += [(depth + 1, child) for child in children]
        return ordered


def session_report(timeline: Timeline, settings: Settings, price_as: str | None = None) -> SessionReport:
    check_priced(price_as, settings)
    session, steps = timeline.session, timeline.steps
    summary, tokens = summarize(session, [step.call for step in steps]), breakdown(timeline.model_steps)
    began = min((step.call.started_at for step in steps), default=0)
    entries = [call_entry(step, began, call_cost(step.call, settings, price_as)) for step in steps]
    aside = [step.call for step in timeline.model_steps if step.call.purpose != "main"]
    spent = sum(call.usage.total_tokens for call in aside)
    return SessionReport(
        session=session.name,
        id=session.id,
        summary=summary,
        cost=total_cost([entry.cost for entry in entries]),
        priced_as=price_as,
        unseen=Unseen(len(aside), spent, spent / summary.total_tokens if summary.total_tokens else None),
        breakdown=tokens,
        findings=findings_in(timeline, tokens),
        calls=entries,
    )


def attachments(parts: list[Media]) -> list[Attachment]:
    return [Attachment(part.mime, part.name or part.file_id, part.url, part.data) for part in parts]


def said_in(turn: Turn, known: frozenset[int] = frozenset()) -> Iterator[Said]:
    """`known` holds the identities of results that are shown beside their calls."""
    message = turn.message
    for result in message.results:
        if id(result) not in known:
            yield Said("result", result.text, attachments(result.media))
    own, injected = turn.split
    yield from (Said("injected", block) for block in injected)
    own = "\n".join(filter(None, [own, *(f"{call.name} {call.arguments}" for call in message.calls)]))
    if (media := _media_in(message)) or own:
        yield Said(message.role, own, media)


def _media_in(message: Message) -> list[Attachment]:
    return attachments([part for part in message.parts if isinstance(part, Media)])


def said_by(step: Step) -> list[Said]:
    if not step.thread:  # a side call repeats the conversation, and its own question comes last
        return [said for turn in step.turns[-1:] for said in said_in(turn)]
    asker = step.answered_before
    known = frozenset(id(use.result) for use in asker.uses) if asker else frozenset()
    fresh = [turn for turn in step.fresh if not (asker and turn.message.role == "assistant")]
    return [said for turn in fresh for said in said_in(turn, known)]


def _tool_run(use: ToolUse) -> ToolRun:
    run = ToolRun(use.call.name, action(use.call), use.call.arguments)
    if use.result and use.carrier:
        run.result, run.is_error, run.media = use.result.text, use.result.is_error, attachments(use.result.media)
        run.result_tokens, run.result_call = use.tokens, use.carrier.number
    return run


def call_entry(step: Step, began: int, cost: float | None) -> CallEntry:
    call, detail, thread, carrier = step.call, step.detail, step.thread, step.carrier
    return CallEntry(
        number=step.number,
        id=call.id,
        kind=call.kind,
        purpose=call.purpose,
        headline=headline(step),
        under=step.delegator.number if step.delegator else None,
        thread=thread.steps[0].number if thread else None,
        model=call.model,
        source=call.source,
        outcome=call.outcome,
        status=call.status,
        failure=detail.failure.message if detail.failure else None,
        stop=detail.reply.end.stop if detail.reply else None,
        start_ms=call.started_at - began,
        ttft_ms=call.ttft_ms,
        total_ms=call.total_ms,
        tool_ms=round(max(carrier.call.started_at - step.ended_at, 0), 1) if carrier else None,
        input_tokens=call.input_tokens,
        cached_tokens=call.cached_tokens,
        output_tokens=call.output_tokens,
        cost=cost,
        breakdown=split(step),
        said=said_by(step),
        reasoning="\n\n".join(part.text for part in step.reply.parts if isinstance(part, Reasoning) and part.text),
        text=step.reply.text,
        media=_media_in(step.reply),
        tools=[_tool_run(use) for use in step.uses],
        notes=[str(note) for note in detail.notes],
        drift=[{"what": drift.what, "diff": drift.diff} for drift in detail.drift],
    )
