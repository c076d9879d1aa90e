"""A study's runs as a queue that several machines can share.

A slot is a run that the study wants, and a trial is one try at it, with a row of its own:

    waiting -> running -> scored (passed, failed, ...): the slot is done
                       -> unscored (outage, refused, interrupted): a new trial of the slot is waiting

Every change of state is an UPDATE that names the state it expects. So one process wins a claim, and a process that was
presumed dead cannot score a run that has since gone to another. A claim is a lease, which its owner keeps renewing. Any
process may settle a trial as interrupted once its lease has run out or its owner is gone.
"""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import msgspec
from msgspec import Struct, field
from sqlalchemy import BigInteger, ColumnElement, Connection, Row, Table, cast, func, select
from sqlalchemy.dialects import postgresql, sqlite

from proxy.base.errors import NotFound, SettingsError
from proxy.base.records import Session, now_ms
from proxy.base.variant_outline import Outline
from proxy.base.wording import some_of
from proxy.store import tables
from proxy.store.archive import Archive
from proxy.store.database import Database
from proxy.store.owner import is_gone, this_process
from proxy.store.rows import storable
from proxy.store.runs import record_run

State = Literal[
    "waiting",
    "running",
    "passed",
    "failed",  # its check
    "crashed",
    "timed_out",
    "over_limit",  # the breaker stopped it
    "outage",
    "refused",  # the upstream does not take the key or know the model
    "interrupted",
]
Flag = Literal["edited_tests", "tried_network", "sought_answers"]  # what a reader should know beside the verdict
SCORED: tuple[State, ...] = ("passed", "failed", "crashed", "timed_out", "over_limit")
UNSCORED: tuple[State, ...] = ("outage", "refused", "interrupted")  # not the agent's doing, so the run is made again
NO_SANDBOX = "none"
LEASE_MS = 90_000  # a claim that has not been renewed for so long is free

_BINDING = {"running", *SCORED}  # with one such trial, a study's conditions are fixed
_studies, _trials = tables.studies.c, tables.trials.c


class Slot(NamedTuple):
    """One run that a study wants."""

    task: str
    agent: str
    model: str  # empty for the agent's own choice
    repeat: int
    variant: str = ""  # empty for the unchanged agent


class Trial(Struct, kw_only=True):
    """One try at a slot. A slot has at most one that is waiting, running or scored."""

    study: str
    task: str
    agent: str
    model: str
    variant: str = ""
    repeat: int
    attempt: int = 1
    state: State = "waiting"
    reason: str = ""
    flags: list[Flag] = []
    session: str | None = None  # by name
    owner: str | None = None
    seen_at: int | None = None  # by the store's clock
    version: str | None = None  # of the agent as installed
    install_bytes: int | None = None

    @property
    def slot(self) -> Slot:
        return Slot(self.task, self.agent, self.model, self.repeat, self.variant)


class Conditions(Struct, kw_only=True):
    """What must stay the same for runs to be comparable."""

    tasks: dict[str, str]  # the digest of each
    agents: dict[str, str]  # the digest of each one's own command, if it has one
    variants: dict[str, str] = {}  # the digest of each
    outlines: dict[str, Outline] = {}  # `outline_of` each variant, without which the report cannot find it
    unchecked: list[str]  # tasks that have no check
    command: str = ""  # repeats the study. It is the latest that was given, without credentials.
    settings: dict[str, str] = field(name="conditions")  # by name; the field is stored as "conditions"


class Study(Struct):
    name: str
    started_at: int
    conditions: Conditions


def all_studies(database: Database) -> list[Study]:
    """The latest first."""
    with database.reading() as connection:
        rows = connection.execute(select(tables.studies).order_by(_studies.started_at.desc())).all()
    return [Study(row.name, row.started_at, msgspec.json.decode(row.terms, type=Conditions)) for row in rows]


