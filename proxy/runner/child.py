"""Run a command as if the user had: on their terminal, with their signals, to its own exit code."""

import os
import shutil
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

from proxy.agents.launching import Launch
from proxy.base.errors import ShimtapError
from proxy.base.records import new_id
from proxy.runner.process_tree import MARK, ProcessTree

TIMED_OUT = 124  # as timeout(1) has it
_FROM_KEYBOARD = ("SIGINT", "SIGQUIT")
_ENDING = (*_FROM_KEYBOARD, "SIGTERM", "SIGHUP")
_PASSED_ON = (*_ENDING, "SIGUSR1", "SIGUSR2")


class CannotStart(ShimtapError):
    exit_code = 127  # as a shell has it


@dataclass(frozen=True, slots=True)
class Finished:
    exit_code: int
    wall_ms: float
    peak_memory_bytes: int | None
    timed_out: bool

    @property
    def was_cut_short(self) -> bool:
        """Whether the time limit or a signal ended the command."""
        return self.timed_out or self.exit_code > 128


@dataclass(frozen=True, slots=True)
class Checked:
    passed: bool | None  # None if a signal ended the check
    ended_by: signal.Signals | None = None


def locate(program: str) -> str:
    if found := shutil.which(program):
        return found
    raise CannotStart(f"cannot run '{program}': {'not executable' if os.path.exists(program) else 'command not found'}")


def run_child(command: list[str], environ: Mapping[str, str], timeout_s: float | None) -> Finished:
    began, mark = time.perf_counter(), new_id()
    try:
        child = subprocess.Popen([locate(command[0]), *command[1:]], env={**environ, MARK: mark}, close_fds=False)
    except OSError as error:
        raise CannotStart(f"cannot run '{command[0]}': {error.strerror}") from None
    tree = ProcessTree(child.pid, mark)

    def pass_on(received: signal.Signals) -> None:
        if not (received.name in _FROM_KEYBOARD and _in_foreground()):
            child.send_signal(received)

    with _on_signals(_PASSED_ON, pass_on), tree.watched():
        try:
            exit_code, timed_out = _as_a_shell_has_it(child.wait(timeout_s)), False
        except subprocess.TimeoutExpired:
            exit_code, timed_out = TIMED_OUT, True
            tree.end()
            child.wait()
        wall_ms = round((time.perf_counter() - began) * 1000, 1)
    return Finished(exit_code, wall_ms, tree.peak_memory_bytes or None, timed_out)


def run_check(check: Launch) -> Checked:
    """A signal ends the check with all that it started. Its output goes to standard error, apart from the agent's.

    A command of one word is a line for the system's shell.
    """
    mark = new_id()
    received: list[signal.Signals] = []
    with _on_signals(_ENDING, received.append):
        is_a_line = len(check.command) == 1
        command = check.command[0] if is_a_line else check.command
        environ = {**check.environ, MARK: mark}
        shell = subprocess.Popen(command, shell=is_a_line, env=environ, stdin=subprocess.DEVNULL, stdout=2)
        tree = ProcessTree(shell.pid, mark)
        while shell.poll() is None and not received:
            time.sleep(0.02)
        if received:
            tree.end()
        exit_code = shell.wait()
    return Checked(None, received[0]) if received else Checked(exit_code == 0)


def _as_a_shell_has_it(returncode: int) -> int:
    return 128 - returncode if returncode < 0 else returncode


def _in_foreground() -> bool:
    """Whether the terminal's Ctrl-C reaches the child by itself, as it does all of the foreground process group."""
    try:
        with open("/dev/tty") as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return os.name == "nt"


@contextmanager
def _on_signals(names: tuple[str, ...], handle: Callable[[signal.Signals], None]) -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():  # only the main thread is given signals
        yield
        return
    numbers = [getattr(signal, name) for name in names if hasattr(signal, name)]
    before = {number: signal.signal(number, lambda got, _: handle(signal.Signals(got))) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
