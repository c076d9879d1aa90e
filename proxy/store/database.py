"""Open a store: make it if asked, refuse what is not ours, and bring an older schema up to date."""

import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from sqlalchemy import URL, Connection, Engine, QueuePool, create_engine, event, inspect, make_url, text
from sqlalchemy.engine.interfaces import DBAPICursor
from sqlalchemy.exc import ArgumentError, DBAPIError
from sqlalchemy.exc import TimeoutError as PoolTimeout

from proxy.base.errors import NoStore, StoreError
from proxy.store.sqlite_file import APPLICATION_ID, claim, copy_of, is_read_only, read_only_uri

REVISION = "0003"  # the newest in migrations/versions
LOCK_WAIT_S = 5

_LONGEST_TURN_S = 0.15  # a writer that waits tries again every 0.1 s
_SHORT_WAIT_MS = 200
_TAKE_WRITE_LOCK = "BEGIN IMMEDIATE"
_LIMIT_WAITING = f"SET LOCAL lock_timeout = '{LOCK_WAIT_S}s'"
_VERSION_TABLE = "shimtap_version"


class Database:
    def __init__(self, location: str, *, create: bool = False) -> None:
        """Without `create`, a file that cannot be written is opened for reading only."""
        self.path: Path | None = None
        self._is_read_only = False
        self._scratch: TemporaryDirectory[str] | None = None
        if "://" in location and not location.startswith("sqlite:///"):
            self.engine = _postgres(location)
            place = {key: value for key, value in self.engine.url.query.items() if key in ("host", "port")}
            self.name = self.engine.url.set(drivername="postgresql", query=place).render_as_string()
        else:
            self.path = Path(location.removeprefix("sqlite:///")).expanduser().absolute()
            self.name = str(self.path)
            with _explained_file(self.path):
                self._is_read_only = not create and is_read_only(self.path)
                self.engine = self._read_only(self.path) if self._is_read_only else _sqlite(self.path, create)
            self._file = self.path.stat()
        try:
            with self.explained():
                self._migrate()
        except StoreError:
            self.close()
            raise

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        with self.explained(), self.engine.connect() as connection:
            yield connection

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        """One transaction. SQLite takes its write lock at the start, where waiting for it is possible."""
        self._check_file()
        with self._transaction() as connection:
            yield connection

    @contextmanager
    def _transaction(self) -> Iterator[Connection]:
        with self.engine.begin() as connection, self._with_usual_errors():
            if self.path:
                connection.exec_driver_sql(_TAKE_WRITE_LOCK)
            yield connection

    @contextmanager
    def writing_on_driver(self) -> Iterator[DBAPICursor]:
        """A write on the driver's own cursor, for every call's SQL: SQLAlchemy would double its time."""
        self._check_file()
        with self._with_usual_errors(), closing(self.engine.raw_connection()) as connection:  # closing rolls back
            cursor = connection.cursor()
            cursor.execute(_TAKE_WRITE_LOCK if self.path else _LIMIT_WAITING)
            yield cursor
            connection.commit()

    @contextmanager
    def writing_if_free(self) -> Iterator[Connection]:
        """One transaction that is not worth waiting for. Raises `StoreError` if another writer is in the way."""
        self._check_file()
        with self.explained(), self.engine.begin() as connection:
            if self.path:
                connection.exec_driver_sql(f"PRAGMA busy_timeout={_SHORT_WAIT_MS}").close()
                try:
                    connection.exec_driver_sql(_TAKE_WRITE_LOCK)
                finally:
                    connection.exec_driver_sql(f"PRAGMA busy_timeout={LOCK_WAIT_S * 1000}").close()
            else:
                connection.exec_driver_sql(f"SET LOCAL lock_timeout = {_SHORT_WAIT_MS}")
            yield connection

    @contextmanager
    def in_turn(self) -> Iterator[Connection]:
        """One transaction of many. SQLite has no queue for its write lock, so it is then left free for a while."""
        with self.explained(), self.writing() as connection:
            began = time.monotonic()
            yield connection
        if self.path:
            time.sleep(min(time.monotonic() - began, _LONGEST_TURN_S))

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except (DBAPIError, PoolTimeout) as error:
            raise StoreError(f"cannot use the store {self.name}: {cause(error)}") from error

    def close(self) -> None:
        self.engine.dispose()
        if self._scratch:
            self._scratch.cleanup()

    def _read_only(self, path: Path) -> Engine:
        """The file itself if it can be read as it is. Otherwise a copy, which can be recovered and upgraded."""
        if uri := read_only_uri(path):
            engine = _sqlite_at(uri)
            with self.explained(), engine.connect() as connection:
                if self._revision(connection) == REVISION:
                    return engine
            engine.dispose()
        self._scratch = TemporaryDirectory(prefix="shimtap-")
        return _sqlite(copy_of(path, Path(self._scratch.name)), create=False)

    @contextmanager
    def _with_usual_errors(self) -> Iterator[None]:
        """A driver's own errors, as SQLAlchemy raises them."""
        driver_error = self.engine.dialect.loaded_dbapi.Error
        try:
            yield
        except driver_error as error:
            raise DBAPIError.instance(None, None, error, driver_error) from error

    def _check_file(self) -> None:
        """SQLite would go on writing to a file that has no name any more, or to the copy of a read-only one."""
        if self._is_read_only:
            raise StoreError(f"cannot change the store {self.name}: it is read-only")
        with suppress(FileNotFoundError):
            if self.path is None or os.path.samestat(self._file, os.stat(self.path)):
                return
        raise StoreError(f"{self.name} has been deleted or replaced; restart shimtap")

    def _migrate(self) -> None:
        with self.engine.connect() as connection:
            revision = self._revision(connection)
        if revision == REVISION:
            return
        from proxy.store.migrations import upgrade  # Alembic is slow to import, and seldom needed

        try:
            with self._transaction() as connection:
                if not self.path:  # instances that start together take turns
                    connection.execute(text("SET LOCAL lock_timeout = 0"))
                    connection.execute(text("SELECT pg_advisory_xact_lock(:key)"), {"key": APPLICATION_ID})
                self._revision(connection)  # whoever went first may have been a newer shimtap
                upgrade(connection, _VERSION_TABLE)
        except DBAPIError as error:
            if revision is None:
                raise
            raise StoreError(f"cannot upgrade the store {self.name} to format {REVISION}: {cause(error)}") from error

    def _revision(self, connection: Connection) -> str | None:
        tables = set(inspect(connection).get_table_names())
        if _VERSION_TABLE not in tables:
            if clashing := tables & {"sessions", "calls", "bodies"}:
                raise StoreError(f"{self.name} is not a shimtap store: it has another program's '{min(clashing)}'")
            return None
        revision: str | None = connection.scalar(text(f"SELECT version_num FROM {_VERSION_TABLE}"))
        if revision and revision > REVISION:
            raise StoreError(f"{self.name} was written by a newer shimtap (format {revision}); upgrade to open it")
        return revision


