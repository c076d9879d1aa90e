"""Settings of the whole process, which only a command that owns its process may change."""

import gc
import logging
import sys

_OPEN_FILES = 10_240  # the most that macOS allows


def tune_for_serving() -> None:
    """Call this once the proxy has been imported."""
    logging.getLogger("uvicorn.error").setLevel(logging.CRITICAL)  # it takes a hang-up for an error of ours
    logging.getLogger("opentelemetry").setLevel(logging.CRITICAL)  # it would log each retry; we say so once
    logging.logThreads = logging.logProcesses = logging.logMultiprocessing = False  # our lines show none of these
    sys.setswitchinterval(0.001)  # a page being drawn in a thread then delays a call by a millisecond, not five
    gc.freeze()  # what has been imported is not garbage, and need not be looked at again
    gc.set_threshold(20_000)  # a request makes a few thousand objects, all freed without the collector


def allow_many_connections() -> None:
    """A call in flight takes two file descriptors, and a process often starts with room for only 1,024."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(_OPEN_FILES, hard)
        if 0 < soft < wanted:
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
