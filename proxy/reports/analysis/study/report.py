"""A whole study, worked out from its trials and their sessions."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property

from proxy.base.pricing import check_priced
from proxy.base.settings import Settings
from proxy.base.wording import counted, some_of
from proxy.reports.analysis.compare import ComparedRun
from proxy.reports.analysis.study.cells import Cell, Contender, StudyRun, cell_of, grouped
from proxy.reports.analysis.study.contrast import Contrast, contrasts
from proxy.reports.analysis.study.effects import Effect, effects
from proxy.reports.analysis.study.reading import read_runs
from proxy.store.archive import Archive
from proxy.store.studies import SCORED, UNSCORED, Conditions, Queue, Study, all_studies, find_study


@dataclass
class StudyReport:
    name: str
    first_run_at: datetime | None
    last_run_at: datetime | None
    conditions: Conditions
    models: list[str]  # as they went upstream
    decoding: list[str]  # likewise
    priced_as: str | None
    cells: list[Cell]  # by task, then in the order of `totals`
    totals: list[Cell]
    effects: list[Effect]
    contrasts: list[Contrast]
    warnings: list[str]
    runs: list[StudyRun]  # the unscored ones too, but none that is yet to end

    @property
    def tasks(self) -> list[str]:
        return list(dict.fromkeys(cell.task for cell in self.cells if cell.task))

    @property
    def has_several_models(self) -> bool:
        return len({total.model for total in self.totals}) > 1

    def runs_of(self, cell: Cell) -> list[StudyRun]:
        return self._by_cell[cell.task, cell.agent, cell.model or "", cell.variant]

    @cached_property
    def _by_cell(self) -> dict[tuple[str | None, ...], list[StudyRun]]:
        return grouped(self.runs, lambda run: (*run.trial.slot[:3], run.variant))


@dataclass
class StudySummary:
    name: str
    started_at: datetime
    tasks: int
    agents: list[str]
    models: list[str]
    variants: list[str]
    wanted: int
    runs: int
    passed: int


def study_summaries(archive: Archive) -> list[StudySummary]:
    def summary(study: Study) -> StudySummary:
        trials = [trial for trial in Queue(archive.database, study.name).trials() if trial.state not in UNSCORED]
        return StudySummary(
            name=study.name,
            started_at=datetime.fromtimestamp(study.started_at / 1000, UTC),
            tasks=len({trial.task for trial in trials}),
            agents=sorted({trial.agent for trial in trials}),
            models=sorted({trial.model for trial in trials if trial.model}),
            variants=sorted({trial.variant for trial in trials if trial.variant}),
            wanted=len(trials),
            runs=sum(trial.state in SCORED for trial in trials),
            passed=sum(trial.state == "passed" for trial in trials),
        )

    return [summary(study) for study in all_studies(archive.database)]


def study_report(archive: Archive, name: str, settings: Settings, price_as: str | None = None) -> StudyReport:
    check_priced(price_as, settings)
    study = find_study(archive.database, name)
    trials = Queue(archive.database, name).trials()
    # What a corrected command left out is no part of the study, though its runs were tried.
    wanted = {(trial.task, Contender.of(trial)) for trial in trials if trial.state not in UNSCORED}
    trials = [trial for trial in trials if (trial.task, Contender.of(trial)) in wanted]
    runs = read_runs(archive, trials, study.conditions.outlines, settings, price_as)
    measured = [run.measured for run in runs if run.is_scored and run.measured]
    tasks = sorted({task for task, _ in wanted})
    contenders = sorted({who for _, who in wanted})
    by_contender = grouped(runs, lambda run: Contender.of(run.trial))
    by_cell = grouped(runs, lambda run: (run.trial.task, Contender.of(run.trial)))
    by_model = grouped(runs, lambda run: run.trial.model)
    scored = {who: [run for run in by_contender[who] if run.is_scored] for who in contenders}
    cells = [cell_of(task, who, by_cell[task, who]) for task in tasks for who in contenders]
    return StudyReport(
        name=name,
        first_run_at=min((run.started_at for run in measured), default=None),
        last_run_at=max((run.started_at for run in measured), default=None),
        conditions=study.conditions,
        models=sorted({model for run in measured for model in run.models}),
        decoding=sorted({decoding for run in measured for decoding in run.decoding}),
        priced_as=price_as,
        cells=cells,
        totals=[cell_of(None, who, by_contender[who]) for who in contenders],
        effects=effects(scored, study.conditions.outlines),
        contrasts=[contrast for model in sorted(by_model) for contrast in contrasts(model, by_model[model])],
        warnings=[*_about_the_study(study, cells), *_about_the_runs(runs), *_told_no_model(study, runs, settings)],
        runs=[run for run in runs if run.trial.state in (*SCORED, *UNSCORED)],
    )


def _about_the_study(study: Study, cells: list[Cell]) -> Iterator[str]:
    if pending := sum(cell.pending for cell in cells):
        yield f"the study is not finished, with {counted(pending, 'run')} still to make"
    if len({cell.runs for cell in cells}) > 1:
        yield "the cells differ in their number of runs, so the totals are over different work"
    elif cells and cells[0].runs == 1:
        yield "each cell is one run, so it shows nothing of how an agent varies; raise --repeat"
    if study.conditions.unchecked:
        yield f"with no check.sh, a run passes if the agent exits with 0: {some_of(study.conditions.unchecked)}"
    if any(cell.model is None for cell in cells):
        yield "no --model was given, so each agent chose its own"


_CONCERNS: dict[str, Callable[[ComparedRun], object]] = {
    "runs that made no model call are in no median": lambda run: not run.model_calls,
    "tokens are too low in runs with a call that ended early or had no usage": lambda run: run.incomplete_calls,
    "a fallback upstream answered in some runs": lambda run: run.fallbacks,
    "tool results were trimmed to fit the window in some runs": lambda run: run.trims,
}


def _about_the_runs(runs: list[StudyRun]) -> Iterator[str]:
    scored = [run for run in runs if run.is_scored]
    measured = [(run.trial.agent, run.measured) for run in scored if run.measured]
    if pruned := len(scored) - len(measured):
        yield f"pruning has left only the verdict of {counted(pruned, 'run')}"
    if flagged := sum(run.passed and bool(run.trial.flags) for run in scored):
        yield f"{counted(flagged, 'run')} passed with a flag; look at the flagged runs before you trust the passes"
    for concern, applies in _CONCERNS.items():
        if agents := Counter(agent for agent, run in measured if applies(run)):
            whose = ", ".join(f"{agent} ({counted(count, 'run')})" for agent, count in agents.items())
            yield f"{concern}: {whose}"
    if unpriced := sorted({model for _, run in measured for model in run.unpriced_models}):
        yield f"no price is known for {some_of(unpriced)}; give one under [prices], or use --price-as"


def _told_no_model(study: Study, runs: list[StudyRun], settings: Settings) -> Iterator[str]:
    """A command of the user's own has a digest. One that the config declares is told its model by that table."""

    def was_told(run: StudyRun) -> bool:
        command = " ".join(run.measured.command or ()) if run.measured else ""
        return not command or bool(re.search(rf"(?<![\w.-]){re.escape(run.trial.model)}(?![\w.-])", command))

    custom = {agent for agent, digest in study.conditions.agents.items() if digest and agent not in settings.agents}
    given_a_model = [run for run in runs if run.trial.model and run.trial.agent in custom]
    if agents := sorted({run.trial.agent for run in given_a_model if not was_told(run)}):
        yield (
            f"the command of {some_of(agents)} has no {{model}}, so the agent was told no model: "
            "its calls went to the study's model, but it may have written them for another"
        )
