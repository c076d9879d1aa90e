"""Waste and trouble in a session. Each rule is a function of the timeline.

docs/reference/analysis.md has the thresholds.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import pairwise, takewhile

from proxy.agents.editing import EDITED_PURPOSES
from proxy.agents.volatile import Masker
from proxy.base.records import Session
from proxy.base.wording import counted, percent, sentence, some_of
from proxy.reports.analysis.session.actions import action, error_status
from proxy.reports.analysis.session.breakdown import Breakdown, breakdown
from proxy.reports.analysis.session.cache import Cause, cache_breaks
from proxy.reports.analysis.session.variant import variant_use
from proxy.reports.analysis.timeline import Step, Timeline, ToolUse, read_timeline
from proxy.store.archive import Archive
from shims.jsonio import canonical

ABOUT_A_VARIANT = ("unmatched_edit", "not_edited", "tool_kept", "other_folder")

_LOOP_REPEATS = 3
_LOOP_PERIODS = (1, 2, 3)
_POOR_GAIN = 0.3
_UNUSED_SHARE, _UNUSED_TOKENS = 0.05, 500
_OUTSIZED_TOKENS = 8000
_MOST_OF_A_KIND = 5
_SUGGEST = "`shimtap show --suggest FILE` writes one"
_CURES = {  # for any other kind, the cure depends on the cause or is in the text
    "unmatched_edit": "`shimtap prompts show` has the tools' names and the exact text",
    "loop": "--max-calls bounds a loop, and a variant's `append_system` can tell the model what to do instead",
    "compaction": "Give the model a larger window, or try `max_result_tokens` in a variant",
    "unused_tools": f"Try `drop_tools` in a variant; {_SUGGEST}",
    "outsized_result": f"Try `max_result_tokens` in a variant; {_SUGGEST}",
    "cut_streams": "Look for a time limit in the upstream, or in a gateway before it",
}
_CACHE_CURES: dict[Cause, str] = {
    "destination": "Each model and upstream has a cache of its own, so keep a conversation on one",
    "tools": "If the task can do without the tools that change, a variant's `drop_tools` takes them out",
    "text": "If the agent itself adds the text that changes, a variant's `replace` can take it out",
    "history": "The agent rewrote its own history, so look for a setting of the agent's that turns this off",
    "trim": "A larger window, or `max_result_tokens` in a variant, makes trims rarer",
    "provider": "A provider's cache expires within minutes, and a gateway may send each call to another server",
}


@dataclass
class Finding:
    kind: str  # a rule's name, or the kind of a caution that the relay recorded
    text: str
    calls: list[int]  # by number in the session
    tokens: int  # what it cost, estimated; zero where the harm is not in tokens
    cure: str | None = None

    def __post_init__(self) -> None:
        self.cure = self.cure or _CURES.get(self.kind)


def findings(archive: Archive, session: Session) -> list[Finding]:
    timeline = read_timeline(archive, session)
    return findings_in(timeline, breakdown(timeline.model_steps))


def findings_in(timeline: Timeline, tokens: Breakdown) -> list[Finding]:
    """What may have misled the model first, and then waste, the most expensive first."""
    rules = (_cache_break, _loops, _poor_compaction, _outsized_results, _failures)
    waste = [finding for rule in rules for finding in _most_tokens_first(list(rule(timeline)))[:_MOST_OF_A_KIND]]
    warnings = [*_unmatched_edits(timeline), *_cautions(timeline), *_trims(timeline)]
    return [*warnings, *_most_tokens_first([*waste, *_unused_tools(timeline, tokens)])]


def _most_tokens_first(found: list[Finding]) -> list[Finding]:
    return sorted(found, key=lambda finding: -finding.tokens)


def _numbers(steps: list[Step]) -> list[int]:
    return [step.number for step in steps]


def _input(step: Step) -> int:
    """A call's input tokens, as the upstream counted them, or else as estimated."""
    return step.call.input_tokens or sum(step.estimates.values())


def _spent(steps: list[Step]) -> int:
    return sum(_input(step) + (step.call.output_tokens or 0) for step in steps)


