"""What a dialect needs in order to put a reply on the client's wire."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from shims.jsonio import dumps
from shims.model import Content, End, Failure, Json, Media, Reasoning, Reply, Request
from shims.notes import Notes
from shims.wire.framing import Shape


@dataclass(frozen=True, slots=True)
class ReplyIdentity:
    """What makes one reply unlike any other. The relay supplies it, as there is no clock or randomness here."""

    seed: str
    created: int


class Writer(ABC):
    """Streamed: `start`, `event` for each, then `end` or `fail`. Not streamed: `whole`."""

    CAN_TAKE_OVER: ClassVar[bool] = False  # after `resume` it can write events, and not only an error
    WANTS_INTEGERS: ClassVar[bool] = False  # its clients declare `number` and then parse an integer

    def __init__(self, request: Request, shape: Shape, identity: ReplyIdentity, notes: Notes) -> None:
        self._request = request
        self._shape = shape
        self._identity = identity
        self._notes = notes

    def start(self) -> bytes:
        return b""

    @abstractmethod
    def event(self, event: Content) -> bytes: ...

    @abstractmethod
    def end(self, end: End) -> bytes: ...

    @abstractmethod
    def fail(self, failure: Failure) -> bytes:
        """An error in mid-stream, in the form that this dialect's clients notice. No success terminator follows."""

    @abstractmethod
    def keepalive(self) -> bytes: ...

    @abstractmethod
    def whole(self, reply: Reply) -> Json: ...

    def resume(self, frames: int, response_id: str) -> None:
        """Take over a stream of which the client already has this many frames from elsewhere, under this id."""
        return

    def render(self, reply: Reply) -> list[bytes]:
        """A finished reply as the pieces of its body."""
        if self._shape == "whole":
            return [dumps(self.whole(reply))]
        return [piece for piece in (self.start(), *map(self.event, reply.parts), self.end(reply.end)) if piece]

    def _shows(self, event: Content, *, reasoning: bool = True, media: bool = False) -> bool:
        """Whether the client gets this event; if not, a note says so."""
        if isinstance(event, Reasoning) and not reasoning:
            if event.text:
                self._notes.add("dropped", "reasoning text in the reply, which the client did not ask for")
            return False
        if isinstance(event, Media) and not media:
            self._notes.add("dropped", f"{event.mime} in the reply, which the client's dialect cannot carry")
            return False
        return True

    @property
    def _asked_for_reasoning(self) -> bool:
        return self._request.thinking is not None and self._request.thinking.shown
