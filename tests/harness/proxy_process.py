"""The product as users run it: a process, reached by HTTP and the command line."""

import json
import re
import sys
import tempfile
import time
from pathlib import Path

from .environment import ROOT, clean_env
from .processes import SHIMTAP, run_command, start


class Proxy:
    """`serve` on a free port. `cli` and `json` work before and after it too, and it can be entered again."""

    def __init__(self, *serve_args, env=None, db=None, fresh=False):
        self.program = SHIMTAP
        self.fresh = fresh  # see `start`
        self.scratch = tempfile.TemporaryDirectory(prefix="proxy-", ignore_cleanup_errors=True)
        self.folder = Path(self.scratch.name)
        self.args = [str(arg) for arg in serve_args]
        self.db = db or self.folder / "traces.db"
        self.env = clean_env(self.folder / "home") | {"PYTHONPATH": str(ROOT)} | (env or {})

    def __enter__(self):
        command = [*self.program, "serve", "--port", "0", "--db", str(self.db), *self.args]
        # Files, because a pipe that nobody reads would block the proxy.
        with open(self.folder / "stdout", "wb") as out, open(self.folder / "stderr", "wb") as err:
            self.process = start(command, self.folder, self.env, out, err, fresh=self.fresh)
        try:
            self.url = self.wait_for(r"listening on (http://127\.0\.0\.1:\d+)\D", timeout=60)[1]
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception):
        self.process.terminate()
        try:
            self.process.wait(15)
        finally:
            self.process.kill()
            print(self.log, file=sys.stderr)  # pytest shows it when the test fails

    def restart(self):
        self.__exit__()
        self.__enter__()

    @property
    def log(self):
        return (self.folder / "stderr").read_text(encoding="utf-8", errors="replace")

    @property
    def stdout(self):
        return (self.folder / "stdout").read_text(encoding="utf-8", errors="replace")

    def wait_for(self, pattern, timeout=10):
        """The match of a regular expression in the log, once there is one."""
        deadline = time.monotonic() + timeout
        while True:
            running = self.process.poll() is None
            if found := re.search(pattern, self.log):
                return found
            assert running and time.monotonic() < deadline, f"no {pattern!r} in the proxy's log:\n{self.log}"
            time.sleep(0.01)

    def cli(self, *args):
        command = [*self.program, *map(str, args), "--db", str(self.db)]
        return run_command(command, self.folder, self.env, fresh=self.fresh)

    def json(self, *args):
        done = self.cli(*args, "--json")
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)
