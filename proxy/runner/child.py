"""Run a command as if the user had: on their terminal, with their signals, to its own exit code."""

import os
import shutil
import signal
import subprocess
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from types import FrameType

import psutil

from proxy.errors import ShimtapError

_FROM_KEYBOARD = ("SIGINT", "SIGQUIT")
_PASSED_ON = (*_FROM_KEYBOARD, "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2")
_SAMPLE_S = 0.2


class CannotStart(ShimtapError):
    exit_code = 127  # as a shell has it


@dataclass(frozen=True, slots=True)
class Finished:
    exit_code: int
    wall_ms: float
    peak_memory_bytes: int | None


def locate(program: str) -> str:
    if found := shutil.which(program):
        return found
    raise CannotStart(f"cannot run '{program}': {'not executable' if os.path.exists(program) else 'command not found'}")


def run_child(command: list[str], environ: Mapping[str, str]) -> Finished:
    began = time.perf_counter()
    try:
        child = subprocess.Popen([locate(command[0]), *command[1:]], env=environ, close_fds=False)
    except OSError as error:
        raise CannotStart(f"cannot run '{command[0]}': {error.strerror}") from None
    with _signals_passed_to(child), _memory_of(child.pid) as samples:
        code = child.wait()
        wall_ms = round((time.perf_counter() - began) * 1000, 1)
    return Finished(128 - code if code < 0 else code, wall_ms, max(samples, default=0) or None)


def _in_foreground() -> bool:
    """Whether the terminal's Ctrl-C reaches the child by itself, as it does all of the foreground process group."""
    try:
        with open("/dev/tty") as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return os.name == "nt"


@contextmanager
def _signals_passed_to(child: subprocess.Popen[bytes]) -> Iterator[None]:
    def pass_on(number: int, frame: FrameType | None) -> None:
        if not (signal.Signals(number).name in _FROM_KEYBOARD and _in_foreground()):
            child.send_signal(number)

    numbers = [getattr(signal, name) for name in _PASSED_ON if hasattr(signal, name)]
    before = {number: signal.signal(number, pass_on) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


@contextmanager
def _memory_of(pid: int) -> Iterator[list[int]]:
    """Samples of the resident memory of a process with all its descendants, since agents are often several."""
    samples: list[int] = []
    over = threading.Event()

    def sample() -> None:
        pause = 0.01  # short at first, so that a brief command is seen at all
        with suppress(psutil.Error):
            root = psutil.Process(pid)
            while not over.wait(pause):
                samples[:] = [max([*samples, sum(map(_resident, [root, *root.children(recursive=True)]))])]
                pause = min(pause * 1.5, _SAMPLE_S)

    sampler = threading.Thread(target=sample, daemon=True)
    sampler.start()
    try:
        yield samples
    finally:
        over.set()
        sampler.join()


def _resident(process: psutil.Process) -> int:
    try:
        return process.memory_info().rss
    except psutil.Error:
        return 0
