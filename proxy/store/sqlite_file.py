"""The SQLite file itself: make it, recognize it, and leave any other file untouched."""

import os
import shutil
import sqlite3
import time
from contextlib import closing, suppress
from pathlib import Path

from proxy.base.errors import StoreError

APPLICATION_ID = int.from_bytes(b"shtp")

_MAGIC = b"SQLite format 3\0"
_PAGE = 4096

_claimed: set[Path] = set()


def claim(path: Path, patience: float) -> None:
    """Make sure that the file is a store, or empty and now ours."""
    _refuse_foreign(path)
    with closing(sqlite3.connect(path, timeout=patience, isolation_level=None)) as connection:
        tables, application = connection.execute(
            "SELECT (SELECT count(*) FROM sqlite_master), application_id FROM pragma_application_id"
        ).fetchone()
        if application != APPLICATION_ID:
            if tables or application:
                raise _not_ours(path)
            path.chmod(0o600)
            connection.executescript(f"PRAGMA auto_vacuum=INCREMENTAL; PRAGMA application_id={APPLICATION_ID}")
        _switch_to_wal(connection, patience)
    _claimed.add(path.resolve())


def is_read_only(path: Path) -> bool:
    """The folder counts too, since SQLite makes the log and its index beside the file."""
    return path.is_file() and not (os.access(path, os.W_OK) and os.access(path.resolve().parent, os.W_OK))


def read_only_uri(path: Path) -> str | None:
    """How to read the file and write nothing. None if its log would first have to be recovered."""
    _refuse_foreign(path)
    log, index = _beside(path, "-wal"), _beside(path, "-shm")
    if not log.exists():
        return f"{path.as_uri()}?immutable=1"  # otherwise SQLite would make a log, even to read
    return f"{path.as_uri()}?mode=ro" if index.exists() else None


def copy_of(path: Path, folder: Path) -> Path:
    """Copy a store together with its write-ahead log, which holds the latest commits."""
    copy = folder / path.name
    shutil.copyfile(path, copy)
    with suppress(FileNotFoundError):
        shutil.copyfile(_beside(path, "-wal"), _beside(copy, "-wal"))
    return copy


def _beside(path: Path, suffix: str) -> Path:
    return Path(f"{path.resolve()}{suffix}")


def _not_ours(path: Path) -> StoreError:
    return StoreError(f"{path} is not a shimtap store; choose another file with --db")


def _refuse_foreign(path: Path) -> None:
    # Closing any descriptor of a file drops all of this process's locks on it, after which another process would
    # take itself for the last user and delete the log. So once SQLite may have the file open, only SQLite opens it.
    if (path.resolve() not in _claimed or not path.exists()) and _is_foreign(path):
        raise _not_ours(path)


def _is_foreign(path: Path) -> bool:
    """Judged by the header, since SQLite would recover another program's journal just by looking."""
    if path.exists() and not path.is_file():
        return True
    with open(os.open(path, os.O_RDONLY | os.O_CREAT, 0o600), "rb") as file:
        start = file.read(_PAGE + 1)
    marked = int.from_bytes(start[68:72]) == APPLICATION_ID
    being_made = len(start) <= _PAGE and start[18:19] == b"\1"  # by another process: one page, and no log yet
    return bool(start) and not (start.startswith(_MAGIC) and (marked or being_made))


def _switch_to_wal(connection: sqlite3.Connection, patience: float) -> None:
    """SQLite does not wait for the lock that this needs, so processes that start together must try again."""
    deadline = time.monotonic() + patience
    while True:
        try:
            connection.execute("PRAGMA journal_mode=WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.02)
