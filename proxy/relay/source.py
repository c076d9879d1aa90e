"""Where a reply's bytes come from. The upstream, a recording and the offline stand-in all look like this."""

import asyncio
import time
from collections import deque
from collections.abc import Iterable
from typing import Protocol

from proxy.records import Headers
from shims.framing import Shape
from shims.model import Failure


class Refusal(Exception):
    """A call ends here, and the client is to be told why."""

    def __init__(self, failure: Failure) -> None:
        super().__init__(failure.message)
        self.failure = failure


class Answer(Protocol):
    status: int
    headers: Headers

    async def read(self) -> bytes:
        """Whatever has arrived, or b"" at the end. Raises `Refusal` if the connection breaks or stalls."""

    def close(self) -> None:
        """Let go, cancelling the reply if it is unfinished."""


def content_type(shape: Shape) -> str:
    return "text/event-stream; charset=utf-8" if shape == "sse" else "application/json"


class Prepared:
    """An answer that is known in advance. Each piece comes when so many milliseconds have passed."""

    def __init__(self, status: int, headers: Headers, pieces: Iterable[tuple[float, bytes]]) -> None:
        self.status = status
        self.headers = headers
        self._pieces = deque(piece for piece in pieces if piece[1])
        self._began = time.monotonic()

    async def read(self) -> bytes:
        if not self._pieces:
            return b""
        await asyncio.sleep(max(self._began + self._pieces[0][0] / 1000 - time.monotonic(), 0))
        return self._pieces.popleft()[1]

    def close(self) -> None:
        self._pieces.clear()
