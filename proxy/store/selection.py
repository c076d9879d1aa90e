"""Choosing sessions by what is known of them."""

from dataclasses import dataclass, field
from datetime import date, datetime, time
from typing import Literal

from sqlalchemy import ColumnElement, exists, func, or_, select

from proxy.base.records import Outcome, Session
from proxy.store import tables
from proxy.store.archive import Archive
from proxy.store.rows import storable
from shims.jsonio import dumps_text

# A call that the client cancelled, as when the user presses Esc, did not fail.
FAILED_OUTCOMES: tuple[Outcome, ...] = ("error", "cut", "interrupted")

_DAY_MS = 24 * 3600 * 1000
_FIRST_DAY, _LAST_DAY = date(1971, 1, 1), date(2999, 1, 1)  # every platform has a timestamp for these

_calls, _sessions = tables.calls.c, tables.sessions.c


@dataclass
class Selection:
    """The filters of a list of sessions. An empty one lets every session through."""

    agents: list[str] = field(default_factory=list)  # any of them
    tags: list[str] = field(default_factory=list)  # all of them, each KEY or KEY=VALUE
    model: str = ""
    outcome: Literal["", "ok", "failed"] = ""  # failed: a model call, the command or its check did
    since: date | None = None
    until: date | None = None

    def sessions(self, archive: Archive, limit: int | None = None, offset: int = 0) -> list[Session]:
        return archive.sessions(*self._conditions(archive), limit=limit, offset=offset)

    def _conditions(self, archive: Archive) -> list[ColumnElement[bool]]:
        found = [_tagged(tag) for tag in self.tags]
        if self.agents:
            found.append(_sessions.agent.in_(map(storable, self.agents)))
        if self.model:
            found.append(_has_call(_calls.model == storable(self.model)))
        if self.outcome == "failed":
            found.append(_has_failure(archive))
        if self.outcome == "ok":
            found.append(~_has_failure(archive))
        if self.since:
            found.append(_sessions.last_at >= _midnight_ms(self.since))
        if self.until:
            found.append(_sessions.started_at < _midnight_ms(self.until) + _DAY_MS)
        return found


def known_values(archive: Archive, latest: int = 200) -> dict[str, list[str]]:
    """Agents, models and tags to offer as filters, from the latest sessions."""
    sessions = archive.sessions(limit=latest)
    agents = select(_sessions.agent).distinct()
    models = select(_calls.model).where(_calls.session_id.in_([session.id for session in sessions])).distinct()
    return {
        "agent": sorted(agent for (agent,) in archive.rows(agents) if agent),
        "model": sorted(model for (model,) in archive.rows(models) if model),
        "tag": sorted({f"{key}={value}" for session in sessions for key, value in session.tags.items()}),
    }


def _has_call(*where: ColumnElement[bool]) -> ColumnElement[bool]:
    return exists().where(_calls.session_id == _sessions.id, *where)


def _has_failure(archive: Archive) -> ColumnElement[bool]:
    run = _sessions.run
    bad_exit = run.contains('"exit_code":', autoescape=True) & ~run.regexp_match('"exit_code":0[,}]')
    bad_check = run.contains('"check_passed":false', autoescape=True)
    bad_call = _has_call(_calls.kind == "generate", _calls.outcome.in_(FAILED_OUTCOMES))
    # A call whose process was killed stays pending in its row, and only the archive can tell.
    unfinished = archive.find_calls(_calls.owner.is_not(None))
    killed = _sessions.id.in_({call.session_id for call in unfinished if call.outcome == "interrupted"})
    return (run.is_not(None) & (bad_exit | bad_check)) | bad_call | killed


def _tagged(tag: str) -> ColumnElement[bool]:
    """Tags are stored as compact JSON. LIKE would ignore case in SQLite, so this asks whether `replace` finds it."""
    key, equals, value = tag.partition("=")
    pair = dumps_text(storable(key)) + ":"
    if equals:
        pair += dumps_text(storable(value))
    return or_(*(func.replace(_sessions.tags, before + pair, "") != _sessions.tags for before in "{,"))


def _midnight_ms(day: date) -> int:
    day = min(max(day, _FIRST_DAY), _LAST_DAY)
    return int(datetime.combine(day, time()).timestamp() * 1000)
