"""The store cannot be written, or is not ours."""

import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path

import psycopg
import pytest

from tests.commands import User
from tests.harness import Proxy, need
from tests.harness.environment import ROOT
from tests.store.traffic import chat, chat_body, eventually, health, http, noise, stored


def survives(proxy, fault, reason):
    """Calls go on during the fault, every channel says so, and they are all written once it is over."""
    replies = [chat(proxy, noise(200_000, "before"))]
    with fault:
        replies += [chat(proxy, noise(200_000, turn)) for turn in range(3)]
        state = health(proxy)
        assert (state["recording"], state["missed_calls"]) == ("failing", 3)
        proxy.wait_for(f"recording is failing.*({reason})")
        metrics = http.get(f"{proxy.url}/metrics").text
        assert "shimtap_recording_failing 1.0\n" in metrics
        assert "shimtap_recording_waiting_calls 3.0\n" in metrics
    proxy.wait_for("recording works again; 0 calls were lost", 30)
    assert (health(proxy)["recording"], health(proxy)["missed_calls"]) == ("ok", 0)
    replies.append(chat(proxy, noise(200_000, 2) + "after"))
    assert [reply.status_code for reply in replies] == [200] * 5
    assert [record.bodies["client_request"] for record in stored(proxy.db)] == [r.request.content for r in replies]
    assert proxy.log.count("recording is failing") == 1


@contextmanager
def no_growth(pid):
    """The process may write nothing beyond the first 64 kB of a file, which leaves room for its log."""
    import resource

    before = resource.prlimit(pid, resource.RLIMIT_FSIZE)
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (2**16, before[1]))
    yield
    resource.prlimit(pid, resource.RLIMIT_FSIZE, before)


@pytest.mark.slow
def test_a_locked_database(archive, location):
    @contextmanager
    def locked():
        with archive.database.writing() as connection:
            if not archive.database.path:
                connection.exec_driver_sql("LOCK TABLE calls IN EXCLUSIVE MODE")
            yield

    with Proxy("--upstream", "offline", db=location) as proxy:
        survives(proxy, locked(), "lock|does not answer")


def test_a_database_server_that_crashes_and_comes_back(postgres):
    @contextmanager
    def down():
        postgres.stop()
        try:
            yield
        finally:
            postgres.start()

    with Proxy("--upstream", "offline", db=postgres.new_database()) as proxy:
        survives(proxy, down(), "connection")


def outlast_a_full_disk(folder):
    @contextmanager
    def full():
        with closing(sqlite3.connect(proxy.db)) as connection:
            connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")  # or the log's own file would still have room
        with pytest.raises(OSError, match="No space left"):
            Path(folder, "filler").write_bytes(bytes(2**24))
        yield
        Path(folder, "filler").unlink()

    with Proxy("--upstream", "offline", db=Path(folder, "traces.db")) as proxy:
        survives(proxy, full(), "disk is full")


def test_a_full_disk(tmp_path):
    """On a small file system that only a child process has mounted, and that goes with it."""
    mounted = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs -o size=8m small "$0" && exec "$@"', tmp_path]
    can_mount = shutil.which("unshare") and subprocess.run([*mounted, "true"]).returncode == 0
    need(can_mount, "the right to mount a tmpfs, which scripts/test arranges on Linux")
    script = "import sys, tests.faults.test_store as tests; tests.outlast_a_full_disk(sys.argv[1])"
    subprocess.run([*mounted, sys.executable, "-c", script, tmp_path], cwd=ROOT, check=True)


@pytest.mark.skipif(sys.platform != "linux", reason="changes another process's limits")
def test_a_limit_on_file_size():
    with Proxy("--upstream", "offline") as proxy:
        survives(proxy, no_growth(proxy.process.pid), "disk")


@pytest.mark.skipif(sys.platform != "linux", reason="changes another process's limits")
def test_calls_still_unwritten_at_exit_are_reported():
    with Proxy("--upstream", "offline") as proxy:
        chat(proxy, noise(200_000, 0))
        with no_growth(proxy.process.pid):
            assert [chat(proxy).status_code for _ in range(2)] == [200, 200]
            proxy.process.terminate()
            proxy.wait_for("2 calls were not recorded")
    assert len(stored(proxy.db)) == 1


def test_the_summary_of_a_run_says_how_many_calls_were_missed(tmp_path):
    user = User(tmp_path)
    script = f"""
import os, sqlite3, httpx
sqlite3.connect({str(user.db)!r}, timeout=30).execute("ALTER TABLE bodies RENAME TO away")
for _ in range(2):
    httpx.post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", json={chat_body()}).raise_for_status()
"""
    done = user.ok("run", "--upstream", "offline", "--", sys.executable, "-c", script)
    assert "recording is failing (no such table: bodies): 2 calls were missed" in done.stderr


def test_a_store_that_is_deleted_while_serving_is_noticed():
    with Proxy("--upstream", "offline") as proxy:
        proxy.db.unlink()
        assert chat(proxy).status_code == 200
        assert "has been deleted" in eventually(lambda: health(proxy)["recording_error"])


def refusals(location):
    shimtap = Proxy(db=location)
    done = [shimtap.cli(*args) for args in (["serve", "--port", "0"], ["sessions"], ["prune", "--max-size", "0B"])]
    assert [(run.returncode, run.stderr.count("\n")) for run in done] == [(1, 1)] * 3, done
    [message] = {run.stderr for run in done}
    return message


def test_a_newer_store_is_refused_and_untouched(archive, location):
    with archive.database.writing() as connection:
        connection.exec_driver_sql("UPDATE shimtap_version SET version_num = '9999'")
    archive.database.close()
    before = archive.database.path and archive.database.path.read_bytes()
    assert "written by a newer shimtap" in refusals(location)
    assert before == (archive.database.path and archive.database.path.read_bytes())


@pytest.mark.parametrize("kind", ["text", "one byte", "sqlite"])
def test_another_file_is_refused_and_untouched(kind, tmp_path):
    path = tmp_path / "precious"
    if kind == "sqlite":
        with closing(sqlite3.connect(path)) as connection:
            connection.executescript("PRAGMA journal_mode=WAL; CREATE TABLE notes (text)")
    else:
        path.write_text("my notes\n" * 1000 if kind == "text" else "\n")
    before = (path.read_bytes(), path.stat().st_mode, path.stat().st_mtime_ns)
    assert "is not a shimtap store" in refusals(path)
    assert (path.read_bytes(), path.stat().st_mode, path.stat().st_mtime_ns) == before
    assert list(tmp_path.iterdir()) == [path]


def test_another_programs_database_is_refused(postgres):
    with psycopg.connect(url := postgres.new_database(), autocommit=True) as connection:
        connection.execute("CREATE TABLE sessions (cookie text)")
        assert "is not a shimtap store" in refusals(url)
        assert connection.execute("SELECT count(*) FROM pg_tables WHERE schemaname = 'public'").fetchone() == (1,)
