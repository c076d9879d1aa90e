"""Waste in a session. Each rule is a function from the timeline to findings; docs/analysis.md gives the thresholds."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import Literal

from proxy.agents.volatile import Masker
from proxy.analysis.session.actions import action
from proxy.analysis.session.breakdown import Breakdown, breakdown
from proxy.analysis.session.cache import cache_breaks
from proxy.analysis.timeline import Step, Timeline, ToolUse, read_timeline
from proxy.records import Session
from proxy.store.archive import Archive
from proxy.terminal import one_line
from proxy.wording import counted, percent, some_of
from shims.jsonio import canonical

_LOOP_REPEATS = 3
_LOOP_PERIODS = (1, 2, 3)
_POOR_GAIN = 0.3
_UNUSED_SHARE, _UNUSED_TOKENS = 0.05, 500
_OUTSIZED_TOKENS = 8000
_MOST_OF_A_KIND = 5

Kind = Literal["cache_break", "loop", "compaction", "unused_tools", "outsized_result", "retries", "cut_streams"]


@dataclass
class Finding:
    kind: Kind
    text: str
    calls: list[int]  # by number in the session
    tokens: int  # what it cost, estimated

    def __str__(self) -> str:
        calls = f"{'call' if len(self.calls) == 1 else 'calls'} {some_of(self.calls)}"
        return f"{one_line(self.text, 400)} ({calls}; about {counted(self.tokens, 'token')})"


def findings(archive: Archive, session: Session) -> list[Finding]:
    timeline = read_timeline(archive, session)
    return findings_in(timeline, breakdown(timeline.model_steps))


def findings_in(timeline: Timeline, tokens: Breakdown) -> list[Finding]:
    """The dearest first."""
    rules = (_cache_break, _loops, _poor_compaction, _outsized_results, _failures)
    found = [finding for rule in rules for finding in _dearest(list(rule(timeline)))[:_MOST_OF_A_KIND]]
    return _dearest([*found, *_unused_tools(timeline, tokens)])


def _dearest(found: list[Finding]) -> list[Finding]:
    return sorted(found, key=lambda finding: -finding.tokens)


def _numbers(steps: list[Step]) -> list[int]:
    return [step.number for step in steps]


def _input(step: Step) -> int:
    """As the upstream counted it, or else as estimated."""
    return step.call.input_tokens or sum(step.estimates.values())


def _spent(steps: list[Step]) -> int:
    return sum(_input(step) + (step.call.output_tokens or 0) for step in steps)


def _cache_break(timeline: Timeline) -> Iterator[Finding]:
    if breaks := cache_breaks(timeline):
        again = f"; it broke {counted(len(breaks) - 1, 'more time')}" if breaks[1:] else ""
        text = f"The cached prefix first broke at call {breaks[0].step.number}: {breaks[0].what}{again}"
        yield Finding("cache_break", text, [each.step.number for each in breaks], sum(each.tokens for each in breaks))


def _loops(timeline: Timeline) -> Iterator[Finding]:
    """The same calls with the same results. A poll whose answer changes, or a test run after each edit, is work."""
    masker = Masker(timeline.session.agent)
    spelling = cache(canonical)

    def same(one: ToolUse, other: ToolUse) -> bool:
        if (one.call.name, spelling(one.call.arguments)) != (other.call.name, spelling(other.call.arguments)):
            return False
        return not (one.result and other.result) or masker.result(one.result.text) == masker.result(other.result.text)

    def repeats(step: Step, earlier: Step) -> bool:
        return 0 < len(step.uses) == len(earlier.uses) and all(map(same, step.uses, earlier.uses))

    for thread in timeline.threads:
        for period, loop in _cycles([step for step in thread.steps if step.call.outcome == "ok"], repeats):
            cycle = some_of([action(use.call) for step in loop[:period] for use in step.uses], 3)
            text = f"A loop: {cycle} ran {len(loop) // period} times with the same result"
            yield Finding("loop", text, _numbers(loop), _spent(loop[period:]))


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
    gains, spent = [], []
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
    unused, price = tokens.never_called, tokens.never_called_tokens
    if price >= max(_UNUSED_TOKENS, _UNUSED_SHARE * tokens.total):
        carriers = [step for step in timeline.steps if step.scale and step.preamble.tool_sizes.keys() & unused]
        share = percent(price / tokens.total)
        text = f"The schemas of {counted(len(unused), 'tool')} never called took {share} of input: {some_of(unused, 4)}"
        yield Finding("unused_tools", text, _numbers(carriers), price)


def _outsized_results(timeline: Timeline) -> Iterator[Finding]:
    for step in timeline.steps:
        for use in step.uses:
            if use.tokens >= _OUTSIZED_TOKENS and use.carrier:
                turn = next(
                    t for t in reversed(use.carrier.turns) if any(part is use.result for part in t.message.parts)
                )
                carriers = [later for later in timeline.steps[step.number :] if later.scale and later.carries(turn)]
                size = round(use.tokens * (use.carrier.scale or 1))
                text = f"{action(use.call)} returned {size:,} tokens, sent {counted(len(carriers), 'time')}"
                price = round(use.tokens * sum(later.scale for later in carriers))
                yield Finding("outsized_result", text, _numbers([step, *carriers]), price)


def _failures(timeline: Timeline) -> Iterator[Finding]:
    steps = [step for step in timeline.model_steps if step.call.source != "local"]
    last_sent = {(step.call.preamble, step.call.thread): step for step in steps}
    failed = [step for step in steps if step.call.outcome in ("error", "cancelled") and step.call.thread]
    if retried := [step for step in failed if last_sent[step.call.preamble, step.call.thread] is not step]:
        causes = sorted({str(step.detail.failure.status) if step.detail.failure else "hang-up" for step in retried})
        text = f"{counted(len(retried), 'request')} failed ({some_of(causes)}) and had to be sent again"
        yield Finding("retries", text, _numbers(retried), _spent(retried))
    if cut := [step for step in steps if step.call.outcome == "cut"]:
        yield Finding("cut_streams", f"{counted(len(cut), 'stream')} ended too early", _numbers(cut), _spent(cut))
