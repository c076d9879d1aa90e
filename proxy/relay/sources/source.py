"""The interface of every source."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Protocol

from proxy.base.call_errors import CallFailed
from proxy.base.records import Headers
from proxy.relay.call.model_call import ModelCall
from proxy.relay.call.record import CallRecord
from proxy.relay.sources.body import ResponseBody
from shims.model import Reply
from shims.reply.pipes import PipeConfig

ReplyCheck = Callable[[Reply, bool], Awaitable[ModelCall | None]]
"""Sees a whole reply before the client has its end, and may return a follow-up if the flag says that one can be had."""


@dataclass(frozen=True, slots=True)
class SourceResponse:
    """A reply that has begun. Whoever gets it must close its body."""

    body: ResponseBody
    config: PipeConfig
    headers: Headers = field(default_factory=dict)  # for the client
    known_reply: Reply | None = None  # a local source's, which says more than its bytes do
    check: ReplyCheck | None = None


class SendAgain(Exception):
    """An attempt has failed, and this call may fare better. `Retrying` decides whether it is sent."""

    def __init__(self, call: ModelCall, error: CallFailed) -> None:
        super().__init__(call.reason)
        self.call = call
        self.error = error  # for the client, if it is not


class Source(Protocol):
    async def open(self, call: ModelCall, record: CallRecord) -> SourceResponse:
        """Raises `CallFailed` or `SendAgain` if there is no reply, and never writes to the client."""
