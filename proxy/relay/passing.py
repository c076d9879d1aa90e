"""One response's body, through its pipe to the client."""

import asyncio
from contextlib import aclosing, suppress

from proxy.base.call_errors import CallFailed
from proxy.relay.call.record import CallRecord
from proxy.relay.sender import ResponseSender
from proxy.relay.sources.body import ResponseBody
from proxy.relay.sources.source import SourceResponse
from shims.model import Failure, Reply
from shims.reply.pipes import ClientStream, ReplyPipe, pipe_for

_LINGER_S = 0.2  # after the last event: long enough to see the body end
_LINGER_BYTES = 2**16


async def pass_on(
    response: SourceResponse, client: ClientStream, record: CallRecord, sender: ResponseSender
) -> tuple[ReplyPipe, Reply]:
    """Send all of the reply but its end, which stays in the pipe."""
    async with aclosing(response.body) as body:
        pipe = pipe_for(response.config, await body.opening(), client, record.notes)
        sender.keep_alive_with(pipe.keepalive)
        try:
            broken = await _pump(body, pipe, client, record, sender)
        except asyncio.CancelledError:
            partial = pipe.partial()
            record.spent(partial.end)
            record.replied(partial)
            raise
    reply = pipe.close(broken)
    record.spent(reply.end)
    return pipe, reply


async def _pump(
    body: ResponseBody, pipe: ReplyPipe, client: ClientStream, record: CallRecord, sender: ResponseSender
) -> Failure | None:
    """Returns why the bytes stopped, if they did not just end."""
    try:
        while not pipe.done and (data := await body.read()):
            data = pipe.feed(data)
            record.saw_content(client.has_content)
            await sender.send(data)
    except CallFailed as error:
        return error.failure
    if pipe.done:
        await _linger(body, pipe)
    return None


async def _linger(body: ResponseBody, pipe: ReplyPipe) -> None:
    """Read what follows the last event, briefly, so that the connection can be used again."""
    size = 0
    with suppress(CallFailed, TimeoutError):
        async with asyncio.timeout(_LINGER_S):
            while size < _LINGER_BYTES and (data := await body.read()):
                size += len(data)
                pipe.feed(data)
