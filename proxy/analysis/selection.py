"""Choosing sessions by what is known of them."""

from dataclasses import dataclass, field
from datetime import date, datetime, time, timedelta
from typing import Literal

from sqlalchemy import ColumnElement, exists, func, or_, select

from proxy.errors import NotFound
from proxy.records import Session
from proxy.store import tables
from proxy.store.archive import Archive
from proxy.store.rows import storable
from shims.jsonio import dumps_text

_calls, _sessions = tables.calls.c, tables.sessions.c


@dataclass
class Selection:
    agents: list[str] = field(default_factory=list)  # any of them
    tags: list[str] = field(default_factory=list)  # all of them, each KEY or KEY=VALUE
    model: str = ""
    outcome: Literal["", "ok", "failed"] = ""  # failed: a model call, the command or its check did
    since: date | None = None
    until: date | None = None

    def sessions(self, archive: Archive, limit: int | None = None, offset: int = 0) -> list[Session]:
        return archive.sessions(*self._conditions(), limit=limit, offset=offset)

    def _conditions(self) -> list[ColumnElement[bool]]:
        found = [_tagged(tag) for tag in self.tags]
        if self.agents:
            found.append(_sessions.agent.in_(map(storable, self.agents)))
        if self.model:
            found.append(_has_call(_calls.model == storable(self.model)))
        if self.outcome:
            run = _sessions.run
            bad_exit = run.contains('"exit_code":', autoescape=True) & ~run.regexp_match('"exit_code":0[,}]')
            bad_run = run.is_not(None) & (bad_exit | run.contains('"check_passed":false', autoescape=True))
            failed = bad_run | _has_call(_calls.kind == "generate", _calls.outcome.not_in(["ok", "pending"]))
            found.append(failed if self.outcome == "failed" else ~failed)
        if self.since:
            found.append(_sessions.last_at >= _midnight_ms(self.since))
        if self.until:
            found.append(
                _sessions.started_at < _midnight_ms(self.until) + timedelta(days=1) // timedelta(milliseconds=1)
            )
        return found


def chosen_sessions(archive: Archive, references: list[str], agents: list[str], tags: list[str]) -> list[Session]:
    """Those named, then those of these agents and with these tags, the oldest first."""
    sessions = [archive.session(reference) for reference in references]
    if agents or tags:
        if not (matching := Selection(agents, tags).sessions(archive)):
            raise NotFound(f"no session matches {' and '.join([*tags, *agents])}")
        sessions += sorted(matching, key=lambda session: session.started_at)
    return sessions


def known_values(archive: Archive, latest: int = 200) -> dict[str, list[str]]:
    """Agents, models and tags to offer as filters, from the latest sessions."""
    sessions = archive.sessions(limit=latest)
    models = select(_calls.model).where(_calls.session_id.in_([session.id for session in sessions])).distinct()
    return {
        "agent": sorted(row[0] for row in archive.rows(select(_sessions.agent).distinct()) if row[0]),
        "model": sorted(row[0] for row in archive.rows(models) if row[0]),
        "tag": sorted({f"{key}={value}" for session in sessions for key, value in session.tags.items()}),
    }


def _has_call(*where: ColumnElement[bool]) -> ColumnElement[bool]:
    return exists().where(_calls.session_id == _sessions.id, *where)


def _tagged(tag: str) -> ColumnElement[bool]:
    """Tags are stored as compact JSON. LIKE would ignore case in SQLite, so this asks whether `replace` finds it."""
    key, equals, value = tag.partition("=")
    pair = f"{dumps_text(storable(key))}:{dumps_text(storable(value)) if equals else ''}"
    return or_(*(func.replace(_sessions.tags, before + pair, "") != _sessions.tags for before in "{,"))


def _midnight_ms(day: date) -> int:
    return int(datetime.combine(min(max(day, date(1971, 1, 1)), date(2999, 1, 1)), time()).timestamp() * 1000)
