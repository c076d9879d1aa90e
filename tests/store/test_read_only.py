"""A store on a disk that cannot be written."""

import json
import shlex
import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from proxy.store.database import Database
from tests.commands import User, one_line_error
from tests.harness import Proxy
from tests.harness.environment import need
from tests.harness.prompts import body_of
from tests.store.traffic import http, new_record, write

ROOT = Path(__file__).parents[2]
UNSHARE = ["unshare", "--mount", "--map-root-user"]


def on_read_only_disk(db, *args):
    """File modes do not stop root, so the folder is really mounted read-only."""
    need(shutil.which("unshare") and subprocess.run([*UNSHARE, "true"], check=False).returncode == 0, "unshare")
    folder = shlex.quote(str(db.parent))
    mount = f'mount --bind {folder} {folder} && mount -o remount,bind,ro {folder} && exec "$@"'
    command = [*UNSHARE, "sh", "-c", mount, "sh", sys.executable, "-m", "proxy", *args, "--db", str(db)]
    return subprocess.run(command, cwd=ROOT, env={"PATH": "/usr/bin:/bin"}, capture_output=True, text=True, check=False)


def names(db):
    done = on_read_only_disk(db, "sessions", "--json")
    assert done.returncode == 0, done.stderr
    return {row["session"] for row in json.loads(done.stdout)}


def test_in_use_at_rest_and_copied_with_only_its_log(tmp_path):
    db, copy = tmp_path / "a 100% store?/traces.db", tmp_path / "copy/traces.db"
    copy.parent.mkdir()
    with closing(Database(str(db), create=True)) as database:
        write(database, "in the log", [new_record({"client_request": b"{}"})])
        assert names(db) == {"in the log"}
        subprocess.run(["cp", db, f"{db}-wal", copy.parent], check=True)  # here, closing them would drop our locks
    assert names(db) == names(copy) == {"in the log"}
    refused = on_read_only_disk(db, "prune", "--session", "in the log")
    assert refused.returncode == 1 and "it is read-only" in refused.stderr


@pytest.mark.parametrize("release", ["first_release", "second_release"])
def test_an_older_store(tmp_path, release):
    stored = Path(__file__).with_name(release)
    db = Path(shutil.copy(stored / "traces.db", tmp_path))
    assert names(db) == {row["session"] for row in json.loads((stored / "sessions.json").read_text())}
    assert "it is read-only" in on_read_only_disk(db, "prune", "--session", "last").stderr


def test_a_postgresql_role_that_may_only_select(postgres, tmp_path):
    url = postgres.new_database()
    with closing(Database(url, create=True)) as database:
        write(database, "theirs", [new_record({"client_request": b"{}"}, source="live")])
        with database.writing() as connection:
            connection.exec_driver_sql("CREATE ROLE reader LOGIN")
            connection.exec_driver_sql("GRANT SELECT ON ALL TABLES IN SCHEMA public TO reader")
    user = User(tmp_path, SHIMTAP_DB=url.replace("shimtap@", "reader@"))
    assert [row["session"] for row in user.json("usage", "--by", "session")] == ["theirs"]
    assert "permission denied" in one_line_error(user("tag", "theirs", "a=b"))


def test_whatif_says_only_that_its_answers_cannot_be_stored():
    with Proxy("--upstream", "offline") as proxy:
        http.post(f"{proxy.url}/v1/chat/completions", json=body_of("chat", "m", False))
    done = on_read_only_disk(proxy.db, "whatif", "last", "--upstream", "offline", "--yes")
    assert done.returncode == 1 and done.stderr.endswith("it is read-only\n")
