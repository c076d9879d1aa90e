"""A command's output, of which only the two ends are kept: it can be larger than memory and disk."""

import os
import select
import threading
from typing import Self

_KEPT_BYTES = 200_000  # at each end
_PIPE_BYTES = 1 << 20  # the most that can be waiting in one


class Output:
    """Commands write to `descriptor`. A daemon may go on writing, so the end of the pipe is not waited for."""

    def __init__(self) -> None:
        self._pipe, self.descriptor = os.pipe()
        self._start = self._end = b""
        self._reading = threading.Lock()
        threading.Thread(target=self._drain, daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        os.close(self.descriptor)

    def text(self) -> str:
        """All that has been written by now."""
        self._read_waiting()
        return (self._start + self._end).decode(errors="replace")

    def _drain(self) -> None:
        while select.select([self._pipe], [], []) and self._read_waiting():
            pass

    def _read_waiting(self) -> bool:
        """Read what is in the pipe. Returns False at its end."""
        with self._reading:
            if not select.select([self._pipe], [], [], 0)[0]:
                return True
            data = os.read(self._pipe, _PIPE_BYTES)
            room = _KEPT_BYTES - len(self._start)
            self._start += data[:room]
            self._end = (self._end + data[room:])[-_KEPT_BYTES:]
            return bool(data)