def cause(error: Exception) -> str:
    """The database's own words, without the statement and its parameters."""
    return str(error.orig if isinstance(error, DBAPIError) else error).strip().partition("\n")[0]


def _postgres(location: str) -> Engine:
    try:
        url = make_url(location)
    except (ArgumentError, ValueError):
        raise StoreError("the store's URL is not valid") from None
    if url.get_backend_name() not in ("postgresql", "postgres"):
        raise StoreError(f"the store must be a file or a postgresql:// URL, not {url.get_backend_name()}://")
    # A pooler such as PgBouncer may give each transaction another of the server's connections. So nothing is left on
    # a connection: no statement is prepared, and each transaction sets its own limit on waiting for a lock.
    arguments = {"connect_timeout": LOCK_WAIT_S, "tcp_user_timeout": 4 * LOCK_WAIT_S * 1000, "prepare_threshold": None}
    url = url.set(drivername="postgresql+psycopg")
    try:
        engine = create_engine(url, pool_pre_ping=True, pool_timeout=LOCK_WAIT_S, connect_args=arguments)
    except ArgumentError:
        raise StoreError("the store's URL is not valid") from None
    except ImportError:
        raise StoreError("PostgreSQL needs the 'postgres' extra: pip install '.[postgres]' in a checkout") from None

    @event.listens_for(engine, "begin")
    def limit_waiting(connection: Connection) -> None:
        connection.exec_driver_sql(_LIMIT_WAITING)

    return engine


@contextmanager
def _explained_file(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, sqlite3.Error) as error:
        raise StoreError(f"cannot use the store {path}: {getattr(error, 'strerror', None) or error}") from None


def _sqlite_at(uri: str) -> Engine:
    connect = partial(sqlite3.connect, uri, uri=True, timeout=LOCK_WAIT_S, check_same_thread=False)
    return create_engine("sqlite://", creator=connect, poolclass=QueuePool, max_overflow=-1)


def _sqlite(path: Path, create: bool) -> Engine:
    if not create and not path.exists():
        raise NoStore(f"nothing has been recorded in {path} yet")
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    claim(path, LOCK_WAIT_S)
    # With no isolation level the driver begins no transaction behind our back.
    arguments = {"timeout": LOCK_WAIT_S, "isolation_level": None}
    engine = create_engine(URL.create("sqlite", database=str(path)), connect_args=arguments, max_overflow=-1)

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, record: Any) -> None:
        # NORMAL survives a killed process; only a power cut can lose the last commits.
        connection.executescript(
            "PRAGMA foreign_keys=ON; PRAGMA synchronous=NORMAL; PRAGMA secure_delete=FAST;"
            "PRAGMA wal_autocheckpoint=256; PRAGMA journal_size_limit=1048576"
        )

    return engine
