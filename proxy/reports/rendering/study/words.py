"""What a study's report says in sentences."""

import math
from collections.abc import Iterator

from proxy import __version__
from proxy.base.wording import agent_name, counted, dollars, listed, number, p_value, percent
from proxy.reports.analysis.study.cells import Cell, StudyRun
from proxy.reports.analysis.study.contrast import Contrast
from proxy.reports.analysis.study.report import StudyReport
from proxy.reports.rendering import costs
from proxy.reports.rendering.gap import gap_causes
from proxy.store.studies import UNSCORED, Flag

FLAGS: dict[Flag, str] = {
    "edited_tests": "edited the tests",
    "tried_network": "tried the network",
    "sought_answers": "looked for the answers",
}
METHOD = (
    "Figures are a run's median, with the range. Intervals are Wilson's, at 95%. "
    "Tokens and cost for each pass include the failed runs. Where the input tokens went is an estimate."
)

_USUAL = ("not set", "on", "auto")


def agent_label(report: StudyReport, agent: str, model: str | None) -> str:
    return f"{agent} on {model or 'its own model'}" if report.has_several_models else agent


def contender_name(report: StudyReport, cell: Cell) -> str:
    return _with_variant(report, agent_label(report, cell.agent, cell.model), cell.variant)


def run_name(report: StudyReport, run: StudyRun) -> str:
    trial = run.trial
    who = _with_variant(report, agent_label(report, trial.agent, trial.model), run.variant)
    return f"{trial.task} #{trial.repeat}, {who}"


def flags(run: StudyRun) -> list[str]:
    return [FLAGS.get(flag, flag) for flag in run.trial.flags]


def _with_variant(report: StudyReport, label: str, variant: str) -> str:
    return f"{label} ({variant})" if report.effects else label


def facts(report: StudyReport) -> list[tuple[str, str]]:
    """What a reader needs in order to repeat the study."""
    versions: dict[str, set[str]] = {}
    for total in report.totals:
        versions.setdefault(total.agent, set()).update(total.versions)
    days = dict.fromkeys(f"{moment:%Y-%m-%d}" for moment in (report.first_run_at, report.last_run_at) if moment)
    conditions = dict(report.conditions.settings)
    walls = {name: conditions.pop(name, "not recorded") for name in ("upstream", "sandbox", "network")}
    forced = conditions.pop("decoding", "")
    found = {
        "date": " to ".join(days),
        "agents": ", ".join(agent_name(agent, " and ".join(sorted(known))) for agent, known in versions.items()),
        "model": ", ".join(report.models),
        "decoding": "; ".join(report.decoding) or forced,
        **walls,
        "settings": ", ".join(f"{name}={value}" for name, value in conditions.items() if value not in _USUAL),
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
    paragraphs = []
    for contrast in report.contrasts:
        sentences = list(_passes(contrast) if contrast.subject == "pass_rate" else _spending(contrast))
        if contrast.tasks < len(report.tasks):
            sentences.append(f"This is over the {counted(contrast.tasks, 'task')} for which every agent has a figure.")
        if contrast.unknown:
            sentences.append(f"Figures are missing for {listed(contrast.unknown)}, so this ranks nobody first or last.")
        subject = "Passes" if contrast.subject == "pass_rate" else "Spending"
        where = f" on {contrast.model}" if report.has_several_models and contrast.model else ""
        if report.effects:
            where += " without a variant"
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
    best = listed([high.agent, *high.tied_with])
    worst = listed([low.agent, *low.tied_with])
    yield f"{best} passed {percent(high.mean)} of the runs, against {percent(low.mean)} for {worst}."
    yield _noise(contrast)


def _spending(contrast: Contrast) -> Iterator[str]:
    high, low = contrast.high, contrast.low
    if math.isclose(high.mean, low.mean):
        yield "the agents that have a figure spent the same." if contrast.unknown else "every agent spent the same."
        return
    if contrast.subject == "cost":
        amounts = f"{dollars(high.mean)} a run against {dollars(low.mean)}"
    else:
        amounts = f"{number(high.mean)} tokens a run against {number(low.mean)}"
    ranking = f"{high.agent} spent the most and {low.agent} the least"
    if contrast.unknown:
        ranking = f"in the runs that have a figure, {high.agent} spent more than {low.agent}"
    yield f"{ranking}: a mean of {amounts}{_ratio(high.mean, low.mean)}."
    yield _noise(contrast)
    yield from gap_causes(high.agent, high.means, low.means, in_cost=contrast.subject == "cost")


def _ratio(high: float, low: float) -> str:
    if not low:
        return ""
    return f", {high / low:.1f} times as much" if high >= 2 * low else f", {percent(high / low - 1)} more"


def _noise(contrast: Contrast) -> str:
    chance = p_value(contrast.p_value)
    if contrast.within_noise:
        return f"That is within the noise of so few runs ({chance})."
    return f"That is more than noise ({chance})."
