"""The ways in which a call can fail. Whoever raises one leaves it to the relay to tell the client."""

from proxy.base.records import Headers
from shims.model import Failure


class CallFailed(Exception):
    """A call ends here, and the client is to be told why."""

    def __init__(self, failure: Failure) -> None:
        super().__init__(failure.message)
        self.failure = failure


class UpstreamUnreachable(CallFailed):
    """There was no connection, or it closed before any answer."""


class UpstreamTimeout(CallFailed):
    """The upstream did not begin to answer in time."""


class StreamCut(CallFailed):
    """An answer began, and then broke off or stalled."""


class ErrorResponse(CallFailed):
    """The source answered, with an error status."""

    def __init__(self, failure: Failure, status: int, headers: Headers, body: bytes, *, verbatim: bool) -> None:
        """`headers` are those for the client. With `verbatim`, the body is in its dialect and can go to it as it is."""
        super().__init__(failure)
        self.status = status
        self.headers = headers
        self.body = body
        self.verbatim = verbatim
