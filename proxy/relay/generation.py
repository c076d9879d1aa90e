"""A request for a model's reply, from its first byte to the last of the answer."""

import dataclasses
from http import HTTPStatus

from msgspec.structs import replace

from proxy.base.call_errors import CallFailed
from proxy.base.inbound import Inbound
from proxy.relay.call.model_call import ModelCall
from proxy.relay.call.record import CallRecord
from proxy.relay.conversations import keys
from proxy.relay.conversations.chains import Chains
from proxy.relay.intake import Intake
from proxy.relay.passing import pass_on
from proxy.relay.sender import ResponseSender
from proxy.relay.sources.retrying import has_attempts_left
from proxy.relay.sources.source import Source, SourceResponse
from shims.fitting.fit import Untranslatable
from shims.model import Reply
from shims.reply.pipes import ClientStream, Ending, ReplyPipe


class Generation:
    """Takes a model call to its source, and the reply to the client."""

    def __init__(self, intake: Intake, source: Source, chains: Chains) -> None:
        self._intake = intake
        self._source = source
        self._chains = chains

    async def serve(self, inbound: Inbound, record: CallRecord, sender: ResponseSender) -> None:
        call = await self._intake.model_call(inbound, record)

        as_sent = replace(call.unedited, continues=call.continues)
        client = ClientStream(inbound.dialect, as_sent, call.shape, call.identity, record.notes)
        sender.expect(client, tap=call.is_tap)

        response = await self._source.open(call, record)
        sender.adopt(response.headers)
        sender.expect(client, tap=response.config.verbatim)

        pipe, reply = await pass_on(response, client, record, sender)
        while next_response := await self._follow_up(response, reply, pipe, record):
            await sender.send(pipe.hand_over())
            response = next_response
            pipe, reply = await pass_on(response, client, record, sender)

        ending = pipe.end()
        if mistake := ending.reply.end.mistake:
            ending = dataclasses.replace(ending, untold=call.giving_up_on(mistake))
        self._record_reply(call, record, ending, response.known_reply)
        await sender.end_reply(ending)

    async def _follow_up(
        self, response: SourceResponse, reply: Reply, pipe: ReplyPipe, record: CallRecord
    ) -> SourceResponse | None:
        """The response to the follow-up that a check of the reply asks for. Without one, the reply stands as it is."""
        if response.check is None:
            return None
        follow_up = await response.check(reply, pipe.can_hand_over and has_attempts_left(record))
        if follow_up is None:
            return None
        try:
            with record.following_up():
                return await self._source.open(follow_up, record)
        except Untranslatable:
            return None
        except CallFailed as error:
            # An outage or a limit says more than the mistake that was to be corrected, and may be worth a retry.
            is_of_our_request = error.failure.status == HTTPStatus.BAD_REQUEST and error.failure.kind != "final"
            if is_of_our_request or not reply.end.failure:
                return None
            record.replied(reply)
            raise

    def _record_reply(self, call: ModelCall, record: CallRecord, ending: Ending, known: Reply | None) -> None:
        failure = ending.reply.end.failure
        record.settle(failure)
        record.saw_content(bool(ending.reply.parts))
        if failure:
            record.replied(ending.reply)
            return
        reply = known or ending.reply
        if known:
            record.call.set_usage(known.end.spent)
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
                self._chains.extend(call.continues, call.unedited, row.request_bytes, reply_id, reply.message)
