"""Starts commands. Ours are forked from tests/fork_server.py where that makes no difference, as it is far quicker."""

import atexit
import contextlib
import functools
import json
import os
import select
import signal
import socket
import subprocess
import sys
import tempfile

from .environment import ROOT

SHIMTAP = [sys.executable, "-m", "proxy"]
# An interpreter reads variables with these names as it starts, so a fork cannot be given other values.
READ_AT_START = ("PYTHON", "LANG", "LC_", "LD_", "TZ")
SERVER_ENV = {"PYTHONPATH": str(ROOT), "LANG": "C.UTF-8"}


def start(argv, cwd, env, stdout, stderr, *, new_session=False, fresh=False):
    """A Popen, or a fork that acts as one. Ask for a `fresh` interpreter to test how it starts, ends or uses memory."""
    argv = [os.fspath(word) for word in argv]
    if not fresh and can_fork(argv, env):
        return Forked(argv, cwd, env, stdout, stderr, new_session)
    return subprocess.Popen(
        argv, cwd=cwd, env=env, stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr, start_new_session=new_session
    )


def run_command(argv, cwd, env, timeout=180, *, fresh=False):
    """Like subprocess.run, but nothing that the command started outlives it, and a timeout keeps the output."""
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        process = start(argv, cwd, env, out, err, new_session=True, fresh=fresh)
        try:
            process.wait(timeout)
        except subprocess.TimeoutExpired:
            os.write(err.fileno(), f"\n[killed after {timeout} s]".encode())
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        out.seek(0)
        err.seek(0)
        output = [file.read().decode(errors="replace") for file in (out, err)]
        return subprocess.CompletedProcess(argv, process.wait(), *output)


def can_fork(argv, env):
    if sys.platform != "linux" or os.environ.get("SHIMTAP_TEST_FRESH") == "1":
        return False
    at_start = {name: value for name, value in env.items() if name.startswith(READ_AT_START)}
    return argv[: len(SHIMTAP)] == SHIMTAP and at_start == SERVER_ENV


@functools.cache
def fork_server():
    """The socket that takes its requests. It ends when that is closed."""
    ours, theirs = socket.socketpair()
    with theirs:
        command = [sys.executable, "-P", ROOT / "tests/fork_server.py"]
        server = subprocess.Popen(
            command, cwd=ROOT, env=SERVER_ENV, stdin=theirs, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
    atexit.register(server.wait)
    atexit.register(ours.close)
    return ours


class Forked:
    """The part of Popen that tests use."""

    def __init__(self, argv, cwd, env, stdout, stderr, new_session):
        self.args, self.returncode = argv, None
        ours, theirs = socket.socketpair()
        with ours, theirs:
            socket.send_fds(fork_server(), [b"."], [theirs.fileno(), stdout.fileno(), stderr.fileno()])
            command = {"args": argv[len(SHIMTAP) :], "cwd": cwd, "env": env, "new_session": new_session}
            ours.sendall(json.dumps(command, default=os.fspath).encode() + b"\n")
            self.channel = ours.makefile("rb", buffering=0)
        self.pid = self.read_number(b"pid ")

    def read_number(self, label):
        line = self.channel.readline()
        assert line.startswith(label), "the fork server failed; SHIMTAP_TEST_FRESH=1 does without it"
        return int(line.removeprefix(label))

    def poll(self, timeout=0):
        if self.returncode is None:
            ended = select.poll()
            ended.register(self.channel, select.POLLIN)
            if ended.poll(None if timeout is None else timeout * 1000):
                self.returncode = self.read_number(b"exit ")
                self.channel.close()
        return self.returncode

    def wait(self, timeout=None):
        if self.poll(timeout) is None:
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)
