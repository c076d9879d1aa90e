"""A kept figure is used for as long as it holds, and no longer."""

import ast
import shutil
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest
from msgspec.structs import replace

from proxy.base.records import Run
from proxy.base.settings import Settings
from proxy.reports.analysis import kept as keeping
from proxy.reports.analysis.compare import compared_run, compared_runs
from proxy.reports.analysis.timeline import read_timeline
from proxy.reports.analysis.usage.report import UsageReport
from proxy.store import tables
from proxy.store.archive import Archive
from proxy.store.database import LOCK_WAIT_S, Database
from proxy.store.owner import this_process
from proxy.store.pruning import Rule, prune
from proxy.store.runs import record_run
from proxy.store.selection import Selection
from tests.store.postgres import copy_to_postgres
from tests.store.traffic import new_record, write

ROOT = Path(__file__).parents[2]


def add_call(archive, name="s", **fields):
    record = new_record({"client_request": b"{}"}, purpose="main", **fields)
    write(archive.database, name, [record])
    return record


def is_worked_out(archive, name="s", kind="k", **settings):
    asked = []

    def derive(session):
        asked.append(session)
        return "half an emoji \ud83d"

    session = archive.session(name)
    assert keeping.kept(archive, [session], Settings(**settings), kind, str, derive) == {
        session.id: "half an emoji \ud83d"
    }
    return bool(asked)


def change(archive, statement):
    with archive.database.writing() as connection:
        connection.execute(statement)


def test_each_change_makes_it_stale_once(archive, monkeypatch):
    def rename(old, new):
        change(archive, tables.sessions.update().where(tables.sessions.c.name == old).values(name=new))

    def replays(name, parent):
        change(archive, tables.sessions.update().where(tables.sessions.c.name == name).values(parent=parent))

    earlier = add_call(archive, "earlier")
    first = add_call(archive, parent_id=earlier.call.id)
    changes = [
        lambda: None,
        lambda: add_call(archive, started_at=first.call.started_at),  # which leaves the session's row as it was
        lambda: record_run(archive.database, replace(archive.session("s"), tags={"a": "b"})),
        lambda: record_run(archive.database, replace(archive.session("s"), run=Run(["x"], "/", verdict="passed"))),
        lambda: rename("earlier", "renamed"),
        lambda: prune(archive, Rule([archive.session("renamed")])),
        lambda: replays("s", "replay"),
        lambda: add_call(archive, "replay"),
        lambda: (add_call(archive, "recording"), replays("replay", "recording")),
        lambda: prune(archive, Rule([archive.session("recording")])),
        lambda: replays("replay", "s"),
        lambda: monkeypatch.setattr(keeping, "code_version", lambda: "another"),
        lambda: change(archive, tables.figures.update().values(data=b"damaged")),
    ]
    for number, make in enumerate(changes):
        make()
        assert (is_worked_out(archive), is_worked_out(archive)) == (True, False), number
    assert not is_worked_out(archive, port=1, upstream="offline")
    for settings in ({"prices": {"m": {"input": 1, "output": 1}}}, {"masks": ["x"]}, {"kind": "other"}):
        assert (is_worked_out(archive, **settings), is_worked_out(archive, **settings)) == (True, False)
    prune(archive, Rule([archive.session("s")]))
    assert archive.rows(tables.figures.select()) == []


def test_a_long_rebuild_shows_its_progress_and_an_interruption_loses_little(archive, monkeypatch):
    def interrupted(session):
        if session.name == "f":
            raise KeyboardInterrupt
        return session.name

    monkeypatch.setattr(keeping, "_SESSIONS_AT_ONCE", 2)
    for name in "abcdefg":
        add_call(archive, name)
    sessions, shown = [archive.session(name) for name in "abcdefg"], []
    archive.progress = lambda stale: shown.append(len(stale)) or stale
    with pytest.raises(KeyboardInterrupt):
        keeping.kept(archive, sessions, Settings(), "k", str, interrupted)
    for _ in range(2):
        values = keeping.kept(archive, sessions[::-1], Settings(), "k", str, lambda session: session.name.upper())
        assert "".join(values.values()) == "GFEdcba"
    assert shown == [7, 3]


def test_a_call_in_flight_is_never_kept_and_a_killed_one_may_still_end(archive):
    record = add_call(archive, outcome="pending", owner=this_process())
    assert is_worked_out(archive) and is_worked_out(archive)
    change(archive, tables.calls.update().values(owner="gone"))
    assert is_worked_out(archive) and not is_worked_out(archive)
    record.call = replace(record.call, outcome="ok", owner=None)
    write(archive.database, "s", [record])
    assert is_worked_out(archive)


def test_a_reader_does_not_wait_for_a_writer_or_change_its_patience(tmp_path):
    with closing(Database(str(tmp_path / "traces.db"), create=True)) as database:
        archive = Archive(database)
        add_call(archive)
        with database.writing():
            assert is_worked_out(archive) and is_worked_out(archive)
        with database.reading() as one, database.reading() as other:
            waits = [each.exec_driver_sql("PRAGMA busy_timeout").scalar() for each in (one, other)]
        assert waits == [LOCK_WAIT_S * 1000] * 2


@pytest.mark.parametrize("release", ["first_release", "second_release"])
def test_an_older_store_gains_the_figures_that_its_bytes_give(tmp_path, release, location):
    copy = shutil.copy(Path(__file__).with_name(release) / "traces.db", tmp_path)
    if location.startswith("postgresql"):
        copy_to_postgres(copy, location)
    with closing(Database(location)) as database:
        archive, settings = Archive(database), Settings(prices={"*": {"input": 1, "output": 2}})
        sessions = archive.sessions()
        from_bytes = {each.id: compared_run(read_timeline(archive, each), settings) for each in sessions}
        assert compared_runs(archive, sessions, settings) == from_bytes
        assert len(archive.rows(tables.figures.select())) == len(sessions)
        spent = [call for call in archive.find_calls() if call.source in ("live", "offline")]
        total = UsageReport(archive, Selection(), settings).total
        assert total.total_tokens == sum(call.usage.total_tokens for call in spent) > 0
        change(archive, tables.bodies.delete())  # so the second answer can only be the kept one
        assert compared_runs(archive, sessions, settings) == from_bytes


@pytest.mark.slow
def test_the_version_follows_the_source(tmp_path):
    def version(first=""):
        time.sleep(1.1)  # a process's start is known only to the second
        script = f"from proxy.base.code_version import code_version\n{first}\nprint(code_version())"
        return subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, check=True).stdout

    for package in ("proxy", "shims"):
        shutil.copytree(ROOT / package, tmp_path / package, ignore=shutil.ignore_patterns("__pycache__"))
    original = version()
    assert version() == original
    while_running = version("with open('shims/tokens.py', 'a') as file: file.write('#')")
    assert len({original, while_running, version()}) == 3


def test_the_stamp_has_every_setting_that_reports_read():
    files = [ROOT / "proxy/base/pricing.py", *(ROOT / "proxy/reports/analysis").rglob("*.py")]
    nodes = [
        node for file in files for node in ast.walk(ast.parse(file.read_text())) if isinstance(node, ast.Attribute)
    ]
    read = {node.attr for node in nodes if ast.unparse(node.value).endswith("settings")} & Settings.model_fields.keys()
    assert {"prices", "masks"} <= read <= keeping.SETTINGS_OF_REPORTS
