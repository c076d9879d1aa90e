"""The statements that every call runs, compiled to SQL once: compiling and binding cost more than running them."""

from collections.abc import Collection
from functools import lru_cache
from importlib import import_module
from typing import Any

from sqlalchemy import ClauseElement, Table, bindparam, case, func, select

from proxy.base.records import DETAIL, Call
from proxy.store import tables


class Statements:
    """Each takes its parameters by column name."""

    def __init__(self, database: str) -> None:
        self._flavour = import_module(f"sqlalchemy.dialects.{database}")
        self._dialect = self._flavour.dialect(paramstyle="named" if database == "sqlite" else "pyformat")
        self.put_call = self._upsert(tables.calls, [name for name in Call.__struct_fields__ if name != "id"])
        # Only a call's detail is ever written twice with a difference. Other bodies may be some delta's base.
        self.put_body = self._upsert(tables.bodies, ["checksum", "data"]) + f" WHERE excluded.slot = '{DETAIL}'"
        self.join_session = self._join_session()
        self.checksums = lru_cache(256)(self._checksums)

    def _text(self, statement: ClauseElement) -> str:
        return str(statement.compile(dialect=self._dialect))

    def _upsert(self, table: Table, changing: Collection[str]) -> str:
        insert = self._flavour.insert(table)
        changes = {name: insert.excluded[name] for name in changing}
        return self._text(insert.on_conflict_do_update(index_elements=list(table.primary_key), set_=changes))

    def _join_session(self) -> str:
        insert, old = self._flavour.insert(tables.sessions), tables.sessions.c
        new = insert.excluded
        changes: dict[str, Any] = {
            # Calls do not end in the order in which they began.
            "started_at": case((new.started_at < old.started_at, new.started_at), else_=old.started_at),
            "last_at": case((new.last_at > old.last_at, new.last_at), else_=old.last_at),
            **{key: func.coalesce(old[key], new[key]) for key in ("agent", "agent_version", "parent")},
            "variant": func.coalesce(new.variant, old.variant),
        }
        return self._text(insert.on_conflict_do_update(index_elements=["name"], set_=changes).returning(old.id))

    def _checksums(self, calls: int) -> str:
        """The query for the checksums of so many calls' bodies. Its parameters are id0, id1 and so on."""
        bodies = tables.bodies.c
        of_calls = bodies.call_id.in_([bindparam(f"id{n}") for n in range(calls)])
        return self._text(select(bodies.call_id, bodies.slot, bodies.checksum).where(of_calls))
