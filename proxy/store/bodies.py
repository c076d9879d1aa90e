"""Unpack bodies from their chains of deltas.

A row names its base, whose row may name another. Reading follows that chain back to a body that is cached or stored
whole, fetching more links each time, and then applies the deltas forwards. The row's checksum is of the whole body, so
damage anywhere in the chain is noticed.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import Any

from cachetools import LRUCache
from sqlalchemy import Row, Select, and_, bindparam, literal, select

from proxy.base.records import CLIENT_REQUEST
from proxy.store import deltas, tables
from proxy.store.database import Database
from proxy.store.deltas import BodyKey
from proxy.store.rope import Rope

BodyRow = Row[*tuple[Any, ...]]

_CACHED_BYTES = 32 * 2**20
_ALWAYS_CACHED = 16  # bodies, however large: those of one session share most of their bytes
_FIRST_FETCH = 4  # links of a chain. Each further fetch takes four times as many.

_bodies = tables.bodies.c


class Unreadable(Exception):
    """A body, or one that it rests on, is damaged or gone."""


@dataclass(frozen=True, slots=True)
class Unpacked:
    body: Rope
    depth: int  # the links before it in its chain


class BodyReader:
    """For one thread at a time. It remembers recent bodies, so reading in order costs only what is new."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._recent: LRUCache[BodyKey, Unpacked] = LRUCache(_CACHED_BYTES, _weight)

    def rows_of(self, call_ids: Iterable[str], slot: str | None = None) -> list[BodyRow]:
        query = select(tables.bodies).where(_bodies.call_id.in_(call_ids))
        with self._database.reading() as connection:
            return list(connection.execute(query.where(_bodies.slot == slot) if slot else query))

    def read(self, key: BodyKey) -> Unpacked:
        if key in self._recent:
            return self._recent[key]
        rows = self.rows_of([key[0]], key[1])
        if not rows:
            raise Unreadable
        return self.unpack(rows[0])

    def unpack(self, row: BodyRow) -> Unpacked:
        unpacked, chain = self._chain(row)
        body = unpacked.body
        try:
            for link in reversed(chain):
                body = deltas.apply(body, deltas.Delta(None, link.head, link.tail, link.data), self._of_twin(link))
        except (ValueError, TypeError):  # SQLite lets any column hold any type
            raise Unreadable from None
        if body.checksum != row.checksum:
            raise Unreadable
        unpacked = self._recent[row.call_id, row.slot] = Unpacked(body, unpacked.depth + len(chain))
        return unpacked

    def _of_twin(self, row: BodyRow) -> bytes:
        if row.twin_start is None:
            return b""
        if row.slot == CLIENT_REQUEST:
            raise Unreadable
        return self.read((row.call_id, CLIENT_REQUEST)).body[row.twin_start : row.twin_end]

    def _chain(self, row: BodyRow) -> tuple[Unpacked, list[BodyRow]]:
        """The nearest base that is cached, and the rows from `row` back to it."""
        chain = {(row.call_id, row.slot): row}
        fetched: dict[BodyKey, BodyRow] = {}
        while row.base_call_id is not None:
            key = (row.base_call_id, row.base_slot)
            if key in self._recent:
                return self._recent[key], list(chain.values())
            if key not in fetched:
                fetched = self._fetch_back(key, _FIRST_FETCH * len(chain))
            if key in chain or key not in fetched:
                raise Unreadable
            row = chain[key] = fetched[key]
        return Unpacked(Rope(), -1), list(chain.values())

    def _fetch_back(self, key: BodyKey, count: int) -> dict[BodyKey, BodyRow]:
        with self._database.reading() as connection:
            rows = connection.execute(_chain_query(), {"call_id": key[0], "slot": key[1], "count": count})
            return {(row.call_id, row.slot): row for row in rows}


def _weight(unpacked: Unpacked) -> int:
    return min(len(unpacked.body) + 1024, _CACHED_BYTES // _ALWAYS_CACHED)


@cache
def _chain_query() -> Select[*tuple[Any, ...]]:
    """A body's row and those of its bases, `count` in all."""
    links = (_bodies.call_id, _bodies.slot, _bodies.base_call_id, _bodies.base_slot)
    is_first = and_(_bodies.call_id == bindparam("call_id"), _bodies.slot == bindparam("slot"))
    chain = select(*links, literal(1).label("number")).where(is_first).cte(recursive=True)
    is_base = and_(_bodies.call_id == chain.c.base_call_id, _bodies.slot == chain.c.base_slot)
    bases = select(*links, chain.c.number + 1).join_from(chain, tables.bodies, is_base)
    chain = chain.union_all(bases.where(chain.c.number < bindparam("count")))
    is_link = and_(_bodies.call_id == chain.c.call_id, _bodies.slot == chain.c.slot)
    return select(tables.bodies).join_from(chain, tables.bodies, is_link)
