"""Imports shimtap once, and forks for each order: importing takes longer than all our other work on a run.

Standard input is a socket, and each request on it is the file descriptor of a channel. The channel brings a pickled
order, and takes back its pickled result. When its far end closes, the order is stopped.

An order has two processes. The *worker* carries it out, with its folder, environment and output to itself. Its parent,
the *keeper*, adopts the orphans of whatever the worker starts, so no daemon gets away by changing its title or its
environment. The keeper ends those and removes the folder before it answers, even if the worker was killed.
"""

import ctypes
import gc
import logging
import os
import pickle
import signal
import socket
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import IO, Any

from proxy.agents import declare
from proxy.base.errors import ShimtapError
from proxy.base.secrets.command import scrubbed_text, secrets_in_environment
from proxy.base.terminal import last_line
from proxy.relay.server.call_log import log_to_stderr
from proxy.runner.study.order import Order, Site
from proxy.runner.workspace import Workspace

_PRELOADED = (
    "proxy.runner.study.assignment",
    "proxy.runner.study.rehearsal",
    *("anyio._backends._asyncio", "sqlalchemy.dialects.sqlite", "uvicorn.loops.uvloop"),  # loaded on first use
)
_PR_SET_CHILD_SUBREAPER = 36
_LEAVING_S = 20  # for a worker that has been told to stop


def main() -> None:
    requests = socket.socket(fileno=os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # an agent would wait for more of its prompt there
    os.environ.pop("SHIMTAP_DB", None)  # it may hold a password, and the agent has no use for it
    _preload()
    signal.signal(signal.SIGCHLD, lambda *_: _reap(os.WNOHANG))
    while descriptors := socket.recv_fds(requests, 1, 1)[1]:
        with socket.socket(fileno=descriptors[0]) as channel:
            channel.set_inheritable(False)
            _fork(partial(_keep, channel, requests))
    _reap(0)


def _preload() -> None:
    gc.disable()
    for name in _PRELOADED:
        import_module(name)
    scrubbed_text("its patterns are compiled on first use", [])
    gc.freeze()  # or each fork's first collection would copy the whole heap
    gc.enable()


def _reap(options: int) -> None:
    with suppress(ChildProcessError):
        while os.waitpid(-1, options)[0]:
            pass


def _fork(work: Callable[[], None]) -> int:
    """The child has a session of its own, so that an agent which signals its own group reaches nothing above it."""
    if pid := os.fork():
        return pid
    exit_code = 1
    try:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        os.setsid()
        work()
        exit_code = 0
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(exit_code)


def _keep(channel: socket.socket, requests: socket.socket) -> None:
    requests.close()
    try:
        order = pickle.load(channel.makefile("rb"))
        answer = _answer_to(order, channel)
    except Exception as error:  # such as a full disk, or an order from another version of shimtap
        answer = pickle.dumps(ShimtapError(f"its worker failed: {error}"))
    with suppress(OSError):
        channel.sendall(answer)


def _answer_to(order: Order[Any], channel: socket.socket) -> bytes:
    if sys.platform == "linux" and order.plan.walls is None:  # a sandbox ends its own, and podman needs its daemons
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    reading, writing = os.pipe()  # not a file, since the answer may be that the disk is full
    with (
        tempfile.TemporaryDirectory(prefix="shimtap-order-") as scratch,
        tempfile.TemporaryFile() as log,
        ThreadPoolExecutor(1) as reader,
        Workspace.create() as space,
    ):
        space.adopter = os.getpid()
        with open(writing, "wb") as outgoing:
            worker = _fork(partial(_work, order, Site(space, Path(scratch)), channel, log, outgoing))
        answer = reader.submit(os.fdopen(reading, "rb").read)
        while (ended := os.wait())[0] != worker:  # an orphan must be reaped too, or it would seem to live on
            pass
        if (exit_code := os.waitstatus_to_exitcode(ended[1])) == 0:
            return answer.result()
        log.seek(0)
        said = scrubbed_text(log.read().decode(errors="replace"), secrets_in_environment(os.environ))
        return pickle.dumps(ShimtapError(f"its worker ended with code {exit_code}: {last_line(said) or 'no output'}"))


def _work(order: Order[Any], site: Site, channel: socket.socket, log: IO[bytes], answer: IO[bytes]) -> None:
    os.dup2(log.fileno(), 2)
    sys.stderr = os.fdopen(os.dup(2), "w", buffering=1)  # our own complaints are no part of the agent's output
    log_to_stderr(logging.WARNING)
    logging.getLogger("uvicorn.error").setLevel(logging.CRITICAL)
    threading.Thread(target=_stop_when_closed, args=(channel, site), daemon=True).start()
    try:
        declare(order.plan.settings.agents)
        result = order.carry_out(site)
    except ShimtapError as error:
        result = ShimtapError(site.space.scrubbed(str(error)))
    finally:
        site.space.close_sandbox()
    pickle.dump(result, answer)
    answer.flush()


def _stop_when_closed(channel: socket.socket, site: Site) -> None:
    with suppress(OSError):
        channel.recv(1)
    site.stopped.set()
    deadline = time.monotonic() + _LEAVING_S
    while time.monotonic() < deadline:  # the run may be about to start one more process
        site.space.end_processes()
        time.sleep(0.1)
    os._exit(1)
