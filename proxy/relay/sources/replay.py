"""A recording or a script as a source."""

import asyncio

from proxy.relay.call.model_call import ModelCall
from proxy.relay.call.record import CallRecord
from proxy.relay.sources.body import CannedChunks, ResponseBody
from proxy.relay.sources.live import error_response
from proxy.relay.sources.source import Source, SourceResponse
from proxy.replay.player import Player
from proxy.replay.replies import Playback, ReplayTarget
from shims.reply.pipes import PipeConfig
from shims.request.edits.edits import edits_in


class Replay:
    """Answers from a recording or a script, and passes on the calls that the player lets go live."""

    def __init__(self, player: Player, otherwise: Source) -> None:
        self._player = player
        self._otherwise = otherwise

    async def open(self, call: ModelCall, record: CallRecord) -> SourceResponse:
        if call.is_follow_up:  # of a call that went live
            return await self._otherwise.open(call, record)
        dialect = call.inbound.dialect
        target = ReplayTarget(call.caller.name, record.call.purpose, call.unedited, dialect, call.shape, call.identity)
        decision = await asyncio.to_thread(
            self._player.decide, call.inbound.session, target, understood=call.understood
        )
        record.detail.drift = decision.drift
        playback = decision.playback
        if playback is None:
            return await self._otherwise.open(call, record)
        _record_as_replayed(record, playback)
        body = ResponseBody(CannedChunks(playback.pieces), record)
        if playback.status != 200:
            raise await error_response(playback.status, playback.headers, body, record, verbatim=True)
        return SourceResponse(body, PipeConfig(dialect, verbatim=True), known_reply=playback.reply)


def _record_as_replayed(record: CallRecord, playback: Playback) -> None:
    record.call.source = "replay"
    if playback.original is None:
        record.changed(playback.notes, {})
        return
    call, detail = playback.original
    record.call.model = call.model
    record.call.upstream = call.upstream
    record.call.upstream_dialect = call.upstream_dialect
    record.call.handle = call.handle
    record.detail.replay_of = call.id
    record.detail.has_other_edits = detail.has_other_edits or edits_in(record.notes) != edits_in(detail.notes)
    record.detail.issuer = detail.issuer
    record.changed(playback.notes, detail.sent)
