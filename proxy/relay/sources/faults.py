"""Failures on request, to see how an agent copes with them."""

import asyncio
from collections import Counter

from proxy.base.call_errors import CallFailed, StreamCut
from proxy.base.settings.replay import Fault
from proxy.relay.call.model_call import ModelCall
from proxy.relay.call.record import CallRecord
from proxy.relay.sources.body import ResponseBody
from proxy.relay.sources.source import Source, SourceResponse
from proxy.replay.interruptions import BROKEN_OFF
from shims.model import Failure, Text
from shims.reply.pipes import PipeConfig

_COME_BACK_LATER = (429, 503, 529)  # some agents try again only if they are told when
_RETRY_AFTER_S = 1


class Faults:
    """Makes the model calls that `--fault` names go wrong.

    A call that fails never reaches the source inside. So it costs nothing, and the agent's next try gets the reply
    that this one would have had.
    """

    def __init__(self, faults: list[str], inner: Source) -> None:
        self._faults = {fault.call: fault for fault in map(Fault.parse, faults)}
        self._inner = inner
        self._calls: Counter[str | None] = Counter()  # by the session that the client named

    async def open(self, call: ModelCall, record: CallRecord) -> SourceResponse:
        if call.is_follow_up:
            return await self._inner.open(call, record)
        self._calls[call.inbound.session] += 1
        fault = self._faults.get(self._calls[call.inbound.session])
        if fault is None:
            return await self._inner.open(call, record)
        match fault.kind:
            case "slow":
                record.notes.add("injected", f"a delay of {fault.delay_s:g} s")
                await asyncio.sleep(fault.delay_s)
                return await self._inner.open(call, record)
            case "cut":
                record.notes.add("injected", "a cut in the reply")
                return _cut_short(call, record)
            case "overflow":
                record.notes.add("injected", "a context overflow")
                raise CallFailed(Failure(400, "shimtap injected this: the context window is exceeded", "overflow"))
            case "status":
                record.notes.add("injected", f"status {fault.status}")
                raise CallFailed(_with_status(fault.status))


def _with_status(status: int) -> Failure:
    failure = Failure(status, f"shimtap injected this error, with status {status}")
    if status in _COME_BACK_LATER:
        failure.retry_after = _RETRY_AFTER_S
    return failure


def _cut_short(call: ModelCall, record: CallRecord) -> SourceResponse:
    cut = StreamCut(Failure(502, "shimtap injected this: the reply was cut off", "cut"))
    if call.shape == "whole":
        raise cut
    dialect = call.inbound.dialect
    writer = dialect.writer(call.request, call.shape, call.identity, record.notes)
    beginning = writer.start() + writer.event(Text(BROKEN_OFF))
    return SourceResponse(ResponseBody(_BreakingChunks(beginning, cut), record), PipeConfig(dialect, verbatim=True))


class _BreakingChunks:
    """One chunk, and then a broken connection."""

    def __init__(self, data: bytes, cut: StreamCut) -> None:
        self._unread = [data]
        self._cut = cut

    async def read(self) -> bytes:
        if not self._unread:
            raise self._cut
        return self._unread.pop()

    async def close(self) -> None:
        self._unread.clear()
