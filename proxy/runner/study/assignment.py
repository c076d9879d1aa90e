"""One run: set the task up, run the agent on it, and judge the result."""

import os
import re
from contextlib import closing
from dataclasses import dataclass, replace

from proxy.base.errors import ShimtapError
from proxy.base.records import Call, Detail, Evidence, Session
from proxy.base.secrets.command import scrubbed_evidence
from proxy.base.variant import BASELINE
from proxy.runner.commands import files_named
from proxy.runner.output import Output
from proxy.runner.run import Job, JobResult, run_job
from proxy.runner.study import changes, flags
from proxy.runner.study.order import Order, Site
from proxy.runner.study.plan import Plan
from proxy.runner.study.tasks.task import NoVerdict
from proxy.runner.study.verdict import Verdict, exchanges_of, scored_verdict, unscored_verdict
from proxy.runner.workspace import ScriptResult, Workspace
from proxy.store.archive import Archive
from proxy.store.runs import record_run
from proxy.store.studies import Flag, Trial

KEPT_CHARACTERS = 32_000  # of each output, and of the diff
STOPPED = Verdict("interrupted", "the study was stopped")

_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


@dataclass(frozen=True, slots=True)
class _Traces:
    """What the agent left."""

    session: Session
    calls: list[Call]
    details: dict[str, Detail]
    output: str  # without credentials
    before: changes.Snapshot
    after: changes.Snapshot


@dataclass(frozen=True)
class Assignment(Order[Verdict]):
    trial: Trial

    @classmethod
    def of(cls, plan: Plan, trial: Trial) -> "Assignment":
        tags = {"study": plan.name, "task": trial.task, "agent": trial.agent, "repeat": str(trial.repeat)}
        if trial.model:
            tags["model"] = trial.model
        if plan.variants:
            tags["variant"] = trial.variant or BASELINE
        return cls(replace(plan.only(trial.task, trial.variant), tags=plan.tags | tags), trial)

    def carry_out(self, site: Site) -> Verdict:
        try:
            verdict = self._make_run(site)
        except ShimtapError as error:
            verdict = STOPPED if site.stopped.is_set() else Verdict("interrupted", str(error))
        return replace(verdict, reason=site.space.scrubbed(verdict.reason))

    def _make_run(self, site: Site) -> Verdict:
        job = self._set_up(site)
        before = changes.snapshot(site.space.work)
        if site.stopped.is_set():
            return STOPPED
        result, printed = self._run_agent(job)
        output = scrubbed_evidence(printed, site.space.secrets)
        with closing(result.database):
            archive = Archive(result.database)
            stored = archive.session_named(result.session.name)
            calls = archive.calls(stored) if stored else []
            after = changes.snapshot(site.space.work)  # before the check leaves files of its own
            traces = _Traces(result.session, calls, archive.details(calls), output, before, after)
            checked = None
            try:
                if result.recording.missed:
                    raise ShimtapError("the store failed to record some of its calls")
                verdict, checked = self._judge(site, traces)
            finally:
                _note_evidence(traces, checked, site.space)
                record_run(result.database, result.session)
            return replace(verdict, flags=self._flags(archive, traces, checked, site.space))

    def _set_up(self, site: Site) -> Job:
        plan, task, spec = self.plan, self.task, self.plan.agents[self.trial.agent]
        launch = spec.launch(task.prompt, self.trial.model)
        job = self.enter_with(site, spec)
        task.set_up(site.space, plan.timeout_for(task))
        for variant in plan.variants.values():
            if variant.files:
                task.add_files(site.space, variant.files)
        return replace(
            job,
            command=launch.command,
            agent=spec.name if spec.is_declared else None,
            label=spec.name,
            tags=plan.tags,
            timeout_s=plan.timeout_for(task),
            environ=launch.environ,
            readable=tuple(files_named(spec.command)),
        )

    def _run_agent(self, job: Job) -> tuple[JobResult, str]:
        trial = self.trial
        own = {"session": trial.session, "model": trial.model or None, "variant": self.plan.variants.get(trial.variant)}
        with Output() as output:
            for descriptor in (1, 2):
                os.dup2(output.descriptor, descriptor)
            result = run_job(self.plan.settings.model_copy(update=own), job)
            return result, _COLOUR.sub("", output.text())

    def _judge(self, site: Site, traces: _Traces) -> tuple[Verdict, ScriptResult | None]:
        run, space, task = traces.session.run, site.space, self.task
        assert run
        exchanges, output = exchanges_of(traces.calls, traces.details), traces.output
        if site.stopped.is_set():
            return STOPPED, None
        space.check_sound()
        if unscored := unscored_verdict(run, exchanges, output, is_walled=space.sandbox is not None):
            return unscored, None
        try:
            checked = task.check(space, self.plan.timeout_for(task)) if task.has_check else None
        except NoVerdict:
            if scored_verdict(run, exchanges, None, output).state == "passed":
                raise
            checked = None  # it has failed whatever the check says, and must not get another try
        if site.stopped.is_set():
            return STOPPED, None
        space.check_sound()
        if checked:
            run.check, run.check_passed = task.check_name, checked.exit_code == 0
        return scored_verdict(run, exchanges, checked, output), checked

    def _flags(
        self, archive: Archive, traces: _Traces, checked: ScriptResult | None, space: Workspace
    ) -> tuple[Flag, ...]:
        task, details = self.task, traces.details
        turns = [call for call in traces.calls if call.kind == "generate" and call.purpose in ("main", "subagent")]
        actions = flags.actions_in(reply for call in turns if (reply := details[call.id].reply))
        last = archive.request(turns[-1]) if turns else None
        results = [result.text for message in (last.messages if last else []) for result in message.results]
        if self.plan.agents[self.trial.agent].agent is None:  # a known agent also complains of its own telemetry
            results.append(traces.output)
        was_tampered_with = checked is not None and checked.was_tampered_with
        found: dict[Flag, bool] = {
            "edited_tests": was_tampered_with or flags.has_edited_tests(task, traces.before, traces.after),
            "tried_network": flags.has_tried_network(actions, results, details.values()),
            "sought_answers": flags.has_sought_answers(task, actions, traces.before | traces.after, space.root),
        }
        return tuple(flag for flag, is_raised in found.items() if is_raised)


def _note_evidence(traces: _Traces, checked: ScriptResult | None, space: Workspace) -> None:
    """Keep the outputs and the diff. They are scrubbed before they are cut, or half a credential could stay."""
    assert traces.session.run
    diff = scrubbed_evidence(changes.diff(traces.before, traces.after), space.secrets)
    traces.session.run.evidence = Evidence(_cut(traces.output), _cut(checked.output if checked else ""), _cut(diff))


def _cut(text: str) -> str:
    if len(text) <= KEPT_CHARACTERS:
        return text
    gap = "\n[shimtap left out the middle]\n"
    each = (KEPT_CHARACTERS - len(gap)) // 2
    return text[:each] + gap + text[-each:]
