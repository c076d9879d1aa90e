"""What a study's report says in sentences."""

import math
from collections.abc import Iterator

from proxy import __version__
from proxy.base.wording import agent_name, counted, dollars, number, percent
from proxy.reports.analysis.session.breakdown import LABELS
from proxy.reports.analysis.study.cells import Cell
from proxy.reports.analysis.study.contrast import Contrast
from proxy.reports.analysis.study.report import StudyReport
from proxy.reports.rendering import costs
from proxy.store.studies import UNSCORED, State

STATES: dict[State, str] = {
    "passed": "passed",
    "failed": "failed its check",
    "crashed": "crashed",
    "timed_out": "timed out",
    "over_limit": "stopped at a limit",
    "outage": "outage, not scored",
    "refused": "refused, not scored",
    "interrupted": "interrupted, not scored",
}
METHOD = (
    "Figures are a run's median, with the range. Intervals are Wilson's, at 95%. "
    "Tokens and cost for each pass include the failed runs. Where the input tokens went is an estimate."
)

_PARTS = dict[str, str](LABELS.items(), output_tokens="output")
_WORTH_NAMING = 0.1  # a share of the gap, or a difference in the share that was cached
_USUAL = ("not set", "on", "auto")


def contender_name(report: StudyReport, cell: Cell) -> str:
    has_several_models = len({total.model for total in report.totals}) > 1
    return f"{cell.agent} on {cell.model or 'its own model'}" if has_several_models else cell.agent


def facts(report: StudyReport) -> list[tuple[str, str]]:
    """What a reader needs in order to repeat the study."""
    versions: dict[str, set[str]] = {}
    for total in report.totals:
        versions.setdefault(total.agent, set()).update(total.versions)
    days = dict.fromkeys(f"{moment:%Y-%m-%d}" for moment in (report.first_run_at, report.last_run_at) if moment)
    conditions = {name: value for name, value in report.conditions.items() if value not in _USUAL}
    forced = conditions.pop("decoding", "")
    found = {
        "date": " to ".join(days),
        "agents": ", ".join(agent_name(agent, " and ".join(sorted(known))) for agent, known in versions.items()),
        "model": ", ".join(report.models),
        "decoding": "; ".join(report.decoding) or forced,
        "settings": ", ".join(f"{name}={value}" for name, value in conditions.items()),
        "prices": report.priced_as and f"those of {report.priced_as}",
        "reported by": f"shimtap {__version__}",
    }
    return [(name, value) for name, value in found.items() if value]


def headline(report: StudyReport) -> str:
    runs = sum(total.runs for total in report.totals)
    passed = sum(total.passed for total in report.totals)
    text = f"{counted(len(report.tasks), 'task')}, {counted(runs, 'run')}, {passed:,} passed"
    if unscored := sum(run.trial.state in UNSCORED for run in report.runs):
        text += f", and {unscored:,} more that {'was' if unscored == 1 else 'were'} not scored"
    return text


def findings(report: StudyReport) -> list[tuple[str, str]]:
    """For each contrast, its subject and a paragraph."""
    has_several_models = len({total.model for total in report.totals}) > 1
    paragraphs = []
    for contrast in report.contrasts:
        sentences = list(_passes(contrast) if contrast.subject == "pass_rate" else _spending(contrast))
        if contrast.tasks < len(report.tasks):
            sentences.append(f"This is over the {counted(contrast.tasks, 'task')} for which every agent has a figure.")
        subject = "Passes" if contrast.subject == "pass_rate" else "Spending"
        where = f" on {contrast.model}" if has_several_models and contrast.model else ""
        paragraphs.append((subject + where, " ".join(sentences)))
    return paragraphs


def finding_lines(report: StudyReport) -> list[str]:
    return [f"{subject}: {text}" for subject, text in findings(report)]


def cost_notes(report: StudyReport) -> list[str]:
    priced = [run.measured for run in report.runs if run.is_scored and run.measured]
    return costs.legend([run.pricing for run in priced if run.cost is not None])


def _passes(contrast: Contrast) -> Iterator[str]:
    high, low = contrast.high, contrast.low
    if math.isclose(high.mean, low.mean):
        yield f"every agent passed {percent(high.mean)} of its runs."
        return
    best = _listed([high.agent, *high.tied_with])
    worst = _listed([low.agent, *low.tied_with])
    yield f"{best} passed {percent(high.mean)} of the runs, against {percent(low.mean)} for {worst}."
    yield _noise(contrast)


def _spending(contrast: Contrast) -> Iterator[str]:
    high, low = contrast.high, contrast.low
    if math.isclose(high.mean, low.mean):
        yield "every agent spent the same."
        return
    if contrast.subject == "cost":
        amounts = f"{dollars(high.mean)} a run against {dollars(low.mean)}"
    else:
        amounts = f"{number(high.mean)} tokens a run against {number(low.mean)}"
    yield f"{high.agent} spent the most and {low.agent} the least: a mean of {amounts}{_ratio(high.mean, low.mean)}."
    yield _noise(contrast)
    yield from _causes(contrast)


def _ratio(high: float, low: float) -> str:
    if not low:
        return ""
    return f", {high / low:.1f} times as much" if high >= 2 * low else f", {percent(high / low - 1)} more"


def _noise(contrast: Contrast) -> str:
    chance = "p < 0.001" if contrast.p_value < 0.001 else f"p = {contrast.p_value:.2g}"
    if contrast.within_noise:
        return f"That is within the noise of so few runs ({chance})."
    return f"That is more than noise ({chance})."


def _causes(contrast: Contrast) -> Iterator[str]:
    high, low = contrast.high.means, contrast.low.means
    more = {key: high[key] - low[key] for key in high if key in low}
    gap = more.get("total_tokens", 0)
    parts = sorted((key for key in _PARTS if more.get(key, 0) > 0), key=lambda key: -more[key])
    named = [f"{number(more[key])} more in {_PARTS[key]}" for key in parts if more[key] >= _WORTH_NAMING * gap]
    if gap > 0 and named:
        yield f"{contrast.high.agent} used {number(gap)} more tokens a run, with {_listed(named)}."
    elif gap <= 0 and more.get("output_tokens", 0) > 0:
        yield f"It used no more tokens in all, but {number(more['output_tokens'])} more of output, which costs more."
    if "input_tokens" in more:
        yield f"It made {_calls(high)}, against {_calls(low)}."
    if contrast.subject == "cost" and abs(more.get("cache_hit_rate", 0)) >= _WORTH_NAMING:
        yield f"{percent(high['cache_hit_rate'])} of its input was cached, against {percent(low['cache_hit_rate'])}."


def _calls(means: dict[str, float]) -> str:
    calls = round(means["model_calls"], 1)
    each = number(means["input_tokens"] / means["model_calls"])
    return f"{calls:g} {'call' if calls == 1 else 'calls'} of {each} input tokens"


def _listed(items: list[str]) -> str:
    *rest, last = items
    return f"{', '.join(rest)} and {last}" if rest else last
