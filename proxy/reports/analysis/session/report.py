"""A session as the agent's loop: what was said, each call, the tools run in between, and where the tokens went."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Annotated

from pydantic import GetPydanticSchema

from proxy.base.pricing import check_priced
from proxy.base.records import Evidence, Outcome, Purpose, Source
from proxy.base.settings import Settings
from proxy.reports.analysis.session.actions import action, error_status, exit_code, headline, notes_of
from proxy.reports.analysis.session.added_text import AddedText, Attachment, added_by, attachments
from proxy.reports.analysis.session.breakdown import Breakdown, breakdown, split
from proxy.reports.analysis.session.cost import Cost, cost_of
from proxy.reports.analysis.session.findings import Finding, findings_in
from proxy.reports.analysis.session.summary import Summary, summary_of, was_answered_by_fallback
from proxy.reports.analysis.session.variant import VariantUse, variant_use
from proxy.reports.analysis.timeline import Step, Timeline, ToolUse
from proxy.reports.analysis.timeline.contents import Category
from proxy.store.selection import FAILED_OUTCOMES
from shims.model import Reasoning
from shims.wire.built_in import BuiltInCall

# pydantic, which describes the API, does not know a msgspec struct.
_AS_OBJECT = GetPydanticSchema(lambda _, handler: handler(dict[str, str] | None))


@dataclass
class ToolRun:
    """A tool call, beside its result."""

    name: str
    action: str
    arguments: str
    result: str | None = None  # null if no request carried it back
    is_error: bool = False  # the agent marked it so, or it gives an exit code
    exit_code: int | None = None  # of a command that failed
    result_tokens: int = 0  # estimated, and scaled like the breakdown
    result_call: int | None = None  # the call that carried it
    media: list[Attachment] = field(default_factory=list)
    run_by_provider: bool = False


@dataclass
class CallEntry:
    """One call as a part of its conversation."""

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
    status: int | None  # of the HTTP response, so 200 for a stream that failed later
    error_status: int | None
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
    pricing: Cost  # the cost or an estimate of it, with its caveats
    fallback: str | None  # the upstream that stood in for the usual one
    repairs: int
    trimmed: int  # tool results that were replaced to fit the window
    breakdown: dict[Category, int]
    said: list[AddedText]
    reasoning: str
    text: str
    media: list[Attachment]
    tools: list[ToolRun]
    notes: list[str]
    drift: list[dict[str, str]]

    @property
    def failed(self) -> bool:
        return self.outcome in FAILED_OUTCOMES

    @property
    def has_failed_tool(self) -> bool:
        return any(tool.is_error for tool in self.tools)

    @property
    def is_plain_count(self) -> bool:
        """Whether it is a token count that went well. Agents make dozens at once, and reports fold them."""
        return self.kind == "count" and self.outcome == "ok"


@dataclass
class Unseen:
    """Model calls other than main turns: the user never sees their replies."""

    calls: int
    tokens: int
    share: float | None  # of all the tokens that the upstream reported


@dataclass
class SessionReport:
    """All that `show` and a session's page say."""

    session: str
    id: str
    summary: Summary
    cost: float | None
    pricing: Cost  # the cost or an estimate of it, with its caveats
    priced_as: str | None
    unseen: Unseen
    breakdown: Breakdown
    findings: list[Finding]
    variant: VariantUse | None
    calls: list[CallEntry]
    evidence: Annotated[Evidence | None, _AS_OBJECT]  # only a run of a study has it

    def nested(self) -> list[tuple[int, CallEntry]]:
        """Each call with its depth, in reading order: a subagent's calls together, after the call that started it."""
        below: defaultdict[int | None, list[CallEntry]] = defaultdict(list)
        for entry in self.calls:
            below[entry.under].append(entry)
        ordered = []
        waiting = [(0, entry) for entry in reversed(below[None])]
        while waiting:
            depth, entry = waiting.pop()
            ordered.append((depth, entry))
            children = sorted(below[entry.number], key=lambda c: (c.thread or c.number, c.number), reverse=True)
            waiting += [(depth + 1, child) for child in children]
        return ordered


def session_report(timeline: Timeline, settings: Settings, price_as: str | None = None) -> SessionReport:
    check_priced(price_as, settings)
    tokens = breakdown(timeline.model_steps)
    cost = cost_of([step.call for step in timeline.steps], settings, price_as)
    summary = summary_of(timeline, cost)
    began = min((step.call.started_at for step in timeline.steps), default=0)
    return SessionReport(
        session=timeline.session.name,
        id=timeline.session.id,
        summary=summary,
        cost=cost.without_estimate,
        pricing=cost,
        priced_as=price_as,
        unseen=_unseen(timeline, summary),
        breakdown=tokens,
        findings=findings_in(timeline, tokens),
        variant=variant_use(timeline),
        calls=[call_entry(step, began, settings, price_as) for step in timeline.steps],
        evidence=timeline.session.run.evidence if timeline.session.run else None,
    )


def call_entry(step: Step, began: int, settings: Settings, price_as: str | None = None) -> CallEntry:
    call, detail, thread, carrier = step.call, step.detail, step.thread, step.carrier
    cost = cost_of([call], settings, price_as)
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
        error_status=error_status(step),
        failure=detail.failure.message if detail.failure else None,
        stop=detail.reply.end.stop if detail.reply else None,
        start_ms=call.started_at - began,
        ttft_ms=call.ttft_ms,
        total_ms=call.total_ms,
        tool_ms=round(max(carrier.call.started_at - step.ended_at, 0), 1) if carrier else None,
        input_tokens=call.input_tokens,
        cached_tokens=call.cached_tokens,
        output_tokens=call.output_tokens,
        cost=cost.without_estimate,
        pricing=cost,
        fallback=call.upstream if was_answered_by_fallback(call) else None,
        repairs=call.repairs,
        trimmed=call.trimmed,
        breakdown=split(step),
        said=added_by(step),
        reasoning="\n\n".join(part.text for part in step.reply.parts if isinstance(part, Reasoning) and part.text),
        text=step.reply.text,
        media=attachments(step.reply.parts),
        tools=[
            *(_built_in_run(call.agent, each) for each in step.built_in_calls),
            *(_tool_run(call.agent, use) for use in step.uses),
        ],
        notes=[str(note) for note in notes_of(step)],
        drift=[{"what": drift.what, "diff": drift.diff} for drift in detail.drift],
    )


def _unseen(timeline: Timeline, summary: Summary) -> Unseen:
    calls = [step.call for step in timeline.model_steps if step.call.purpose != "main"]
    tokens = sum(call.usage.total_tokens for call in calls)
    return Unseen(len(calls), tokens, tokens / summary.total_tokens if summary.total_tokens else None)


def _built_in_run(agent: str | None, call: BuiltInCall) -> ToolRun:
    run = ToolRun(call.name, action(agent, call), call.arguments, call.result, call.is_error)
    run.run_by_provider = not call.run_by_client
    return run


def _tool_run(agent: str | None, use: ToolUse) -> ToolRun:
    run = ToolRun(use.call.name, action(agent, use.call), use.call.arguments)
    if use.result and use.carrier:
        run.result = use.result.text
        run.exit_code = exit_code(agent, use)
        run.is_error = use.result.is_error or run.exit_code is not None
        run.result_tokens = use.scaled_tokens
        run.result_call = use.carrier.number
        run.media = attachments(use.result.content)
    return run
