"""Runs side by side, and repeats of one agent as a median and range."""

import statistics
from collections import defaultdict
from dataclasses import dataclass
from typing import Any, Literal

from proxy import wording
from proxy.analysis.session.breakdown import LABELS, breakdown
from proxy.analysis.session.summary import Summary, summarize
from proxy.analysis.timeline import Timeline, read_timeline
from proxy.analysis.timeline.contents import Category
from proxy.pricing import call_cost, check_priced, total_cost
from proxy.records import Session
from proxy.settings import Settings
from proxy.store.archive import Archive


class ComparedRun(Summary):
    cost: float | None
    unpriced_models: list[str]
    decoding: list[str]  # each distinct setting that went upstream with a main turn
    breakdown: dict[Category, int]  # of input tokens, estimated

    @property
    def parts(self) -> int:
        return sum(self.breakdown.values())

    def figure(self, key: str) -> Any:
        return self.breakdown[key] if key in self.breakdown else getattr(self, key)


Unit = Literal["count", "share", "dollars", "milliseconds", "bytes"]


@dataclass(frozen=True)
class Measure:
    """A figure by which runs are compared."""

    key: str
    label: str
    unit: Unit = "count"
    estimated: bool = False  # a part of the input tokens, which no upstream counts


MEASURES = (
    Measure("model_calls", "model calls"),
    Measure("failed_calls", "failed calls"),
    Measure("tool_calls", "tool calls"),
    Measure("plan_calls", "plan calls"),
    Measure("subagents", "subagents"),
    Measure("input_tokens", "input tokens"),
    *(Measure(key, label, estimated=True) for key, label in LABELS.items()),
    Measure("parts", "all parts", estimated=True),
    Measure("cached_tokens", "cached tokens"),
    Measure("cache_write_tokens", "cache write tokens"),
    Measure("output_tokens", "output tokens"),
    Measure("reasoning_tokens", "reasoning tokens"),
    Measure("total_tokens", "total tokens"),
    Measure("cache_hit_rate", "cache hit rate", "share"),
    Measure("cost", "cost", "dollars"),
    Measure("ttfb_ms", "first byte (median)", "milliseconds"),
    Measure("total_ms", "model time", "milliseconds"),
    Measure("wall_ms", "wall time", "milliseconds"),
    Measure("peak_memory_bytes", "peak memory", "bytes"),
)


@dataclass
class Spread:
    n: int  # runs for which the figure is known
    median: float
    low: float
    high: float


@dataclass
class Group:
    agent: str | None
    n: int
    checked: int
    passed: int
    figures: dict[str, Spread | None]


@dataclass
class Comparison:
    runs: list[ComparedRun]
    groups: list[Group]  # one for each agent
    warnings: list[str]

    @property
    def has_repeats(self) -> bool:
        return len(self.groups) < len(self.runs)


def compare(archive: Archive, sessions: list[Session], settings: Settings, price_as: str | None = None) -> Comparison:
    check_priced(price_as, settings)
    distinct = {session.id: session for session in sessions}.values()
    runs = [_run(read_timeline(archive, session), settings, price_as) for session in distinct]
    by_agent: defaultdict[str | None, list[ComparedRun]] = defaultdict(list)
    for run in runs:
        by_agent[run.agent].append(run)
    return Comparison(runs, [_group(agent, repeats) for agent, repeats in by_agent.items()], _warnings(runs))


def _run(timeline: Timeline, settings: Settings, price_as: str | None) -> ComparedRun:
    steps = timeline.model_steps
    costs = [call_cost(step.call, settings, price_as) for step in steps]
    unpriced = [step.call for step, cost in zip(steps, costs, strict=True) if cost is None]
    turns = timeline.answered_turns
    sent = {" ".join(f"{name}={value:g}" for name, value in sorted(step.detail.sent.items())) for step in turns}
    return ComparedRun(
        **dict(summarize(timeline.session, [step.call for step in timeline.steps])),
        cost=total_cost(costs),
        unpriced_models=sorted({call.model or "unnamed" for call in unpriced if call.usage.total_tokens}),
        decoding=sorted(setting or "the provider's defaults" for setting in sent),
        breakdown=breakdown(steps).categories,
    )


def _group(agent: str | None, runs: list[ComparedRun]) -> Group:
    figures: dict[str, Spread | None] = {}
    for measure in MEASURES:
        known = [value for run in runs if (value := run.figure(measure.key)) is not None]
        figures[measure.key] = Spread(len(known), statistics.median(known), min(known), max(known)) if known else None
    checks = [run.check_passed for run in runs if run.check_passed is not None]
    return Group(agent, len(runs), len(checks), sum(checks), figures)


def _warnings(runs: list[ComparedRun]) -> list[str]:
    found = []
    for what, used in (("model", [run.models for run in runs]), ("decoding", [run.decoding for run in runs])):
        if len(distinct := sorted({" + ".join(sorted(each)) for each in used if each})) > 1:
            found.append(f"the runs differ in {what}: {'; '.join(distinct)}")
    concerns = {
        "some calls have no usage, so token totals are too low": [
            r for r in runs if r.calls_without_usage > r.failed_calls
        ],
        "replayed calls cost nothing and take no real time": [run for run in runs if run.replayed_calls],
        "the command or its check failed": [run for run in runs if run.exit_code or run.check_passed is False],
    }
    found += [f"{text}: {wording.some_of([run.session for run in these])}" for text, these in concerns.items() if these]
    if unpriced := sorted({model for run in runs for model in run.unpriced_models}):
        found.append(f"no price is known for {wording.some_of(unpriced)}; give one under [prices], or use --price-as")
    return found