def _unmatched_edits(timeline: Timeline) -> Iterator[Finding]:
    variant = variant_use(timeline)
    turns = [step for step in timeline.steps if step.call.purpose in EDITED_PURPOSES]
    if turns and all(step.call.login == "subscription" for step in turns):
        return  # a caution says why
    if variant and variant.unmatched and timeline.model_steps:
        text = f"Warning: in the variant {variant.name}, {some_of(variant.unmatched, 8)} matched nothing"
        if not turns:
            text += ", since no call was a main turn or a subagent's"
        yield Finding("unmatched_edit", text, _numbers(turns or timeline.model_steps), 0)


def _cautions(timeline: Timeline) -> Iterator[Finding]:
    """One finding for each kind of caution, worded as its first occurrence was."""
    by_kind: dict[str, Finding] = {}
    for step in timeline.steps:
        for caution in step.detail.warnings:
            finding = by_kind.setdefault(caution.kind, Finding(caution.kind, sentence(caution.text), [], 0))
            if step.number not in finding.calls[-1:]:
                finding.calls.append(step.number)
    yield from by_kind.values()


def _trims(timeline: Timeline) -> Iterator[Finding]:
    trimmed = [step for step in timeline.steps if step.call.trimmed]
    if not trimmed:
        return
    most = max(trimmed, key=lambda step: step.call.trimmed)
    window = f"the window of {most.detail.window:,} tokens" if most.detail.window else "the model's window"
    results = counted(most.call.trimmed, "old tool result")
    text = (
        f"{counted(len(trimmed), 'request')} did not fit {window}, so the model saw a marker in place of up to "
        f"{results}. A larger window avoids that, and --on-overflow error stops instead"
    )
    yield Finding("trimmed", text, _numbers(trimmed), 0)


def _cache_break(timeline: Timeline) -> Iterator[Finding]:
    if breaks := cache_breaks(timeline):
        again = f"; it broke {counted(len(breaks) - 1, 'more time')}" if breaks[1:] else ""
        text = f"The cached prefix first broke at call {breaks[0].step.number}: {breaks[0].what}{again}"
        calls = _numbers([each.step for each in breaks])
        price = sum(each.tokens for each in breaks)
        yield Finding("cache_break", text, calls, price, _CACHE_CURES[breaks[0].cause])


def _loops(timeline: Timeline) -> Iterator[Finding]:
    """The same calls with the same results. A poll whose answer changes, or a test after each edit, is no loop."""
    masker = Masker(timeline.session.agent)
    spelling = cache(canonical)

    def same(one: ToolUse, other: ToolUse) -> bool:
        if (one.call.name, spelling(one.call.arguments)) != (other.call.name, spelling(other.call.arguments)):
            return False
        return not (one.result and other.result) or masker.result(one.result.text) == masker.result(other.result.text)

    def repeats(step: Step, earlier: Step) -> bool:
        return 0 < len(step.uses) == len(earlier.uses) and all(map(same, step.uses, earlier.uses))

    for thread in timeline.threads:
        for period, loop in _cycles([step for step in thread.steps if step.answered], repeats):
            cycle = some_of([action(step.call.agent, use.call) for step in loop[:period] for use in step.uses], 3)
            text = f"A loop: {cycle} ran {len(loop) // period} times with the same result"
            if any(map(_was_made_greedy, loop)):
                text += ". Forced greedy decoding makes small models repeat themselves: try --decoding off"
            yield Finding("loop", text, _numbers(loop), _spent(loop[period:]))


def _was_made_greedy(step: Step) -> bool:
    asked, sent = step.detail.asked, step.detail.sent
    return sent.get("temperature") == 0 and any(asked.get(name) != value for name, value in sent.items())


def _cycles(steps: list[Step], repeats: Callable[[Step, Step], bool]) -> Iterator[tuple[int, list[Step]]]:
    start = 0
    while start < len(steps):
        for period in _LOOP_PERIODS:
            end = start + period
            while end < len(steps) and repeats(steps[end], steps[end - period]):
                end += 1
            if end - start >= period * _LOOP_REPEATS:
                yield period, steps[start:end]
                start = end
                break
        else:
            start += 1


