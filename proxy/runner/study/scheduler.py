"""Keep workers busy with a study's runs until every one is made, or going on is pointless.

The loop takes a step each second, and whenever a worker ends. A step collects the workers that have ended, renews the
claims of the others, frees those of dead processes, reads the queue, and claims waiting trials up to --jobs. Workers
store their own verdicts; the scheduler settles a trial only if its worker died.

It stops early when the upstream refuses the key or the model, when too many runs go unscored, or at the limit of cost.
"""

import pickle
import secrets
import subprocess
import tempfile
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Protocol

from msgspec.structs import replace

from proxy.base.errors import StoreError
from proxy.base.wording import dollars, some_of
from proxy.runner.own_process import command_for
from proxy.runner.study.plan import Assignment, Plan
from proxy.runner.study.spending import Meter, Spent
from proxy.runner.study.workspace import Workspace, last_line, read_ends
from proxy.store.archive import Archive
from proxy.store.database import Database
from proxy.store.studies import LEASE_MS, SCORED, UNSCORED, Queue, Slot, Trial

_TICK_S = 0.05
_LOOK_S = 1  # between two looks at the store while no run ends
_RENEW_S = LEASE_MS / 1000 / 6
_STORE_PATIENCE_S = 60
_LEAVING_S = 20  # for a worker that has been told to stop
_TRIES = 3  # at one run, by one command
_UNSCORED_IN_A_ROW = 8
_LONGEST_PAUSE_S = 60


@dataclass(frozen=True, slots=True)
class Progress:
    """Of the runs that this command wants, whoever made them."""

    wanted: int
    made: int = 0
    passed: int = 0
    running: int = 0
    spent: Spent = field(default_factory=Spent)  # by the whole study


class Display(Protocol):
    def show(self, progress: Progress) -> None: ...

    def run_ended(self, trial: Trial, progress: Progress) -> None: ...


class _WorkerProcess:
    """A worker at one trial. It is in a session of its own, so only the scheduler gets a Ctrl-C."""

    def __init__(self, plan: Plan, trial: Trial) -> None:
        self.trial = trial
        self.renewed_at = time.monotonic()
        self._space = Workspace.create()
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (`finish` closes it)
        command = command_for("proxy.runner.study.worker")
        self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=self._log, stderr=self._log, start_new_session=True
        )
        assert self._process.stdin
        self._lifeline = self._process.stdin
        with suppress(BrokenPipeError):  # it died at once, and its log says why
            pickle.dump(Assignment(plan, trial, self._space), self._lifeline)
            self._lifeline.flush()

    @property
    def has_ended(self) -> bool:
        return self._process.poll() is not None

    def stop(self) -> None:
        with suppress(BrokenPipeError):
            self._lifeline.close()

    def finish(self) -> str:
        """Returns what to say of a worker that left its trial unsettled."""
        self.stop()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_LEAVING_S)
        self._process.kill()
        exit_code = self._process.wait()
        if self._space.root.exists():
            self._space.remove()
        with self._log:
            return f"its worker ended with code {exit_code}: {last_line(read_ends(self._log)) or 'no output'}"


