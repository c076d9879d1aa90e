"""Choosing sessions by what is known of them."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import date
from typing import Literal

from sqlalchemy import ColumnElement, exists, func, or_, select

from proxy.base.days import end_ms, start_ms
from proxy.base.records import Outcome, Session
from proxy.store import tables
from proxy.store.archive import Archive
from proxy.store.rows import storable
from shims.jsonio import Malformed, dumps_text, loads_as

# A call that the client cancelled, as when the user presses Esc, did not fail.
FAILED_OUTCOMES: tuple[Outcome, ...] = ("error", "cut", "interrupted")

_STUDY = "study"  # the tag that each of a study's runs has
_RUNS_OF_A_STUDY = 5

Sieve = Callable[[Archive, list[Session]], list[Session]]

_calls, _sessions = tables.calls.c, tables.sessions.c


@dataclass
class Selection:
    """The filters of a list of sessions. An empty one lets every session through."""

    agents: list[str] = field(default_factory=list)  # any of them
    tags: list[str] = field(default_factory=list)  # all of them, each KEY or KEY=VALUE
    models: list[str] = field(default_factory=list)  # any of them, in any call
    outcome: Literal["", "ok", "failed"] = ""  # failed: a model call, the command or its check did
    since: date | None = None
    until: date | None = None  # the last day that counts
    sieve: Sieve | None = None  # for what no column tells, such as the folder that an agent names in its prompt
    study_runs: list[str] | None = None  # the ids of the only runs of studies to let through

    def sessions(self, archive: Archive, limit: int | None = None, offset: int = 0) -> list[Session]:
        """The most recently active first."""
        conditions = self._conditions(archive)
        if self.sieve:
            return self.sieve(archive, archive.sessions(*conditions))[offset:][:limit]
        return archive.sessions(*conditions, limit=limit, offset=offset)

    def thin_out_studies(self, archive: Archive) -> dict[str, int]:
        """From now on let through only each study's latest runs. Returns how many each has besides.

        Whoever asks for a tag, a folder or an outcome gets all that have it.
        """
        if self.tags or self.sieve or self.outcome:
            return {}
        query = select(_sessions.id, _sessions.tags).where(_tagged(_STUDY), *self._conditions(archive))
        runs: defaultdict[str, list[str]] = defaultdict(list)
        for session_id, tags in archive.rows(query.order_by(_sessions.last_at.desc(), _sessions.id.desc())):
            runs[_tags_in(tags).get(_STUDY, "")].append(session_id)
        self.study_runs = [session_id for ids in runs.values() for session_id in ids[:_RUNS_OF_A_STUDY]]
        return {study: len(ids) - _RUNS_OF_A_STUDY for study, ids in runs.items() if len(ids) > _RUNS_OF_A_STUDY}

    def _conditions(self, archive: Archive) -> list[ColumnElement[bool]]:
        found = [_tagged(tag) for tag in self.tags]
        if self.study_runs is not None:
            found.append(~_tagged(_STUDY) | _sessions.id.in_(self.study_runs))
        if self.agents:
            agents = list(map(storable, self.agents))
            found.append(_sessions.agent.in_(agents) | _has_call(_calls.agent.in_(agents)))
        if self.models:
            found.append(_has_call(_calls.model.in_(map(storable, self.models))))
        if self.outcome == "failed":
            found.append(_has_failure(archive))
        if self.outcome == "ok":
            found.append(~_has_failure(archive))
        if self.since:
            found.append(_sessions.last_at >= start_ms(self.since))
        if self.until:
            found.append(_sessions.started_at < end_ms(self.until))
        return found


def known_values(archive: Archive) -> dict[str, list[str]]:
    """Agents, models and tags to offer as filters."""

    def distinct(column: ColumnElement[str]) -> list[str]:
        return sorted(value for (value,) in archive.rows(select(column).distinct()) if value)

    tags = {f"{key}={value}" for stored in distinct(_sessions.tags) for key, value in _tags_in(stored).items()}
    return {"agent": distinct(_sessions.agent), "model": distinct(_calls.model), "tag": sorted(tags)}


def _tags_in(stored: str) -> dict[str, str]:
    try:
        return loads_as(stored.encode(), dict[str, str])
    except Malformed:  # reading the session names the damage
        return {}


def _has_call(*where: ColumnElement[bool]) -> ColumnElement[bool]:
    return exists().where(_calls.session_id == _sessions.id, *where)


def _has_failure(archive: Archive) -> ColumnElement[bool]:
    run = _sessions.run
    bad_exit = run.contains('"exit_code":', autoescape=True) & ~run.regexp_match('"exit_code":0[,}]')
    bad_check = run.contains('"check_passed":false', autoescape=True)
    bad_verdict = run.contains('"verdict":', autoescape=True) & ~run.contains('"verdict":"passed"', autoescape=True)
    bad_call = _has_call(_calls.kind == "generate", _calls.outcome.in_(FAILED_OUTCOMES))
    # A call whose process was killed stays pending in its row, and only the archive can tell.
    unfinished = archive.find_calls(_calls.owner.is_not(None))
    killed = _sessions.id.in_({call.session_id for call in unfinished if call.outcome == "interrupted"})
    return (run.is_not(None) & (bad_exit | bad_check | bad_verdict)) | bad_call | killed


def _tagged(tag: str) -> ColumnElement[bool]:
    """Tags are stored as compact JSON. LIKE would ignore case in SQLite, so this asks whether `replace` finds it."""
    key, equals, value = tag.partition("=")
    pair = dumps_text(storable(key)) + ":"
    if equals:
        pair += dumps_text(storable(value))
    return or_(*(func.replace(_sessions.tags, before + pair, "") != _sessions.tags for before in "{,"))