def find_study(database: Database, name: str) -> Study:
    studies = all_studies(database)
    for study in studies:
        if study.name == name:
            return study
    known = f"it has {some_of([study.name for study in studies])}" if studies else "`shimtap study run` makes one"
    raise NotFound(f"no study '{name}' in {database.name}; {known}")


class Queue:
    """The trials of one study."""

    def __init__(self, database: Database, study: str) -> None:
        self._database = database
        self._study = study

    def trials(self) -> list[Trial]:
        query = select(tables.trials).where(_trials.study == self._study).order_by(*tables.trials.primary_key)
        with self._database.reading() as connection:
            return [_trial_of(row) for row in connection.execute(query)]

    def fixed_conditions(self) -> Conditions | None:
        """None until a run is scored or under way."""
        if any(trial.state in _BINDING for trial in self.trials()):
            return find_study(self._database, self._study).conditions
        return None

    def check_conditions(self, conditions: Conditions) -> None:
        """Raises what `register` would, but changes nothing."""
        if begun := self.fixed_conditions():
            _joined_conditions(self._study, begun, conditions)

    def register(self, conditions: Conditions, slots: Sequence[Slot]) -> None:
        """Begin the study, or add to it. Until a run is scored or under way, a corrected command replaces the plan."""
        is_this = _studies.name == self._study
        is_ours = _trials.study == self._study
        with self._database.explained(), self._database.writing() as connection:
            row = {"name": self._study, "started_at": now_ms(), "terms": _json(conditions)}
            self._add_missing(connection, tables.studies, [row])
            stored = connection.execute(select(_studies.terms).where(is_this).with_for_update()).scalar_one()
            # Locked, so that nobody claims a run between this look and the deletion.
            states = set(connection.scalars(select(_trials.state).where(is_ours).with_for_update()))
            if states & _BINDING:
                conditions = _joined_conditions(self._study, msgspec.json.decode(stored, type=Conditions), conditions)
            else:
                connection.execute(tables.trials.delete().where(is_ours, _trials.state == "waiting"))
            connection.execute(tables.studies.update().where(is_this).values(terms=_json(conditions)))
            self._add_open_trials(connection, slots)

    def claim(self, trial: Trial) -> bool:
        """Whether this process got it. `trial` holds what the claimant knows of the run that it will make."""
        known = {"session": trial.session, "version": trial.version, "install_bytes": trial.install_bytes}
        return self._change(trial, "waiting", state="running", owner=this_process(), seen_at=self._clock(), **known)

    def renew(self, trial: Trial) -> bool:
        """False if the claim has been lost."""
        return self._change(trial, "running", seen_at=self._clock())

    def settle(self, trial: Trial, state: State, reason: str = "", flags: Sequence[Flag] = ()) -> bool:
        """False if it was settled already. Its session is marked, and an unscored trial leaves a new one waiting."""
        settled = self._change(trial, "running", state=state, reason=storable(reason), flags=_json(flags), owner=None)
        if session := Archive(self._database).session_named(trial.session or ""):
            self._mark(session, state if settled else self._state_of(trial))
        return settled

    def free_abandoned(self) -> None:
        """A process of this machine is seen to be gone at once, and one of another when its lease has run out."""
        running = [_trials.study == self._study, _trials.state == "running", _trials.owner != this_process()]
        with self._database.reading() as connection:
            now = connection.execute(select(self._clock())).scalar_one()
            held = [_trial_of(row) for row in connection.execute(select(tables.trials).where(*running))]
        for trial in held:
            if now - (trial.seen_at or 0) > LEASE_MS or is_gone(trial.owner, now_ms()):
                self.settle(trial, "interrupted", "the process that was making this run is gone")

    def _mark(self, session: Session, state: State) -> None:
        if state in UNSCORED:
            session.tags["unscored"] = state
        if session.run:
            session.run.verdict = state
        record_run(self._database, session)

    def _state_of(self, trial: Trial) -> State:
        with self._database.reading() as connection:
            state: State | None = connection.scalar(select(_trials.state).where(*_row_of(trial)))
        return state or "interrupted"

    def _change(self, trial: Trial, expected: State, **values: Any) -> bool:
        update = tables.trials.update().where(*_row_of(trial), _trials.state == expected).values(values)
        with self._database.explained(), self._database.writing() as connection:
            changed = connection.execute(update).rowcount > 0
            if changed and values.get("state") in UNSCORED:
                self._add_missing(connection, tables.trials, [self._waiting(trial.slot, trial.attempt + 1)])
        return changed

    def _add_open_trials(self, connection: Connection, slots: Sequence[Slot]) -> None:
        query = select(tables.trials).where(_trials.study == self._study).order_by(_trials.attempt)
        trials = (_trial_of(row) for row in connection.execute(query))
        latest = {trial.slot: trial for trial in trials}
        rows = []
        for slot in slots:
            if slot not in latest:
                rows.append(self._waiting(slot, 1))
            elif latest[slot].state in UNSCORED:
                rows.append(self._waiting(slot, latest[slot].attempt + 1))
        self._add_missing(connection, tables.trials, rows)

    def _waiting(self, slot: Slot, attempt: int) -> dict[str, Any]:
        trial = Trial(study=self._study, attempt=attempt, **slot._asdict())
        return msgspec.structs.asdict(trial) | {"flags": _json(trial.flags)}

    def _add_missing(self, connection: Connection, table: Table, rows: list[dict[str, Any]]) -> None:
        flavour = sqlite if self._database.path else postgresql
        if rows:
            connection.execute(flavour.insert(table).on_conflict_do_nothing(), rows)

    def _clock(self) -> ColumnElement[int]:
        """The server's, where there is one, since the clocks of two machines differ."""
        if self._database.path:
            return cast(now_ms(), BigInteger)
        return cast(func.extract("epoch", func.now()) * 1000, BigInteger)