def _poor_compaction(timeline: Timeline) -> Iterator[Finding]:
    gains: list[float] = []
    spent: list[Step] = []
    turns = timeline.answered_turns
    for before, after in pairwise(turns):
        between = timeline.steps[before.number : after.number - 1]
        compactions = [step for step in between if step.call.purpose == "compaction"]
        if compactions:
            # The conversation may have grown by a large result since the last turn.
            size = max(_input(step) for step in (before, *compactions))
            if (gain := 1 - _input(after) / max(size, 1)) < _POOR_GAIN:
                gains.append(max(gain, 0))
                spent += compactions
    if len(gains) > 1:
        text = f"Compaction ran {len(gains)} times and freed at most {percent(max(gains))} of the context"
        yield Finding("compaction", text, _numbers(spent), _spent(spent))


def _unused_tools(timeline: Timeline, tokens: Breakdown) -> Iterator[Finding]:
    if all(step.call.source == "offline" for step in timeline.model_steps if step.answered):
        return  # no model had the chance to call one
    unused = tokens.never_called
    price = tokens.never_called_tokens
    if price >= max(_UNUSED_TOKENS, _UNUSED_SHARE * tokens.total):
        carriers = [step for step in timeline.steps if step.scale and step.preamble.tool_sizes.keys() & unused]
        share = percent(price / tokens.total)
        text = f"The schemas of {counted(len(unused), 'tool')} never called took {share} of input: {some_of(unused, 4)}"
        yield Finding("unused_tools", text, _numbers(carriers), price)


def _outsized_results(timeline: Timeline) -> Iterator[Finding]:
    outsized = [
        (step, use)
        for step in timeline.steps
        for use in step.uses
        if max(use.tokens, use.scaled_tokens) >= _OUTSIZED_TOKENS
    ]
    for step, use in outsized:
        carriers = _carriers(use, timeline.steps[step.number :])
        what = action(step.call.agent, use.call)
        text = f"{what} returned {use.scaled_tokens:,} tokens, sent {counted(len(carriers), 'time')}"
        price = round(use.tokens * sum(later.scale for later in carriers))
        yield Finding("outsized_result", text, _numbers([step, *carriers]), price)


def _carriers(use: ToolUse, later: list[Step]) -> list[Step]:
    """The calls in which a result reached the model."""
    turns = reversed(use.carrier.turns) if use.carrier else ()
    turn = next(turn for turn in turns if any(part is use.result for part in turn.message.parts))
    sent = (step for step in later if step.scale and step.carries(turn))
    # What has been trimmed once stays so.
    return list(takewhile(lambda step: all(gone is not use.result for gone, _ in step.trimmed), sent))


def _failures(timeline: Timeline) -> Iterator[Finding]:
    steps = [step for step in timeline.model_steps if step.call.source != "local"]
    last_sent = {(step.call.preamble, step.call.thread): step for step in steps}
    unanswered = [step for step in steps if step.call.outcome in ("error", "cancelled") and step.call.thread]
    if retried := [step for step in unanswered if last_sent[step.call.preamble, step.call.thread] is not step]:
        causes = sorted({str(error_status(step) or "cancelled by the client") for step in retried})
        text = f"{counted(len(retried), 'request')} had to be sent again ({some_of(causes)})"
        cures = dict.fromkeys(map(_retry_cure, retried))
        yield Finding("retries", text, _numbers(retried), _spent(retried), ". ".join(cures))
    if cut := [step for step in steps if step.call.outcome == "cut"]:
        yield Finding("cut_streams", f"{counted(len(cut), 'stream')} ended too early", _numbers(cut), _spent(cut))


def _retry_cure(step: Step) -> str:
    failure = step.detail.failure
    if failure is None:
        return "If the agent tired of waiting, raise its own time limit for a request"
    if failure.kind == "overflow":
        return "A larger window, or --on-overflow trim, lets a long request through"
    if failure.status == 429 or failure.status >= 500:
        return "An upstream's `fallbacks` can answer while it is down"
    return "`shimtap show --full` has the error, which sending the same request again seldom cures"
