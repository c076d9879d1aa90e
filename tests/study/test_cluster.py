"""A study on a real Dask cluster, whose workers have the key and cannot see the tasks or the store."""

import os
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack

import pytest

from tests.commands import one_line_error
from tests.harness import Upstream, clean_env, need
from tests.harness.environment import ROOT
from tests.study.lab import DONE, Researcher, answer, processes_with, toy, wait_until, write_task

KEY = "sk-made-up-0123456789abcdef"
DASK = [sys.executable, "-m", "dask"]
TASK = {
    "prompt.txt": "Make done.txt.",
    "files/bin/tool": "#!/bin/sh\ncat extra.txt > done.txt\n",
    "check.sh": 'cmp done.txt "$(dirname "$0")/../../oracle/done.txt"',
}


class Cluster:
    def __init__(self, base, user, stack):
        self._base, self._stack = base, stack
        self._hidden = ["bwrap", "--dev-bind", "/", "/", "--tmpfs", str(user.db.parent), "--die-with-parent"]
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        self.address = f"tcp://127.0.0.1:{port}"
        quiet = ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        self.scheduler = self._start("scheduler", [*DASK, "scheduler", "--host", "127.0.0.1", f"--port={port}", *quiet])

    def add_worker(self, name):
        options = ["--nthreads=1", "--no-nanny", "--no-dashboard", "--host=127.0.0.1"]
        command = [*self._hidden, *DASK, "worker", self.address, *options]
        process = self._start(name, command, SHIMTAP_UPSTREAM_KEY=KEY, WORKER=name)
        wait_until(lambda: "Registered to" in (self._base / name / "log").read_text())
        return process

    def _start(self, name, command, **more):
        home = self._base / name
        env = clean_env(home) | {"PYTHONPATH": str(ROOT), "TMPDIR": str(home)} | more
        with open(home / "log", "w") as log:
            process = subprocess.Popen(command, cwd=home, env=env, stdout=log, stderr=log, start_new_session=True)
        self._stack.callback(process.wait)
        self._stack.callback(process.kill)
        return process


@pytest.fixture
def user(tmp_path):
    need(shutil.which("bwrap"), "bubblewrap")
    return Researcher(tmp_path / "laptop", {"done": DONE})


@pytest.fixture
def cluster(tmp_path, user):
    with ExitStack() as stack:
        yield Cluster(tmp_path, user, stack)


def test_a_study_on_two_workers_survives_the_death_of_one(tmp_path, user, cluster):
    write_task(user.folder / "tasks/done", TASK)
    (user.folder / "tasks/done/files/bin/tool").chmod(0o755)
    write_task(user.folder, {"oracle/done.txt": "yes", "more.toml": 'files = "more"', "more/extra.txt": "yes"})
    workers = {name: cluster.add_worker(name) for name in ("doomed", "lasting")}
    stuck = tmp_path / "stuck"
    work = f"if [ $WORKER = doomed ]; then touch {stuck}; sleep 300.25; fi; bin/tool; true"
    with Upstream("chat", lambda seen: answer(work, tokens=700)) as upstream:
        process = user.start(upstream, *toy("a"), "--variant", "more.toml", "--repeat", 3, "--cluster", cluster.address)
        wait_until(stuck.exists)
        os.killpg(workers["doomed"].pid, signal.SIGKILL)
        log = process.communicate(timeout=200)[1]
    assert process.returncode == 0 and "6 of 6 runs done, 3 passed, 4,260 tokens" in log, log
    assert len(upstream.model_calls) == 7 and {seen.key for seen in upstream.model_calls} == {KEY}
    report = user.report()
    assert sorted((run["variant"], run["repeat"], run["result"]) for run in report["runs"]) == [
        *(("baseline", repeat, "failed") for repeat in (1, 2, 3)),
        *(("more", repeat, "passed") for repeat in (1, 2, 3)),
    ]
    assert [run["input_tokens"] for run in report["runs"]] == [700] * 6
    assert "+++ b/done.txt" in user.json("show", report["runs"][0]["session"])["evidence"]["diff"]
    assert KEY.encode() not in b"".join(file.read_bytes() for file in user.db.parent.glob("traces.db*"))
    wait_until(lambda: not processes_with("sleep 300.25"))


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_ending_the_command_ends_the_runs_on_the_workers(tmp_path, user, cluster, ending):
    cluster.add_worker("only")
    mark = f"sleep 300.{os.getpid()}"
    with Upstream("chat", [answer(mark, tokens=900), answer()]) as upstream:
        process = user.start(upstream, *toy("a"), "--cluster", cluster.address)
        wait_until(lambda: processes_with(mark))
        os.killpg(process.pid, ending)
        assert "Traceback" not in process.communicate(timeout=100)[1]
        wait_until(lambda: not processes_with(mark))
        assert "1 of 1 run done, 1 passed" in user.study(upstream, *toy("a"), "--cluster", cluster.address).stderr
    [unscored] = user.report()["spoiled"]
    assert unscored["input_tokens"] == (900 if ending == signal.SIGINT else None)


def test_a_worker_without_the_agent_and_a_scheduler_that_is_gone_are_named(user, cluster):
    cluster.add_worker("only")
    with Upstream("chat", [answer("sleep 300.75")]) as upstream:
        lacking = one_line_error(user.study(upstream, "--agent", "codex", "--cluster", cluster.address))
        assert "on the worker tcp://127.0.0.1" in lacking and "cannot run 'codex'" in lacking
        process = user.start(upstream, *toy("a"), "--cluster", cluster.address)
        wait_until(lambda: processes_with("sleep 300.75"))
        cluster.scheduler.kill()
        log = process.communicate(timeout=100)[1]
        assert process.returncode == 1 and "the cluster's scheduler is gone" in log and "Traceback" not in log, log
        assert "no Dask scheduler answers" in one_line_error(
            user.study(upstream, *toy("a"), "--cluster", cluster.address)
        )
    wait_until(lambda: not processes_with("sleep 300.75"))
