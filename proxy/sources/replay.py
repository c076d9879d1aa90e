"""A recording as a source."""

from proxy.call.model_call import ModelCall
from proxy.call.record import CallRecord
from proxy.replay.playback import Playback
from proxy.replay.player import Player
from proxy.sources.body import CannedChunks, ResponseBody
from proxy.sources.live import error_response
from proxy.sources.source import Source, SourceResponse
from shims.pipes import Origin


class Replay:
    """Answers from a recording, and passes on the calls that the player lets go live."""

    def __init__(self, player: Player, otherwise: Source) -> None:
        self._player = player
        self._otherwise = otherwise

    async def open(self, call: ModelCall, record: CallRecord) -> SourceResponse:
        request = call.request if call.understood else None
        playback = await self._player.answer(call.inbound, record.call, request, call.shape, call.identity)
        if playback is None:
            return await self._otherwise.open(call, record)
        _record_as_replayed(record, playback)
        body = ResponseBody(CannedChunks(playback.pieces), record)
        if playback.status != 200:
            raise await error_response(playback.status, playback.headers, body, record, verbatim=True)
        return SourceResponse(body, Origin(call.inbound.dialect, verbatim=True), known_reply=playback.reply)


def _record_as_replayed(record: CallRecord, playback: Playback) -> None:
    original = playback.record
    record.call.source = "replay"
    record.call.model = original.call.model
    record.call.upstream = original.call.upstream
    record.call.upstream_dialect = original.call.upstream_dialect
    record.call.handle = original.call.handle
    record.detail.replay_of = original.call.id
    record.detail.issuer = original.detail.issuer
    record.detail.drift = playback.drift
    record.changed(playback.notes, original.detail.sent)
