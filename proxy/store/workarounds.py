"""The queries for what was learned of models."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from sqlalchemy import delete, func, select
from sqlalchemy.dialects import postgresql, sqlite

from proxy.base.records import first_id_at, now_ms
from proxy.store import tables
from proxy.store.database import Database
from shims.errors.workarounds.learned import LearnedWorkaround
from shims.jsonio import Malformed, dumps, loads_as

_columns = tables.workarounds.c


class ModelKey(NamedTuple):
    """What workarounds are learned of."""

    upstream: str
    model: str
    situation: str  # what else changes the refusals, such as whether reasoning is on


def read_workarounds(database: Database) -> dict[ModelKey, list[LearnedWorkaround]]:
    """The workarounds that have not expired, with the newest of each key first."""
    now = now_ms()
    with database.reading() as connection:
        rows = connection.execute(select(tables.workarounds).where(_columns.expires_at > now)).all()
    found = {}
    for row in rows:
        with suppress(Malformed):  # another version's; it costs only a refused attempt to learn them again
            learned = loads_as(row.learnt.encode(), list[LearnedWorkaround])
            found[ModelKey(row.upstream, row.model, row.situation)] = [it for it in learned if it.expires_at > now]
    return found


def write_workarounds(database: Database, key: ModelKey, learned: Sequence[LearnedWorkaround]) -> None:
    now = now_ms()
    values = {
        "learnt": dumps(learned).decode(),
        "learnt_at": now,
        "expires_at": max((each.expires_at for each in learned), default=now),
    }
    flavour = sqlite if database.path else postgresql
    row = flavour.insert(tables.workarounds).values(**key._asdict(), **values)
    with database.explained(), database.writing() as connection:
        connection.execute(row.on_conflict_do_update(index_elements=ModelKey._fields, set_=values))
        connection.execute(delete(tables.workarounds).where(_columns.expires_at <= now))


def forget_workarounds(database: Database, keys: Sequence[ModelKey]) -> None:
    with database.explained(), database.writing() as connection:
        for key in keys:
            is_it = [_columns[name] == value for name, value in key._asdict().items()]
            connection.execute(delete(tables.workarounds).where(*is_it))


def largest_answered(database: Database, upstream: str, model: str, since_ms: int) -> int:
    """The size of the largest client's request that this model has answered untrimmed."""
    calls = tables.calls.c
    query = select(func.max(calls.request_bytes)).where(
        calls.id > first_id_at(since_ms),
        calls.upstream == upstream,
        calls.model == model,
        calls.source == "live",
        calls.outcome == "ok",
        calls.trimmed == 0,
    )
    with database.reading() as connection:
        return connection.scalar(query) or 0
