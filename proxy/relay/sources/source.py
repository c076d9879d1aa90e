"""The interface of every source."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from typing import Protocol

from proxy.base.records import Headers
from proxy.relay.call.model_call import ModelCall
from proxy.relay.call.record import CallRecord
from proxy.relay.sources.body import ResponseBody
from shims.model import Reply
from shims.reply.pipes import PipeConfig

Sequel = Callable[[], Awaitable["SourceResponse"]]  # asks for another reply, which goes on from the one before
Review = Callable[[Reply], Sequel | None]


@dataclass(frozen=True, slots=True)
class SourceResponse:
    """A reply that has begun. Whoever gets it must close its body."""

    body: ResponseBody
    config: PipeConfig
    headers: Headers = field(default_factory=dict)  # for the client
    known_reply: Reply | None = None  # a local source's, which says more than its bytes do
    reviews: tuple[Review, ...] = ()  # each sees the whole reply, before the client has its end

    def reviewed_by(self, review: Review) -> "SourceResponse":
        return replace(self, reviews=(*self.reviews, review))


class Source(Protocol):
    async def open(self, call: ModelCall, record: CallRecord) -> SourceResponse:
        """Raises `CallFailed` if there is no reply, and never writes to the client."""
