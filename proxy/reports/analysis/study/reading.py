"""A study's runs, read from the store: the figures of each, and the evidence that its variant reached the model."""

from msgspec.structs import replace
from xxhash import xxh3_64_hexdigest

from proxy.base.records import Run, Session
from proxy.base.settings import Settings
from proxy.base.variant_outline import Outline
from proxy.reports.analysis.compare import compared_runs
from proxy.reports.analysis.kept import kept
from proxy.reports.analysis.study.applied import Runs, evidence_in
from proxy.reports.analysis.study.cells import Contender, StudyRun, grouped
from proxy.reports.analysis.study.sent import Sent, read_sent
from proxy.reports.analysis.timeline import read_timeline
from proxy.store.archive import Archive
from proxy.store.recording.masking import mask_text
from proxy.store.studies import Trial, sessions_of
from shims.jsonio import dumps


def read_runs(
    archive: Archive, trials: list[Trial], outlines: dict[str, Outline], settings: Settings, price_as: str | None
) -> list[StudyRun]:
    sessions = sessions_of(archive, [trial for trial in trials if trial.state != "running"])
    measured = compared_runs(archive, list(sessions.values()), settings, price_as)

    def study_run(trial: Trial) -> StudyRun:
        trial = replace(trial, reason=mask_text(trial.reason))  # it quotes the run, and reports are passed on
        session = sessions.get(trial.session or "")
        if session is None:
            return StudyRun(trial, None)
        run = session.run or Run(command=[], folder="")
        return StudyRun(trial, measured[session.id], run.evidence, run.check_passed)

    runs = list(map(study_run, trials))
    if any(trial.variant for trial in trials):
        scored = {run.measured.id: run for run in runs if run.is_scored and run.measured}
        own = [session for session in sessions.values() if session.id in scored]

        def derive(session: Session) -> Sent:
            outline = outlines.get(scored[session.id].trial.variant, Outline())
            return read_sent(archive, read_timeline(archive, session), outline, outlines.values())

        sent = kept(archive, own, settings, f"sent {xxh3_64_hexdigest(dumps(outlines))}", Sent, derive)
        _note_evidence([(run, sent[session_id]) for session_id, run in scored.items()], outlines)
    return runs


def _note_evidence(runs: list[tuple[StudyRun, Sent]], outlines: dict[str, Outline]) -> None:
    by_contender = grouped(runs, lambda each: Contender.of(each[0].trial))

    def sent_by(who: Contender) -> Runs:
        return [(run.trial.task, sent) for run, sent in by_contender.get(who, ())]

    for who, own in by_contender.items():
        if who.variant:
            evidence = evidence_in(sent_by(who), sent_by(who.baseline), outlines.get(who.variant, Outline()))
            for (run, sent), kinds in zip(own, evidence, strict=True):
                run.applied, run.edits = kinds, sent.edits
