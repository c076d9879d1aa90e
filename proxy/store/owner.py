"""An unfinished call names the process that serves it, so that a reader can tell "running" from "killed"."""

import re
import socket
from functools import cache

import psutil

from proxy.base.records import now_ms

_OWNER = re.compile(r"(.*)/([0-9]{1,9})/([0-9]{1,12})")
_PRESUMED_DEAD_MS = 2 * 3600 * 1000  # a process on another host cannot be asked


@cache
def this_process() -> str:
    process = psutil.Process()
    return f"{socket.gethostname()}/{process.pid}/{process.create_time():.0f}"


def is_gone(owner: str | None, started_at: int) -> bool:
    if not (named := _OWNER.fullmatch(owner or "")):
        return True
    host, pid, created = named.groups()
    if host != socket.gethostname():
        return now_ms() - started_at > _PRESUMED_DEAD_MS
    try:
        process = psutil.Process(int(pid))
        # Process ids are used again, so the start time has to match too.
        return abs(process.create_time() - int(created)) > 2 or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
    except psutil.AccessDenied:
        return False
