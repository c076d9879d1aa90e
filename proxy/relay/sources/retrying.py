"""The one place where a failed attempt is followed by another. A follow-up to a reply starts from here too."""

from proxy.relay.call.model_call import ModelCall
from proxy.relay.call.record import CallRecord
from proxy.relay.sources.source import SendAgain, Source, SourceResponse

MAX_ATTEMPTS = 8  # for one call, whatever their causes: refusals, trims, outages and corrections


def has_attempts_left(record: CallRecord) -> bool:
    return len(record.detail.attempts) < MAX_ATTEMPTS


class Retrying:
    """Sends the calls that the wrappers inside it ask for, until one is answered or the limit is reached."""

    def __init__(self, inner: Source) -> None:
        self._inner = inner

    async def open(self, call: ModelCall, record: CallRecord) -> SourceResponse:
        while True:
            try:
                return await self._inner.open(call, record)
            except SendAgain as again:
                if not has_attempts_left(record):
                    raise again.error from None
                call = again.call
