"""Many providers answer 200 and then open the stream with an error. That is a refusal or an outage like any other."""

import time

from proxy.base.call_errors import ErrorResponse
from proxy.relay.call.model_call import ModelCall
from proxy.relay.call.record import CallRecord
from proxy.relay.sources.body import ResponseBody
from proxy.relay.sources.source import Source, SourceResponse
from shims.errors.mistakes import mistake_in
from shims.errors.workarounds.reading import is_refusal
from shims.model import Failure
from shims.notes import Notes
from shims.reply.pipes.parser import ReplyParser
from shims.wire.framing import shape_of

_PREAMBLE_WAIT_S = 0.1  # how long events that say nothing are held, in case an error follows. Content never waits
_PREAMBLE_FRAMES = 2  # such as response.created and response.in_progress
_SLICE_BYTES = 512  # a read may hold a whole reply, and only its start is of interest


class CheckedOpening:
    """Raises an error that comes before any content, while another attempt or upstream can still be tried."""

    def __init__(self, inner: Source) -> None:
        self._inner = inner

    async def open(self, call: ModelCall, record: CallRecord) -> SourceResponse:
        response = await self._inner.open(call, record)
        if not call.destination.upstream.is_named:  # an agent knows its own vendor's ways
            return response
        try:
            parser = ReplyParser(response.config, Notes(), skips_unknown=True)
            failure = await _opening_failure(response.body, parser)
            could_pass_as_it_is = response.config.verbatim and parser.frames > 1  # a stream in good form
            if failure and (not could_pass_as_it_is or _has_a_remedy(failure, call)):
                raise ErrorResponse(failure, failure.status, response.headers, b"", verbatim=False)
        except BaseException:
            await response.body.aclose()
            raise
        return response


def _has_a_remedy(failure: Failure, call: ModelCall) -> bool:
    """Whether a wrapper could act on this failure. If not, a tap's client gets the upstream's own bytes."""
    if is_refusal(failure) or failure.kind == "overflow" or mistake_in(failure, call.request):
        return call.is_on_chosen_model
    return bool(call.destination.upstream.fallbacks)


async def _opening_failure(body: ResponseBody, parser: ReplyParser) -> Failure | None:
    data = await body.opening()
    is_whole = shape_of(data) == "whole"
    if is_whole and b'"error"' not in data:
        return None
    deadline = time.monotonic() + _PREAMBLE_WAIT_S
    while data:
        for start in range(0, len(data), _SLICE_BYTES):
            for _, events in parser.feed(data[start : start + _SLICE_BYTES]):
                if events or parser.reader.closing or parser.frames > _PREAMBLE_FRAMES:
                    return None if events else parser.reader.failure
        if is_whole or parser.done:
            break
        # Until the first event there is nothing to hold, and gateways send comments while they wait.
        data = await body.peek(deadline - time.monotonic() if parser.frames else None)
    has_content = any(events for _, events in parser.leftover(None))
    return None if has_content else parser.reader.failure
