"""A process with all that it started, since agents are often several."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil

MARK = "SHIMTAP_RUN"  # a variable that every descendant inherits, by which one that left its parent is found
_SAMPLE_S = 0.2
_GRACE_S = 3


class ProcessTree:
    """The command shares our process group, to have the terminal, so its processes have to be followed one by one."""

    def __init__(self, pid: int, mark: str) -> None:
        self._members = {psutil.Process(pid)}
        self._mark = mark
        self._began = time.time()
        self.peak_memory_bytes = 0

    @contextmanager
    def watched(self) -> Iterator[None]:
        over = threading.Event()

        def watch() -> None:
            pause = 0.01  # short at first, so that a brief command is seen at all
            while not over.wait(pause):
                self.peak_memory_bytes = max(self.peak_memory_bytes, sum(map(_resident, self._living())))
                pause = min(pause * 1.5, _SAMPLE_S)

        watcher = threading.Thread(target=watch, daemon=True)
        watcher.start()
        try:
            yield
        finally:
            over.set()
            watcher.join()

    def end(self) -> None:
        """Ask every process to end, and kill those that have not after a while."""
        for process in self._living() | self._marked():
            with suppress(psutil.Error):
                process.terminate()
        deadline = time.monotonic() + _GRACE_S
        while self._living() | self._marked() and time.monotonic() < deadline:
            time.sleep(0.05)
        killed: set[psutil.Process] = set()
        while survivors := (self._living() | self._marked()) - killed:  # one may start another as it dies
            for process in survivors:
                with suppress(psutil.Error):
                    process.kill()
            killed |= survivors

    def _living(self) -> set[psutil.Process]:
        living: set[psutil.Process] = set()
        for process in sorted(self._members, key=psutil.Process.create_time):  # a parent before its children
            with suppress(psutil.Error):
                if process not in living and process.is_running():
                    living |= {process, *process.children(recursive=True)}
        self._members = living
        return set(filter(is_alive, living))

    def _marked(self) -> set[psutil.Process]:
        marked = set()
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                is_new = process.create_time() > self._began - 2  # the clock of a process's start is coarse
                if is_new and process.environ().get(MARK) == self._mark:
                    marked.add(process)
        return marked


def is_alive(process: psutil.Process) -> bool:
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def _resident(process: psutil.Process) -> int:
    try:
        return process.memory_info().rss
    except psutil.Error:
        return 0
