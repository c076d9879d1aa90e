"""A proxy that lasts as long as a `with` block."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

_LAST_CALLS_S = 2  # whoever made the calls still in flight is gone, or was left behind


class Stoppable(Protocol):
    def run(self) -> None: ...

    def stop(self) -> None: ...


@contextmanager
def in_background(service: Stoppable) -> Iterator[None]:
    thread = threading.Thread(target=service.run, name="proxy", daemon=True)
    thread.start()
    try:
        yield
    finally:
        service.stop()
        thread.join(_LAST_CALLS_S)
        service.stop()
        thread.join()
