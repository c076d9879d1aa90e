"""Keep workers busy with a study's runs until every one is made, or going on is pointless.

The loop takes a step each second, and whenever a run ends. A step settles the runs that have ended, renews the claims
of the others, frees those of dead processes, reads the queue, and claims waiting trials up to --jobs.

It stops early when the upstream refuses the key or the model, when too many runs go unscored, or at the limit of cost.
"""

import secrets
import time
from collections import Counter
from dataclasses import dataclass, field
from typing import Protocol

from msgspec.structs import replace

from proxy.base.errors import ShimtapError, StoreError
from proxy.base.wording import dollars, some_of
from proxy.runner.study.assignment import Assignment
from proxy.runner.study.installs import Install
from proxy.runner.study.plan import Plan
from proxy.runner.study.spending import Meter, Spent
from proxy.runner.study.verdict import Verdict
from proxy.runner.study.workers.errands import Errand, Workers
from proxy.store.archive import Archive
from proxy.store.database import Database
from proxy.store.rows import session_name
from proxy.store.studies import LEASE_MS, SCORED, UNSCORED, Conditions, Queue, Slot, Trial

_TICK_S = 0.05
_LOOK_S = 1  # between two looks at the store while no run ends
_RENEW_S = LEASE_MS / 1000 / 6
_STORE_PATIENCE_S = 60
_TRIES = 3  # at one run, by one command
_UNSCORED_IN_A_ROW = 8
_LONGEST_PAUSE_S = 60


@dataclass(frozen=True, slots=True)
class Progress:
    """Counts of the runs that this command wants, whoever made them."""

    wanted: int
    made: int = 0
    passed: int = 0
    running: int = 0
    spent: Spent = field(default_factory=Spent)  # by the whole study


class Display(Protocol):
    def show(self, progress: Progress) -> None: ...

    def run_ended(self, trial: Trial, progress: Progress) -> None: ...


@dataclass(frozen=True, slots=True)
class Setup:
    """A plan that its workers have been found fit for."""

    plan: Plan
    conditions: Conditions
    installs: dict[str, Install]


@dataclass(frozen=True, slots=True)
class Limits:
    jobs: int | None  # None leaves it to the workers
    total_cost: float | None


@dataclass(slots=True)
class _Claim:
    """A run that this process has under way."""

    trial: Trial
    errand: Errand[Verdict]
    renewed_at: float = field(default_factory=time.monotonic)

    def verdict(self) -> Verdict:
        try:
            return self.errand.result()
        except StoreError:
            raise  # ours, so the claim is kept and we ask again
        except ShimtapError as error:
            return Verdict("interrupted", str(error))


class Scheduler:
    """One process's share of a study. All that it knows of the others, and of earlier commands, is in the queue."""

    def __init__(self, setup: Setup, limits: Limits, workers: Workers, database: Database, display: Display) -> None:
        self._plan = plan = setup.plan
        self._conditions = setup.conditions
        self._installs = setup.installs
        self._limits = limits
        self._workers = workers
        self._queue = Queue(database, plan.name)
        self._meter = Meter(Archive(database), plan.settings)
        self._display = display
        self._order = {slot: position for position, slot in enumerate(plan.slots())}

        self._claims: list[_Claim] = []
        self._just_ended: set[str | None] = set()  # the sessions of runs that have not been shown yet
        self._tries: Counter[Slot] = Counter()  # those that went unscored
        self._unscored_in_a_row = 0
        self._paused_until = 0.0
        self.progress = Progress(len(self._order))
        self.stopped_because: str | None = None

    def run(self) -> None:
        self._queue.register(self._conditions, list(self._order))
        try:
            self._work()
        finally:
            for claim in self._claims:
                claim.errand.stop()
            self._settle(list(self._claims))
        self._update_progress()

    def stop(self, because: str) -> None:
        """Have the loop end. This is safe in a signal handler."""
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
                if any(claim.errand.has_ended for claim in self._claims):
                    break

    def _step(self) -> bool:
        """One pass of the loop. Returns False when nothing is left to do or to wait for."""
        self._settle([claim for claim in self._claims if claim.errand.has_ended])
        self._renew_claims()
        self._queue.free_abandoned()
        trials = self._update_progress()
        if self.progress.made == self.progress.wanted:
            return bool(self._claims)
        self._enforce_cost_limit()
        if sum(trial.state not in UNSCORED for trial in trials) < self.progress.wanted:
            # Another command began this study at the same moment, and replaced our waiting runs with its own.
            self._queue.register(self._conditions, list(self._order))
            return True

        waiting = [trial for trial in trials if trial.state == "waiting" and self._tries[trial.slot] < _TRIES]
        waiting.sort(key=lambda trial: (self._tries[trial.slot], self._order[trial.slot]))
        jobs = self._limits.jobs or self._workers.usual_jobs
        for trial in waiting:
            if self.stopped_because or len(self._claims) >= jobs or time.monotonic() < self._paused_until:
                break
            self._start(trial)
        # A run that another machine holds is waited for, since that machine may die.
        if not (waiting or self._claims or self.progress.running):
            self.stop(f"some runs went unscored {_TRIES} times")
        return True

    def _settle(self, claims: list[_Claim]) -> None:
        for claim in claims:
            verdict = claim.verdict()
            self._queue.settle(claim.trial, verdict.state, verdict.reason, verdict.flags)
            self._claims.remove(claim)
            self._just_ended.add(claim.trial.session)

    def _update_progress(self) -> list[Trial]:
        """Returns the trials of the runs that this command wants."""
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
        ended, self._just_ended = self._just_ended, set()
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
        if self._limits.total_cost is None:
            return
        if spent.unpriced:
            self.stop(f"--max-total-cost cannot be kept, as the cost of {some_of(sorted(spent.unpriced))} is unknown")
        elif round(spent.dollars, 9) >= self._limits.total_cost:
            self.stop(f"it has spent {dollars(spent.dollars)}, and reached --max-total-cost")

    def _renew_claims(self) -> None:
        for claim in self._claims:
            if time.monotonic() - claim.renewed_at > _RENEW_S:
                if not self._queue.renew(claim.trial):
                    claim.errand.stop()
                claim.renewed_at = time.monotonic()

    def _start(self, trial: Trial) -> None:
        install = self._installs[trial.agent]
        parts = [trial.study, trial.task[:60], trial.agent, trial.variant[:20], str(trial.repeat), secrets.token_hex(3)]
        session = session_name("-".join(filter(None, parts)))
        trial = replace(trial, session=session, version=install.version, install_bytes=install.size_bytes)
        if self._queue.claim(trial):
            self._claims.append(_Claim(trial, self._workers.start(Assignment.of(self._plan, trial))))
