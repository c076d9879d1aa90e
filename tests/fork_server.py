"""Imports the product once, and forks a process for each `python -m proxy` that the harness asks for.

Imports take two seconds, and a fork a few milliseconds. The command still has a process of its own, with its own
folder, environment, output, signals and exit code. tests/harness/processes.py is the other end.

Standard input is a socket. A request on it is three file descriptors: a channel, and the command's two outputs. The
channel brings one line of JSON that describes the command, and takes back two lines: its process id, and its exit code.
Only a parent can learn an exit code, so each command has a parent that does nothing but wait for it.
"""

import atexit
import gc
import json
import os
import runpy
import signal
import socket
import sys
import tempfile
import threading
import traceback
from contextlib import suppress
from importlib import import_module
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
NOT_PRELOADED = {"__main__", "builtin", "migrations", "spans"}  # scripts, and what a setting must switch on
LOADED_LATE = [  # by the libraries, on first use
    "alembic.command",
    "alembic.config",
    "alembic.ddl",
    "anyio._backends._asyncio",
    "genai_prices.data",
    "sqlalchemy.dialects.sqlite",
    "uvicorn.loops.uvloop",
]


def preload():
    files = [file.relative_to(ROOT) for package in ("proxy", "shims") for file in (ROOT / package).rglob("*.py")]
    paths = sorted(file.with_suffix("").parts for file in files)
    own = [".".join(path).removesuffix(".__init__") for path in paths if NOT_PRELOADED.isdisjoint(path)]
    gc.disable()
    for name in own + LOADED_LATE:
        with suppress(Exception):  # a command that needs a broken module reports it
            import_module(name)
    with suppress(Exception):
        compile_ahead()
    gc.freeze()  # or each fork's first collection would copy the whole heap
    gc.enable()


def compile_ahead():
    """Patterns and templates are compiled on first use, and depend on no setting."""
    from proxy.base.secrets import matching
    from proxy.web import templating

    matching._rules()
    for name in templating._environment.list_templates():
        templating._environment.get_template(name)


def serve(requests):
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for pytest, which then closes our input
    signal.signal(signal.SIGCHLD, reap)
    while descriptors := socket.recv_fds(requests, 1, 3)[1]:
        if os.fork() == 0:
            try:
                requests.close()
                supervise(*descriptors)
            finally:
                os._exit(1)  # no child may return to this loop
        for descriptor in descriptors:
            os.close(descriptor)


def reap(*_):
    """Ignoring the signal would leave no zombies either, but `time` would then miss what the commands used."""
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def supervise(channel, stdout, stderr):
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    with open(channel, "rb", closefd=False) as lines:
        command = json.loads(lines.readline())
    if (pid := os.fork()) == 0:
        become(command, stdout, stderr)
        os.write(channel, b"pid %d\n" % os.getpid())  # only now is it ready for signals
        os.close(channel)
        os._exit(run())
    exit_code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    os.write(channel, b"exit %d\n" % exit_code)


def become(command, stdout, stderr):
    for source, target in [(os.open(os.devnull, os.O_RDONLY), 0), (stdout, 1), (stderr, 2)]:
        os.dup2(source, target)
        os.close(source)
    if command["new_session"]:
        os.setsid()
    os.chdir(command["cwd"])
    os.environ.clear()
    os.environ.update(command["env"])
    tempfile.tempdir = None
    sys.argv[1:] = command["args"]
    signal.signal(signal.SIGINT, signal.default_int_handler)


def run():
    """Returns the exit code. It ends as the interpreter would, but for the slow freeing of every object."""
    exit_code = 0
    try:
        runpy.run_module("proxy", run_name="__main__")
    except SystemExit as leaving:
        exit_code = leaving.code or 0
        if not isinstance(exit_code, int):
            print(exit_code, file=sys.stderr)
            exit_code = 1
    except BaseException:
        traceback.print_exc()
        exit_code = 1
    threading._shutdown()
    atexit._run_exitfuncs()
    sys.stdout.flush()
    sys.stderr.flush()
    return exit_code


if __name__ == "__main__":
    preload()
    serve(socket.socket(fileno=os.dup(0)))
