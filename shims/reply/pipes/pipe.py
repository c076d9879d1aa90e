"""What the pipes have in common."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from shims.dialect import Dialect
from shims.model import Content, End, Failure, Reply, Request
from shims.notes import Notes
from shims.profile import Profile


class EventFilter(Protocol):
    """Changes one reply's events on their way from the reader to the writer. It may hold some back."""

    def feed(self, events: list[Content]) -> list[Content]: ...

    def close(self, end: End) -> tuple[list[Content], End]:
        """What was still held back, and how the reply ends now."""


FilterFactory = Callable[[Request, Notes], EventFilter]  # makes a filter for the reply to this request


@dataclass(frozen=True, slots=True)
class PipeConfig:
    """How a source's bytes are to be read."""

    dialect: Dialect
    verbatim: bool = False  # they answer the client's own request, and so can go to it as they are
    profile: Profile = field(default_factory=Profile)
    client_names: Mapping[str, str] = field(default_factory=dict)  # of the tools that were renamed for the upstream
    forgiving: bool = False  # see `Reader`
    filters: Sequence[FilterFactory] = ()


@dataclass(frozen=True, slots=True)
class Ending:
    reply: Reply
    data: bytes  # the last of the reply itself
    untold: Failure | None = None  # a failure that those bytes do not show the client
    verbatim: bool = False  # the client has the source's own ids, not ours


class ReplyPipe(Protocol):
    """`feed` until `done`, then `close`, and then either `end` or, if another reply is to follow, `hand_over`."""

    can_hand_over: bool

    @property
    def done(self) -> bool:
        """Whether nothing more is to come from the source."""

    def feed(self, data: bytes) -> bytes:
        """All that one network read gives the client."""

    def keepalive(self) -> bytes: ...

    def partial(self) -> Reply:
        """What has arrived, for a call that is given up."""

    def close(self, broken: Failure | None) -> Reply:
        """This source's reply. `broken` says why the bytes stopped, if they did not just end."""

    def hand_over(self) -> bytes:
        """The rest of the content, leaving the client's reply open for another pipe."""

    def end(self) -> Ending: ...
