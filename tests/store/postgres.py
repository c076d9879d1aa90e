"""A PostgreSQL server of the tests' own, on a unix socket in a temporary folder."""

import itertools
import os
import shutil
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import psycopg
from sqlalchemy import MetaData, create_engine

from proxy.store import migrations
from tests.harness import need

NOBODY = 65534


def programs():
    on_path = [Path(found).resolve().parent] if (found := shutil.which("initdb")) else []
    return next(iter(on_path + sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)), None)


def copy_to_postgres(file, url):
    """An earlier release's store, at the revision that it has."""
    source, target = create_engine(f"sqlite:///{file}"), create_engine(url.replace("://", "+psycopg://", 1))
    with source.connect() as reading, target.begin() as writing:
        revision = reading.exec_driver_sql("SELECT * FROM shimtap_version").scalar_one()
        migrations.upgrade(writing, "shimtap_version", revision)
        (schema := MetaData()).reflect(writing, only=lambda name, _: name != "shimtap_version")
        for table in schema.sorted_tables:
            if rows := [row._asdict() for row in reading.execute(table.select())]:
                writing.execute(table.insert(), rows)
    source.dispose()
    target.dispose()


class Postgres:
    def __init__(self):
        need(programs(), "PostgreSQL's server programs")
        self.folder = Path(tempfile.mkdtemp(prefix="postgres-"))
        self.numbers = itertools.count()
        self.prefix, self.user = [], {}
        if os.geteuid() == 0:  # which PostgreSQL refuses to be
            try:
                os.chown(self.folder, NOBODY, NOBODY)
                self.user = {"user": NOBODY, "group": NOBODY, "extra_groups": []}
            except OSError:  # root only in the namespace that scripts/test made
                self.prefix = ["unshare", f"--map-user={NOBODY}", f"--map-group={NOBODY}"]

    def __enter__(self):
        self.run("initdb", "--no-sync", "--auth=trust", "--username=shimtap", "--encoding=UTF8", "--no-locale")
        self.start()
        return self

    def __exit__(self, *exception):
        self.stop()
        shutil.rmtree(self.folder)

    def run(self, program, *args):
        command = [*self.prefix, programs() / program, "-D", self.folder / "data", *args]
        subprocess.run(command, cwd=self.folder, check=True, stdout=subprocess.DEVNULL, **self.user)

    def start(self):
        self.run("pg_ctl", "start", "-l", self.folder / "log", "-o", f"-h '' -p 5432 -k {self.folder}")

    def stop(self):
        self.run("pg_ctl", "stop", "-m", "immediate")  # a crash: the next start has to recover

    def url(self, database):
        return f"postgresql://shimtap@/{database}?host={self.folder}&port=5432"

    @contextmanager
    def behind_pgbouncer(self, mode):
        """The URL of a new database, through a pooler that takes its connections to the server in turn."""
        program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
        need(program, "PgBouncer")
        (self.folder / "users").write_text('"shimtap" ""\n')
        (self.folder / "pgbouncer.ini").write_text(
            f"[databases]\n* = host={self.folder} port=5432\n"
            f"[pgbouncer]\nunix_socket_dir = {self.folder}\nlisten_port = 6432\nauth_type = trust\nauth_file = users\n"
            f"pool_mode = {mode}\nserver_round_robin = 1\n"
        )
        socket = self.folder / ".s.PGSQL.6432"
        socket.unlink(missing_ok=True)
        with subprocess.Popen([*self.prefix, program, "-q", "pgbouncer.ini"], cwd=self.folder, **self.user) as pooler:
            try:
                while not socket.exists():
                    assert pooler.poll() is None
                    time.sleep(0.02)
                yield self.new_database().replace("port=5432", "port=6432")
            finally:
                pooler.terminate()

    def new_database(self):
        name = f"store{next(self.numbers)}"
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)
