"""A whole study, worked out from its trials and their sessions."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime

from proxy.base.pricing import check_priced
from proxy.base.settings import Settings
from proxy.base.wording import counted, some_of
from proxy.reports.analysis.compare import ComparedRun, compared_run
from proxy.reports.analysis.study.cells import Cell, StudyRun, cell_of
from proxy.reports.analysis.study.contrast import Contrast, contrasts
from proxy.reports.analysis.timeline import read_timeline
from proxy.store.archive import Archive
from proxy.store.studies import SCORED, UNSCORED, Queue, Study, Trial, all_studies, find_study


@dataclass
class StudyReport:
    name: str
    first_run_at: datetime | None
    last_run_at: datetime | None
    conditions: dict[str, str]
    models: list[str]  # as they went upstream
    decoding: list[str]  # likewise
    priced_as: str | None
    cells: list[Cell]  # by task, then in the order of `totals`
    totals: list[Cell]
    contrasts: list[Contrast]
    warnings: list[str]
    runs: list[StudyRun]  # the unscored ones too, but none that is yet to end

    @property
    def tasks(self) -> list[str]:
        return list(dict.fromkeys(cell.task for cell in self.cells if cell.task))

    def runs_of(self, cell: Cell) -> list[StudyRun]:
        place = (cell.task, cell.agent, cell.model or "")
        return [run for run in self.runs if run.trial.slot[:3] == place]


@dataclass
class StudySummary:
    name: str
    started_at: datetime
    tasks: int
    agents: list[str]
    models: list[str]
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
    wanted = {trial.slot[:3] for trial in trials if trial.state not in UNSCORED}
    runs = [_read_run(archive, trial, settings, price_as) for trial in trials if trial.slot[:3] in wanted]
    measured = [run.measured for run in runs if run.is_scored and run.measured]
    tasks = sorted({task for task, _, _ in wanted})
    contenders = sorted({(model, agent) for _, agent, model in wanted})

    def cell(task: str | None, model: str, agent: str) -> Cell:
        own = [run for run in runs if (run.trial.model, run.trial.agent) == (model, agent)]
        return cell_of(task, agent, model, [run for run in own if task in (None, run.trial.task)])

    cells = [cell(task, *contender) for task in tasks for contender in contenders]
    models = dict.fromkeys(model for model, _ in contenders)
    by_model = {model: [run for run in runs if run.trial.model == model] for model in models}
    return StudyReport(
        name=name,
        first_run_at=min((run.started_at for run in measured), default=None),
        last_run_at=max((run.started_at for run in measured), default=None),
        conditions=study.conditions.settings,
        models=sorted({model for run in measured for model in run.models}),
        decoding=sorted({decoding for run in measured for decoding in run.decoding}),
        priced_as=price_as,
        cells=cells,
        totals=[cell(None, *contender) for contender in contenders],
        contrasts=[contrast for model, own in by_model.items() for contrast in contrasts(model, own)],
        warnings=[*_about_the_study(study, cells), *_about_the_runs(runs)],
        runs=[run for run in runs if run.trial.state in (*SCORED, *UNSCORED)],
    )


def _read_run(archive: Archive, trial: Trial, settings: Settings, price_as: str | None) -> StudyRun:
    session = archive.session_named(trial.session) if trial.session and trial.state != "running" else None
    if session is None:
        return StudyRun(trial, None, None)
    measured = compared_run(read_timeline(archive, session), settings, price_as)
    return StudyRun(trial, measured, session.run.evidence if session.run else None)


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
    for concern, applies in _CONCERNS.items():
        if agents := Counter(agent for agent, run in measured if applies(run)):
            whose = ", ".join(f"{agent} ({counted(count, 'run')})" for agent, count in agents.items())
            yield f"{concern}: {whose}"
    if unpriced := sorted({model for _, run in measured for model in run.unpriced_models}):
        yield f"no price is known for {some_of(unpriced)}; give one under [prices], or use --price-as"
