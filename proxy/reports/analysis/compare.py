"""Runs side by side, and groups of them as a median and range."""

import statistics
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from msgspec import structs

from proxy.base.errors import NotFound
from proxy.base.pricing import call_cost, check_priced
from proxy.base.records import LIMIT_REACHED, Call, Session
from proxy.base.settings import Settings
from proxy.base.wording import exact, some_of
from proxy.reports.analysis.kept import kept
from proxy.reports.analysis.session.breakdown import LABELS, breakdown
from proxy.reports.analysis.session.cost import Caveat, Cost, cost_of, no_price_warning, unpriced_models
from proxy.reports.analysis.session.summary import Summary, agent_of, summary_of
from proxy.reports.analysis.timeline import Step, Timeline, read_timeline
from proxy.reports.analysis.timeline.contents import Category
from proxy.store.archive import Archive
from proxy.store.selection import Selection
from proxy.store.studies import SCORED

Unit = Literal["count", "share", "dollars", "milliseconds", "bytes"]


@dataclass(frozen=True)
class Measure:
    """A figure by which runs are compared."""

    key: str
    label: str
    unit: Unit = "count"
    estimated: bool = False  # a part of the input tokens, which no upstream counts

    @property
    def column(self) -> str:
        """The measure's heading in a CSV file."""
        return f"estimated_{self.key}_tokens" if self.estimated else self.key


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
    Measure("repairs", "repairs"),
    Measure("trims", "trimmed calls"),
)
_OF_SPENDING = {"total_tokens", "input_tokens", "output_tokens", "model_calls", "cache_hit_rate", *LABELS}
# What a gap in spending is explained by. The last three are in no table.
EXPLAINING = (
    *(measure for measure in MEASURES if measure.key in _OF_SPENDING),
    Measure("counted_calls", "calls with a token count"),
    Measure("input_cost", "cost of input", "dollars"),
    Measure("output_cost", "cost of output", "dollars"),
)


class ComparedRun(Summary):
    """A session's summary, with what only a comparison needs. A call that the breaker refused is no model call here."""

    refused_calls: int  # by the breaker
    changed_calls: int  # replayed with other text than the recording counted
    output_cost: float | None
    unpriced_models: list[str]
    decoding: list[str]  # each distinct setting that went upstream with a main turn
    breakdown: dict[Category, int]  # of input tokens, estimated
    check: str | None  # the command, whether or not the run got as far as it

    @property
    def parts(self) -> int:
        return sum(self.breakdown.values())

    @property
    def counted_calls(self) -> int:
        return self.model_calls - self.calls_without_usage

    @property
    def input_cost(self) -> float | None:
        if self.cost is None or self.output_cost is None:
            return None
        return round(self.cost - self.output_cost, 8)

    @property
    def passed(self) -> bool | None:
        """None if it has no check, or has not come to it. A run that timed out has not passed."""
        if self.verdict:
            return self.verdict == "passed" if self.verdict in SCORED else None
        if self.check and self.timed_out:
            return False
        return self.check_passed

    @property
    def failed_by_itself(self) -> bool:
        if self.timed_out or self.verdict == "over_limit":
            return False
        return bool(self.exit_code) or self.passed is False

    def figure(self, measure: Measure) -> float | None:
        if measure.estimated and not self.parts:
            return None  # no call was answered, so these are as unknown as the real counts
        if measure.key in self.breakdown:
            return self.breakdown[measure.key]
        value: float | None = getattr(self, measure.key)
        return value

    def value_of(self, name: str) -> str | None:
        """A tag's value. `agent`, `model` and `variant` stand for themselves where there is no such tag."""
        built_in = {"agent": self.agent, "model": next(iter(self.models), None), "variant": self.variant}
        return self.tags.get(name, built_in.get(name))


@dataclass
class Spread:
    n: int  # runs for which the figure is known
    median: float
    low: float
    high: float


@dataclass
class Group:
    """The runs that agree in all that the comparison groups by."""

    by: dict[str, str | None]
    agent: str | None  # null too if they have several
    n: int
    checked: int
    passed: int
    cost_caveats: list[Caveat]
    figures: dict[str, Spread | None]


@dataclass
class Comparison:
    runs: list[ComparedRun]
    groups: list[Group]
    warnings: list[str]
    by: list[str]
    priced_as: str | None

    @property
    def has_repeats(self) -> bool:
        return len(self.groups) < len(self.runs)


def chosen_sessions(archive: Archive, references: list[str], agents: list[str], tags: list[str]) -> list[Session]:
    """The named sessions, and then those of these agents and with these tags, the oldest first."""
    sessions = [archive.session(reference) for reference in references]
    if agents or tags:
        tagged = Selection(tags=tags).sessions(archive)
        matching = [session for session in tagged if not agents or agent_of(session) in agents]
        if not matching:
            raise NotFound(f"no session matches {' and '.join([*tags, *agents])}; `shimtap sessions` lists them")
        sessions += sorted(matching, key=lambda session: (session.started_at, session.id))
    return sessions


def compare(
    archive: Archive, sessions: list[Session], settings: Settings, price_as: str | None = None, by: Sequence[str] = ()
) -> Comparison:
    """`by` names the tags to group by. The default is the agent."""
    check_priced(price_as, settings)
    runs = list(compared_runs(archive, sessions, settings, price_as).values())
    for name in by:
        if runs and all(run.value_of(name) is None for run in runs):
            known = sorted({"agent", "model", *(tag for run in runs for tag in run.tags)})
            raise NotFound(f"none of these sessions has a tag '{name}'; they can be grouped by {some_of(known, 10)}")
    members: defaultdict[tuple[str | None, ...], list[ComparedRun]] = defaultdict(list)
    for run in runs:
        values = tuple(map(run.value_of, by)) if by else (run.agent,)
        members[values].append(run)
    names = list(by) or ["agent"]
    groups = [group_of(dict(zip(names, values, strict=True)), alike) for values, alike in members.items()]
    return Comparison(runs, groups, list(_warnings(runs, list(members.values()))), names, price_as)


