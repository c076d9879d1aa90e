"""What the player asks of a recording or a script."""

from dataclasses import dataclass, field
from typing import Protocol

from proxy.base.records import Call, Detail, Headers, Purpose
from proxy.replay.drift import Difference, TextPair
from proxy.replay.renaming import Renaming
from shims.dialect import Dialect
from shims.model import Reply, Request
from shims.notes import Notes
from shims.wire.framing import Shape
from shims.wire.writer import ReplyIdentity

TimedPieces = list[tuple[float, bytes]]  # each with the milliseconds that pass before it is sent


@dataclass(frozen=True, slots=True)
class ReplayTarget:
    """The client that is asking now: what it asks, and the form that its reply must have."""

    agent: str | None
    purpose: Purpose
    request: Request
    dialect: Dialect
    shape: Shape
    identity: ReplyIdentity


@dataclass(slots=True)
class ReplayState:
    """One pass through the replies. Each session that a client names has its own."""

    folder: str | None = None
    home: str | None = None
    played: set[int] = field(default_factory=set)
    is_live: bool = False  # it has left the replies for good
    renaming: Renaming = field(default_factory=Renaming)
    compared: set[TextPair] = field(default_factory=set)  # history repeats, and is looked at once


@dataclass(frozen=True, slots=True)
class Playback:
    """A response that is ready to be sent."""

    pieces: TimedPieces
    reply: Reply | None
    notes: Notes
    status: int = 200
    headers: Headers = field(default_factory=dict)
    original: tuple[Call, Detail] | None = None  # the recorded call that it repeats


@dataclass(frozen=True, slots=True)
class Match:
    """The reply that a request is due."""

    number: int | None  # None for one that is made up, and so is never used up
    drift: list[Difference] = field(default_factory=list)  # what no earlier request has shown


class Miss(Exception):
    """There is no reply for a request. The message says why."""


class Replies(Protocol):
    """Numbered replies, each to be played once in a pass."""

    def match(self, target: ReplayTarget, state: ReplayState) -> Match:
        """Raises `Miss`."""

    def play(self, match: Match, target: ReplayTarget, state: ReplayState) -> Playback:
        """Raises `CallFailed` for a recorded failure that this client must be told in its own words."""

    def expected(self) -> list[int]:
        """The numbers of those that a whole pass plays."""
