"""One run, in a process of its own, which has the run's folder, environment and output to itself.

The scheduler writes an `Assignment` to its standard input and keeps that open. When it closes, because of Ctrl-C or
because the scheduler was killed, the worker ends the agent, gives the run back and cleans up.
"""

import logging
import os
import pickle
import re
import sys
import tempfile
import threading
import time
from typing import IO

from msgspec.structs import astuple, replace

from proxy.base.errors import ShimtapError, StoreError
from proxy.base.records import Evidence, Session
from proxy.base.secrets.command import scrubbed_session, secrets_in_environment
from proxy.relay.server.call_log import log_to_stderr
from proxy.relay.upstreams.routing import Upstreams
from proxy.runner.run import Job, run_job
from proxy.runner.study import changes
from proxy.runner.study.plan import Assignment, filled
from proxy.runner.study.task import CHECK
from proxy.runner.study.verdict import Exchange, Verdict, scored_verdict, unscored_verdict
from proxy.runner.study.workspace import ScriptResult, Workspace, read_ends
from proxy.store.archive import Archive
from proxy.store.database import Database
from proxy.store.runs import record_run
from proxy.store.studies import Queue

KEPT_CHARACTERS = 32_000  # of each output, and of the diff
STOPPED = Verdict("interrupted", "the study was stopped")

_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


class Worker:
    """Sets a task up, runs the agent on it, and judges the result."""

    def __init__(self, assignment: Assignment, database: Database, stopped: threading.Event) -> None:
        self._plan = assignment.plan
        self._trial = assignment.trial
        self._space = assignment.space
        self._task = assignment.plan.tasks[assignment.trial.task]
        self._database = database
        self._stopped = stopped

    def make_run(self) -> Verdict:
        self._space.set_up(self._task, self._plan.timeout_s)
        before = changes.snapshot(self._space.work)
        if self._stopped.is_set():
            return STOPPED
        session, output, missed_calls = self._run_agent()
        assert session.run
        diff = changes.diff(before, changes.snapshot(self._space.work))  # before the check leaves files of its own

        exchanges = self._exchanges()
        unscored = unscored_verdict(session.run, exchanges)
        if missed_calls:
            unscored = Verdict("interrupted", "the store failed to record some of its calls")
        checked = None
        if not (unscored or self._stopped.is_set()):
            checked = self._space.check(self._task, self._plan.timeout_s)
        if self._stopped.is_set():
            unscored, checked = STOPPED, None

        if checked:
            session.run.check = CHECK
            session.run.check_passed = checked.exit_code == 0
        evidence = self._clean(session, Evidence(output, checked.output if checked else "", diff))
        # The reason quotes these texts, so it is taken from the clean ones.
        checked = checked and ScriptResult(checked.exit_code, evidence.check_output)
        verdict = unscored or scored_verdict(session.run, exchanges, checked, evidence.output)
        session.run.evidence = evidence
        record_run(self._database, session)
        return verdict

    def _run_agent(self) -> tuple[Session, str, int]:
        """Its session, its output, and how many calls went unrecorded."""
        plan, trial, space = self._plan, self._trial, self._space
        agent = plan.agents[trial.agent]
        launch = agent.launch(self._task.prompt, trial.model)
        tags = {"study": plan.name, "task": trial.task, "agent": trial.agent, "repeat": str(trial.repeat)}
        if trial.model:
            tags["model"] = trial.model
        job = Job(
            launch.command,
            agent=agent.name if agent.is_declared else None,
            tags=plan.tags | tags,
            timeout_s=plan.timeout_s,
            wrap=filled(plan.wrap, folder=space.work, root=space.root),
            home=space.home if plan.has_fresh_home else None,
        )
        settings = plan.settings.model_copy(update={"session": trial.session, "model": trial.model or None})
        os.chdir(space.work)
        os.environ.update(launch.environ | space.variables)
        with tempfile.TemporaryFile() as output:
            _send_output_to(output)
            tempfile.tempdir = str(space.temp)  # the files that wire the agent must be within a sandbox's reach
            try:
                outcome = run_job(settings, job)
            finally:
                tempfile.tempdir = str(space.root.parent)
            outcome.database.close()
            return outcome.session, read_ends(output), outcome.recording.missed

    def _exchanges(self) -> list[Exchange]:
        archive = Archive(self._database)
        session = archive.session_named(self._trial.session or "")
        calls = [call for call in archive.calls(session) if call.kind == "generate"] if session else []
        details = archive.details(call for call in calls if call.outcome != "ok")
        return [(call, details[call.id].failure if call.id in details else None) for call in calls]

    def _clean(self, session: Session, evidence: Evidence) -> Evidence:
        """Credentials go before the cut, which could leave half of one."""
        assert session.run
        plain = replace(evidence, output=_COLOUR.sub("", evidence.output))
        secrets = [*Upstreams(self._plan.settings, None).secrets, *secrets_in_environment(os.environ)]
        run = scrubbed_session(replace(session, run=replace(session.run, evidence=plain)), secrets).run
        assert run and run.evidence
        return Evidence(*map(_cut, astuple(run.evidence)))


def _cut(text: str) -> str:
    if len(text) <= KEPT_CHARACTERS:
        return text
    gap = "\n[shimtap left out the middle]\n"
    each = (KEPT_CHARACTERS - len(gap)) // 2
    return text[:each] + gap + text[-each:]


def _send_output_to(file: IO[bytes]) -> None:
    for descriptor in (1, 2):
        os.dup2(file.fileno(), descriptor)


def _stop_when_closed(lifeline: IO[bytes], space: Workspace, stopped: threading.Event) -> None:
    os.read(lifeline.fileno(), 1)
    stopped.set()
    while True:  # the run may be about to start one more process
        space.end_processes()
        time.sleep(0.1)


def main() -> None:
    lifeline = os.fdopen(os.dup(0), "rb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # an agent would wait for more of its prompt there
    sys.stderr = os.fdopen(os.dup(2), "w")  # our own complaints reach the scheduler, not the agent's output
    assignment: Assignment = pickle.load(lifeline)
    stopped = threading.Event()
    threading.Thread(target=_stop_when_closed, args=(lifeline, assignment.space, stopped), daemon=True).start()
    log_to_stderr(logging.WARNING)
    logging.getLogger("uvicorn.error").setLevel(logging.CRITICAL)
    os.environ.pop("SHIMTAP_DB", None)  # it may hold a password, and the agent has no use for it
    try:
        database = Database(assignment.plan.settings.db)
        try:
            verdict = Worker(assignment, database, stopped).make_run()
        except ShimtapError as error:
            verdict = STOPPED if stopped.is_set() else Verdict("interrupted", str(error))
        Queue(database, assignment.plan.name).settle(assignment.trial, verdict.state, verdict.reason)
    except StoreError as error:
        sys.exit(str(error))
    finally:
        assignment.space.remove()