def compared_runs(
    archive: Archive, sessions: list[Session], settings: Settings, price_as: str | None = None
) -> dict[str, ComparedRun]:
    """Each session's figures for a comparison, by session id."""

    def derive(session: Session) -> ComparedRun:
        return compared_run(read_timeline(archive, session), settings, price_as)

    return kept(archive, sessions, settings, f"run {price_as or ''}", ComparedRun, derive)


def compared_run(timeline: Timeline, settings: Settings, price_as: str | None = None) -> ComparedRun:
    calls = [step.call for step in timeline.model_steps]
    # A run that got no reply has spent nothing, but $0.00 would make it the cheapest way to do the task.
    has_cost = any(step.answered or step.call.usage.total_tokens for step in timeline.model_steps)
    cost = cost_of(calls, settings, price_as) if has_cost else Cost()
    is_by_token = cost.without_estimate is not None and "billed" not in cost.caveats  # a bill is one figure
    admitted = [step for step in timeline.steps if not _was_refused(step)]
    summary = summary_of(replace(timeline, steps=admitted), cost)
    summary.requests = len(timeline.steps)
    return ComparedRun(
        **dict(summary),
        refused_calls=len(timeline.steps) - len(admitted),
        changed_calls=sum(step.has_other_text for step in timeline.model_steps),
        output_cost=_output_cost(calls, settings, price_as) if is_by_token else None,
        unpriced_models=unpriced_models(calls, settings, price_as),
        decoding=sorted(set(map(_decoding, timeline.answered_turns))),
        breakdown=breakdown(timeline.model_steps).categories,
        check=timeline.session.run.check if timeline.session.run else None,
    )


def _was_refused(step: Step) -> bool:
    """Whether the breaker refused the call before any model was asked. An agent may retry that many times."""
    failure = step.detail.failure
    return step.call.source == "local" and failure is not None and failure.code == LIMIT_REACHED


def _output_cost(calls: list[Call], settings: Settings, price_as: str | None) -> float:
    """The cost of the output, as a difference, since its price can depend on the length of the input."""

    def of_output(call: Call) -> float:
        whole = call_cost(call, settings, price_as) or 0
        return whole - (call_cost(structs.replace(call, output_tokens=0), settings, price_as) or 0)

    return round(sum(of_output(call) for call in calls if call.output_tokens), 8)


def group_of(by: dict[str, str | None], runs: list[ComparedRun]) -> Group:
    """A run that made no model call counts against the passes, but its zeros would flatter every median."""
    began = [run for run in runs if run.model_calls]
    verdicts = [run.passed for run in runs if run.passed is not None]
    agents = {run.agent for run in runs}
    return Group(
        by=by,
        agent=agents.pop() if len(agents) == 1 else None,
        n=len(runs),
        checked=len(verdicts),
        passed=sum(verdicts),
        cost_caveats=sorted({caveat for run in runs if run.cost is not None for caveat in run.pricing.caveats}),
        figures={measure.key: _spread([run.figure(measure) for run in began]) for measure in MEASURES},
    )


def _spread(values: list[float | None]) -> Spread | None:
    known = [value for value in values if value is not None]
    return Spread(len(known), statistics.median(known), min(known), max(known)) if known else None


def _decoding(step: Step) -> str:
    settings = [f"{name}={exact(value)}" for name, value in sorted(step.detail.sent.items())]
    return " ".join(settings) or "the provider's defaults"


_SHOULD_AGREE: dict[str, Callable[[ComparedRun], str | None]] = {
    "model": lambda run: " + ".join(sorted(run.models)),
    "decoding": lambda run: " + ".join(run.decoding),
    "kind of login": lambda run: run.login,
}
_CONCERNS: dict[str, Callable[[ComparedRun], object]] = {
    "some calls have no usage or ended early, so token totals are too low": lambda run: run.incomplete_calls,
    "no model call was made, so these are in no median": lambda run: not run.model_calls,
    "a fallback upstream answered some calls": lambda run: run.fallbacks,
    "tool results were trimmed to fit the window": lambda run: run.trims,
    "replayed calls cost nothing and take no real time": lambda run: run.replayed_calls,
    "replayed with changed text, so the totals are the recording's and only the estimated parts show the change": (
        lambda run: run.changed_calls
    ),
    "stopped at a limit, and the calls that it refused are not counted": lambda run: run.refused_calls,
    "timed out": lambda run: run.timed_out,
    "stopped at a limit": lambda run: run.verdict == "over_limit",
    "the command or its check failed": lambda run: run.failed_by_itself,
}


def _warnings(runs: list[ComparedRun], groups: list[list[ComparedRun]]) -> Iterator[str]:
    for what, value_of in _SHOULD_AGREE.items():
        values = sorted(set(filter(None, map(value_of, runs))))
        if len(values) > 1:
            yield f"the runs differ in {what}: {'; '.join(values)}"
    for name in ("agent", "variant"):
        if any(len({getattr(run, name) for run in group}) > 1 for group in groups):
            yield f"some groups mix {name}s; group by {name} too, to keep them apart"
    for concern, applies in _CONCERNS.items():
        if names := [run.session for run in runs if applies(run)]:
            yield f"{concern}: {some_of(names)}"
    if unpriced := sorted({model for run in runs for model in run.unpriced_models}):
        yield no_price_warning(unpriced)
