"""Making and sharing a store."""

import os
import sqlite3
import subprocess
import sys
from collections import Counter
from contextlib import ExitStack, closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory

from proxy.base.errors import StoreError
from proxy.base.records import CLIENT_REQUEST, Call, Session
from proxy.store import migrations, tables
from proxy.store.database import REVISION, Database
from tests.harness.environment import ROOT
from tests.store.traffic import new_record, stored, write

WRITER = """
import sys
import proxy.store.migrations
from tests.store.traffic import *

print(flush=True)
sys.stdin.read()
database = Database(sys.argv[1], create=True)
for turn in range(20):
    write(database, f"shared-{turn % 2}", [new_record({CLIENT_REQUEST: noise(500 * turn, 0).encode()})])
"""

HOST_PROGRAM = """
import sys
from sqlmodel import Field, SQLModel

def own_table():
    class SessionRow(SQLModel, table=True):
        __tablename__ = "sessions"
        cookie: str = Field(primary_key=True)

if sys.argv[2] == "before":
    own_table()
from tests.store.traffic import *
write(Database(sys.argv[1], create=True), "s", [new_record({CLIENT_REQUEST: b"kept"})])
if sys.argv[2] == "after":
    own_table()
print({name: table.c.keys() for name, table in SQLModel.metadata.tables.items()})
"""


@pytest.mark.parametrize("made_before", [False, True], ids=["new", "an empty file"])
def test_the_file_is_private_marked_logged_and_shrinkable(tmp_path, made_before):
    path = tmp_path / "a #b?c%20.db"
    if made_before:
        path.touch(0o644)
    with closing(Database(str(path), create=True)) as database, closing(sqlite3.connect(path)) as connection:
        write(database, "s", [new_record({})])
        assert [file.stat().st_mode & 0o777 for file in tmp_path.iterdir()] == [0o600] * 3
        pragmas = "SELECT * FROM pragma_journal_mode, pragma_application_id, pragma_auto_vacuum"
        assert connection.execute(pragmas).fetchone() == ("wal", int.from_bytes(b"shtp"), 2)


def test_migrations_tables_and_records_agree(archive):
    assert ScriptDirectory.from_config(migrations.config()).get_heads() == [REVISION]
    with archive.database.reading() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": "shimtap_version"})
        assert context.get_current_revision() == REVISION
        assert compare_metadata(context, tables.metadata) == []
    assert set(tables.calls.c.keys()) == set(Call.__struct_fields__)
    assert set(tables.sessions.c.keys()) == set(Session.__struct_fields__)


@pytest.mark.slow
@pytest.mark.parametrize("when", ["before", "after"])
def test_a_program_with_its_own_sessions_table_keeps_its_metadata(tmp_path, when):
    command = [sys.executable, "-W", "error::sqlalchemy.exc.SAWarning", "-c", HOST_PROGRAM, tmp_path / "db", when]
    assert subprocess.check_output(command, cwd=ROOT, text=True) == "{'sessions': ['cookie']}\n"
    assert len(stored(tmp_path / "db")) == 1


@pytest.mark.slow
def test_several_processes_make_and_fill_one_store_at_once(location):
    with ExitStack() as stack:
        command, pipes = [sys.executable, "-c", WRITER, location], {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        writers = [stack.enter_context(subprocess.Popen(command, cwd=ROOT, **pipes)) for _ in range(4)]
        for writer in writers:
            writer.stdout.readline()
        for writer in writers:
            writer.stdin.close()
    assert [writer.returncode for writer in writers] == [0] * 4
    assert list(Counter(record.call.session_id for record in stored(location)).values()) == [40, 40]


def test_opening_a_store_twice_in_one_process_keeps_its_locks(tmp_path):
    path = str(tmp_path / "traces.db")

    def count_elsewhere():
        script = "import sqlite3, sys; c = sqlite3.connect(sys.argv[1]); print(*c.execute(sys.argv[2])); c.close()"
        return subprocess.check_output([sys.executable, "-c", script, path, "SELECT count(*) FROM calls"], text=True)

    with closing(Database(path, create=True)) as first:
        Database(path).close()
        assert count_elsewhere() == "(0,)\n"  # were the locks gone, this would delete the log as it closes
        write(first, "s", [new_record({CLIENT_REQUEST: b"kept"})])
        assert count_elsewhere() == "(1,)\n"


@pytest.mark.parametrize(
    ("place", "complaint"),
    [
        ("mysql://me:hunter2@127.0.0.1/x", "a file or a postgresql://"),
        ("postgresql://me:hunter2@127.0.0.1:port/x", "not valid"),
        ("postgresql://me:hunter2@/x?host={folder}", "cannot use the store"),
        ("postgresql://me@/x?host={folder}&password=hunter2", "cannot use the store"),
        ("postgresql://me:hunter2@/x?host={folder}&port=many", "not valid"),
        ("{folder}", "not a shimtap store"),
        (os.devnull, "not a shimtap store"),
        (f"{os.devnull}/traces.db", "cannot use the store"),
    ],
)
def test_a_bad_location_gets_a_clear_error_without_its_password(place, complaint, tmp_path):
    with pytest.raises(StoreError, match=complaint) as error:
        Database(place.format(folder=tmp_path), create=True)
    assert "hunter2" not in str(error.value)
