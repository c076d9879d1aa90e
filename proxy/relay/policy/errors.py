"""Which of a destination's errors the client gets, and in whose words."""

from proxy.base.call_errors import ErrorResponse
from proxy.relay.call.model_call import ModelCall
from proxy.relay.call.policy import Policy
from shims.errors.overflow import is_doubtful_overflow
from shims.errors.workarounds.reading import gist, is_refusal
from shims.model import Failure


def error_for_client(errors: list[ErrorResponse], unexplained: Failure | None) -> ErrorResponse:
    """The upstream's own, byte for byte, unless the attempts have shown more than it says."""
    last = errors[-1]
    if not is_refusal(last.failure):
        return last
    if unexplained and gist(unexplained.message) != gist(last.failure.message):
        message = f"{unexplained.message} [shimtap sent a plainer request too, and got: {last.failure.message}]"
        return reworded(last, Failure(unexplained.status, message, code=unexplained.code))
    # The earliest to say so answers the request that is most like the client's.
    return next(error for error in errors if gist(error.failure.message) == gist(last.failure.message))


def without_doubtful_overflow(error: ErrorResponse, sent: ModelCall, policy: Policy) -> ErrorResponse:
    if not is_doubtful_overflow(error.failure, sent.after_steps, policy.window):
        return error
    failure = Failure(max(error.status, 400), error.failure.message, code=error.failure.code)
    return ErrorResponse(failure, error.status, error.headers, error.body, verbatim=error.verbatim)


def reworded(error: ErrorResponse, failure: Failure) -> ErrorResponse:
    return ErrorResponse(failure, failure.status, error.headers, error.body, verbatim=False)
