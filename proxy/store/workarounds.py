"""The queries for what was learnt from refusals."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from sqlalchemy import delete, select
from sqlalchemy.dialects import postgresql, sqlite

from proxy.base.records import now_ms
from proxy.store import tables
from proxy.store.database import Database
from shims.errors.workarounds.lessons import Lesson
from shims.jsonio import Malformed, dumps, loads_as

_columns = tables.workarounds.c


class Subject(NamedTuple):
    """What lessons are about."""

    upstream: str
    model: str
    situation: str  # what else changes the refusals, such as whether reasoning is on


def read_lessons(database: Database) -> dict[Subject, list[Lesson]]:
    """Those that have not expired, the newest of each subject first."""
    now = now_ms()
    with database.reading() as connection:
        rows = connection.execute(select(tables.workarounds).where(_columns.expires_at > now)).all()
    found = {}
    for row in rows:
        with suppress(Malformed):  # another version's; it costs only a refused attempt to learn them again
            lessons = loads_as(row.learnt.encode(), list[Lesson])
            found[Subject(row.upstream, row.model, row.situation)] = [it for it in lessons if it.expires_at > now]
    return found


def write_lessons(database: Database, subject: Subject, lessons: Sequence[Lesson]) -> None:
    now = now_ms()
    values = {
        "learnt": dumps(lessons).decode(),
        "learnt_at": now,
        "expires_at": max((lesson.expires_at for lesson in lessons), default=now),
    }
    flavour = sqlite if database.path else postgresql
    row = flavour.insert(tables.workarounds).values(**subject._asdict(), **values)
    with database.explained(), database.writing() as connection:
        connection.execute(row.on_conflict_do_update(index_elements=Subject._fields, set_=values))
        connection.execute(delete(tables.workarounds).where(_columns.expires_at <= now))


def forget_lessons(database: Database, subjects: Sequence[Subject]) -> None:
    with database.explained(), database.writing() as connection:
        for subject in subjects:
            is_it = [_columns[name] == value for name, value in subject._asdict().items()]
            connection.execute(delete(tables.workarounds).where(*is_it))
