"""What users stored with the first release (store revision 0001, recording version 1) still opens whole.

That release made the files in first_release/ from examples/agent.py and a scripted upstream: a store with a translated,
a tapped and a failed run, its `sessions --json`, and the export of the translated run. Never make them again.
"""

import json
import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest

from proxy.base.errors import RecordingError, StoreError
from proxy.base.records import Caution
from proxy.store.database import Database
from proxy.store.recording.file import read_recording, recording_lines
from proxy.store.rope import RopeRecord
from tests.commands import User
from tests.harness.environment import ROOT
from tests.store.postgres import copy_to_postgres
from tests.store.traffic import stored

FILES = Path(__file__).parent / "first_release"
RECORDING = FILES / "translated.jsonl"
SUMMARIES = json.loads((FILES / "sessions.json").read_text())
AGENT = [sys.executable, ROOT / "examples/agent.py"]


@pytest.fixture
def user(location, tmp_path):
    """Someone whose store is at revision 0001."""
    copy = shutil.copy(FILES / "traces.db", tmp_path / "traces.db")
    if location.startswith("postgresql"):
        copy_to_postgres(copy, location)
    return User(tmp_path, SHIMTAP_DB=location)


def assert_reported_as_before(now, before):
    assert {field: now[field] for field in before} == before


def test_the_store_is_migrated_reported_on_replayed_and_written_to(user, location):
    for now, before in zip(user.json("sessions"), SUMMARIES, strict=True):
        assert_reported_as_before(now, before)
    records = stored(location)
    assert len(records) == 7
    assert records[:3] == list(read_recording(RECORDING)[1])
    assert {(r.call.repairs, r.call.trimmed, r.call.fallback, r.call.login) for r in records} == {(0, 0, False, None)}
    assert "read_file" in user.ok("show", "tapped").stdout

    done = user.ok("run", "--replay", "tapped", "--strict", "--", *AGENT)
    assert "Order 1042" in done.stdout
    assert len(stored(location)) == 10


def test_an_upgrade_that_fails_says_so_and_changes_nothing(tmp_path):
    with closing(sqlite3.connect(shutil.copy(FILES / "traces.db", tmp_path))) as connection:
        connection.execute("CREATE TABLE trials (theirs)")
        with pytest.raises(StoreError, match=r"cannot upgrade the store .* already exists"):
            Database(str(tmp_path / "traces.db"))
        connection.execute("DROP TABLE trials")
    assert len(stored(tmp_path / "traces.db")) == 7


def test_the_recording_is_imported_reported_on_and_replayed(tmp_path):
    user = User(tmp_path)
    user.ok("import", RECORDING)
    [summary] = user.json("sessions")
    assert_reported_as_before(summary, SUMMARIES[-1])
    done = user.ok("run", "--replay", RECORDING, "--strict", "--", *AGENT)
    assert "Order 1042" in done.stdout


@pytest.mark.parametrize(
    ("holder", "field", "good", "bad"),
    [
        ("call", "repairs", 2, 2**31),
        ("call", "trimmed", 3, -1),
        ("call", "fallback", True, "yes"),
        ("call", "login", "subscription", 1),
        ("call", "cache_write_1h_tokens", 7, -7),
        ("detail", "window", 8192, -1),
        ("detail", "warnings", [Caution("window", "It is nearly full.")], [{"kind": "window"}]),
    ],
)
def test_a_recording_keeps_and_checks_the_newer_fields(holder, field, good, bad, tmp_path):
    def through_a_file(value):
        session, [record, *_] = read_recording(RECORDING)
        setattr(getattr(record, holder), field, value)
        (tmp_path / "file").write_bytes(b"".join(recording_lines(session, [RopeRecord.of(record)])))
        _, [record] = read_recording(tmp_path / "file")
        return getattr(getattr(record, holder), field)

    assert through_a_file(good) == good
    with pytest.raises(RecordingError, match=f"line 2: .*{field}"):
        through_a_file(bad)