def _joined_conditions(study: str, begun: Conditions, now: Conditions) -> Conditions:
    """Tasks and agents can be added to a study. Nothing that its runs were made with can change."""
    settings = {"sandbox": NO_SANDBOX} | begun.settings  # an older study had none, and did not note its upstream
    changes = [
        *(f"the task '{name}' has changed" for name in _differing(begun.tasks, now.tasks)),
        *(f"the command or a script of '{name}' has changed" for name in _differing(begun.agents, now.agents)),
        *(f"the variant '{name}' has changed" for name in _differing(begun.variants, now.variants)),
        *(
            f"{name} was {value} and is now {now.settings[name]}"
            for name, value in settings.items()
            if now.settings.get(name, value) != value
        ),
    ]
    if changes:
        raise SettingsError(
            f"cannot go on with the study '{study}': {'; '.join(changes)}. Undo that, or use a new name"
        )
    return Conditions(
        tasks=begun.tasks | now.tasks,
        agents=begun.agents | now.agents,
        variants=begun.variants | now.variants,
        outlines=begun.outlines | now.outlines,
        command=now.command,
        unchecked=sorted({*begun.unchecked, *now.unchecked}),
        settings=now.settings | begun.settings,
    )


def _differing(before: dict[str, str], after: dict[str, str]) -> list[str]:
    """A digest has parts, joined by dots. One that an older release stored has fewer, and only those are compared."""
    return [name for name, digest in before.items() if not f"{after.get(name, digest)}.".startswith(f"{digest}.")]


def _row_of(trial: Trial) -> list[ColumnElement[bool]]:
    return [column == getattr(trial, column.name) for column in tables.trials.primary_key]


def _trial_of(row: Row[Any]) -> Trial:
    return Trial(**{**row._mapping, "flags": msgspec.json.decode(row.flags)})


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def sessions_of(archive: Archive, trials: Sequence[Trial]) -> dict[str, Session]:
    """The trials' sessions by name. Another session may take a pruned one's name, and only the tag tells which."""
    studies = {trial.session: trial.study for trial in trials if trial.session}
    named = archive.sessions_named(list(studies))
    return {name: session for name, session in named.items() if session.tags.get("study") == studies[name]}