class Scheduler:
    """One process's share of a study. All that it knows of the others, and of earlier commands, is in the queue."""

    def __init__(self, plan: Plan, database: Database, display: Display, jobs: int, max_cost: float | None) -> None:
        self._plan = plan
        self._queue = Queue(database, plan.name)
        self._meter = Meter(Archive(database), plan.settings)
        self._display = display
        self._jobs = jobs
        self._max_cost = max_cost
        self._order = {slot: position for position, slot in enumerate(plan.slots())}
        self._installs = {name: spec.install() for name, spec in plan.agents.items()}

        self._workers: list[_WorkerProcess] = []
        self._unsettled: list[tuple[Trial, str]] = []  # their workers have ended, and the store is yet to be asked
        self._tries: Counter[Slot] = Counter()  # those that went unscored
        self._unscored_in_a_row = 0
        self._paused_until = 0.0
        self.progress = Progress(len(self._order))
        self.stopped_because: str | None = None

    def run(self) -> None:
        self._queue.register(self._plan.conditions(), list(self._order))
        try:
            self._work()
        finally:
            for worker in self._workers:
                worker.stop()
            self._unsettled += [(worker.trial, worker.finish()) for worker in self._workers]
        self._update_progress()

    def stop(self, because: str) -> None:
        """Safe in a signal handler."""
        self.stopped_because = self.stopped_because or because

    def _work(self) -> None:
        store_seen_at = time.monotonic()
        while not self.stopped_because:
            try:
                if not self._step():
                    return
                store_seen_at = time.monotonic()
            except StoreError:
                if time.monotonic() - store_seen_at > _STORE_PATIENCE_S:
                    raise
            next_look = time.monotonic() + _LOOK_S
            while time.monotonic() < next_look and not self.stopped_because:
                time.sleep(_TICK_S)
                if any(worker.has_ended for worker in self._workers):
                    break

    def _step(self) -> bool:
        """False when nothing is left to do or to wait for."""
        for worker in [worker for worker in self._workers if worker.has_ended]:
            self._workers.remove(worker)
            self._unsettled.append((worker.trial, worker.finish()))
        self._renew_claims()
        self._queue.free_abandoned()
        trials = self._update_progress()
        if self.progress.made == self.progress.wanted:
            return bool(self._workers)
        self._enforce_cost_limit()
        if sum(trial.state not in UNSCORED for trial in trials) < self.progress.wanted:
            # Another command began this study at the same moment, and replaced our waiting runs with its own.
            self._queue.register(self._plan.conditions(), list(self._order))
            return True

        waiting = [trial for trial in trials if trial.state == "waiting" and self._tries[trial.slot] < _TRIES]
        waiting.sort(key=lambda trial: (self._tries[trial.slot], self._order[trial.slot]))
        for trial in waiting:
            if self.stopped_because or len(self._workers) >= self._jobs or time.monotonic() < self._paused_until:
                break
            self._start(trial)
        # A run that another machine holds is waited for, since that machine may die.
        if not (waiting or self._workers or self.progress.running):
            self.stop(f"some runs went unscored {_TRIES} times")
        return True

    def _update_progress(self) -> list[Trial]:
        """Returns the trials of the runs that this command wants."""
        for trial, reason in self._unsettled:
            self._queue.settle(trial, "interrupted", reason)  # a worker that lived has settled it already
        everything = self._queue.trials()
        trials = [trial for trial in everything if trial.slot in self._order]
        states = Counter(trial.state for trial in trials)
        self.progress = Progress(
            wanted=len(self._order),
            made=sum(states[state] for state in SCORED),
            passed=states["passed"],
            running=states["running"],
            spent=self._meter.read(everything),
        )
        ended = {trial.session for trial, _ in self._unsettled}
        self._unsettled.clear()
        for trial in trials:
            if trial.session in ended:
                self._learn_from(trial)
                self._display.run_ended(trial, self.progress)
        self._display.show(self.progress)
        return trials

    def _learn_from(self, trial: Trial) -> None:
        if trial.state in SCORED:
            self._unscored_in_a_row = 0
            return
        self._tries[trial.slot] += 1
        self._unscored_in_a_row += 1
        if trial.state == "refused":
            self.stop(f"the upstream refuses {trial.agent}'s calls, with {trial.reason}")
        elif self._unscored_in_a_row >= _UNSCORED_IN_A_ROW:
            self.stop(f"{self._unscored_in_a_row} runs in a row went unscored, the last by {trial.reason}")
        elif trial.state == "outage":
            self._paused_until = time.monotonic() + min(2 ** (self._unscored_in_a_row - 1), _LONGEST_PAUSE_S)

    def _enforce_cost_limit(self) -> None:
        spent = self.progress.spent
        if self._max_cost is None:
            return
        if spent.unpriced:
            self.stop(f"--max-total-cost cannot be kept, as the cost of {some_of(sorted(spent.unpriced))} is unknown")
        elif round(spent.dollars, 9) >= self._max_cost:
            self.stop(f"it has spent {dollars(spent.dollars)}, and reached --max-total-cost")

    def _renew_claims(self) -> None:
        for worker in self._workers:
            if time.monotonic() - worker.renewed_at > _RENEW_S:
                if not self._queue.renew(worker.trial):
                    worker.stop()
                worker.renewed_at = time.monotonic()

    def _start(self, trial: Trial) -> None:
        install = self._installs[trial.agent]
        session = f"{trial.study}-{trial.task[:60]}-{trial.agent}-{trial.repeat}-{secrets.token_hex(3)}"
        trial = replace(trial, session=session, version=install.version, install_bytes=install.size_bytes)
        if self._queue.claim(trial):
            self._workers.append(_WorkerProcess(self._plan, trial))
