"""A request for a model's reply, from its first byte to the last of the answer."""

import asyncio
from contextlib import aclosing, suppress

from msgspec.structs import replace

from proxy.call.model_call import ModelCall
from proxy.call.record import CallRecord
from proxy.call_errors import CallFailed
from proxy.conversations import keys
from proxy.conversations.chains import Chains
from proxy.inbound import Inbound
from proxy.relay.intake import Intake
from proxy.relay.sender import ResponseSender
from proxy.sources.body import ResponseBody
from proxy.sources.source import Source
from shims.model import Reply
from shims.pipes import ClientStream, Ending, ReplyPipe, pipe_for

_LINGER_S = 0.2  # after the last event: long enough to see the body end, so that the connection can be used again
_LINGER_BYTES = 2**16


class Generation:
    """Takes a model call to its source, and the reply to the client."""

    def __init__(self, intake: Intake, source: Source, chains: Chains) -> None:
        self._intake = intake
        self._source = source
        self._chains = chains

    async def serve(self, inbound: Inbound, record: CallRecord, sender: ResponseSender) -> None:
        call = await self._intake.model_call(inbound, record)

        as_sent = replace(call.request, continues=call.continues)
        client = ClientStream(inbound.dialect, as_sent, call.shape, call.identity, record.notes)
        sender.expect(client, tap=call.is_tap)

        response = await self._source.open(call, record)
        async with aclosing(response.body) as body:
            sender.adopt(response.headers)
            sender.expect(client, tap=response.origin.verbatim)
            pipe = pipe_for(response.origin, await body.opening(), client, record.notes)
            sender.keep_alive_with(pipe.keepalive)
            ending = await _stream(body, pipe, record, sender)

        self._record_reply(call, record, ending, response.known_reply)
        await sender.end_reply(ending)

    def _record_reply(self, call: ModelCall, record: CallRecord, ending: Ending, known: Reply | None) -> None:
        failure = ending.reply.end.failure
        record.settle(failure)
        if failure:
            record.replied(ending.reply)
            return
        reply = known or ending.reply
        record.replied(reply)

        # These lead a later request back to this reply.
        row = record.call
        row.answer = keys.answer_of(row.preamble or "", row.thread or "", reply.message)
        if not row.handle:
            row.handle = keys.handle_of(reply.message) if ending.verbatim else row.id
        if continuing := call.inbound.dialect.continuing:
            reply_id = ending.reply.end.response_id if ending.verbatim else continuing.reply_id(row.id)
            row.reply_id = reply_id or None
            if reply_id and call.continues:
                self._chains.extend(call.continues, call.request, row.request_bytes, reply_id, reply.message)


async def _stream(body: ResponseBody, pipe: ReplyPipe, record: CallRecord, sender: ResponseSender) -> Ending:
    """Pass on all of the reply but its end, which waits for the record."""
    broken, last = None, b""
    try:
        while not pipe.done and (data := await body.read()):
            data = pipe.feed(data)
            record.saw_content(pipe.has_content)
            await sender.send(data)
        if pipe.done:
            last = await _linger(body, pipe)
    except CallFailed as error:
        broken = error.failure
    except asyncio.CancelledError:
        record.replied(pipe.partial())
        raise
    ending = pipe.close(broken)
    record.saw_content(bool(ending.reply.parts))
    return ending.after(last)


async def _linger(body: ResponseBody, pipe: ReplyPipe) -> bytes:
    last = b""
    with suppress(CallFailed, TimeoutError):
        async with asyncio.timeout(_LINGER_S):
            while len(last) < _LINGER_BYTES and (data := await body.read()):
                last += pipe.feed(data)
    return last
