"""A PostgreSQL server of the tests' own, on a unix socket in a temporary folder."""

import itertools
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import psycopg

from tests.harness import need

NOBODY = 65534


def programs():
    on_path = [Path(found).resolve().parent] if (found := shutil.which("initdb")) else []
    return next(iter(on_path + sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)), None)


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

    def new_database(self):
        name = f"store{next(self.numbers)}"
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)
