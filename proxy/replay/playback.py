"""The bytes of a recorded reply, for the client that is asking now."""

from msgspec.structs import replace

from proxy.base.call_errors import CallFailed
from proxy.base.records import CLIENT_RESPONSE, Call, Chunks
from proxy.replay.interruptions import BROKEN_OFF
from proxy.replay.recording import RecordedCall
from proxy.replay.replies import Playback, ReplayTarget, TimedPieces
from shims.ids import mint
from shims.model import Content, End, Failure, Reply, Text, ToolCall, without_state
from shims.notes import Notes
from shims.wire.framing import shape_of
from shims.wire.writer import ReplyIdentity

_KEPT_HEADERS = ("content-type", "retry-after", "retry-after-ms", "x-should-retry")
_WAIT_FOR_INTERRUPTION_MS = 10_000


def again(recorded: RecordedCall, reply: Reply | None, target: ReplayTarget, notes: Notes, *, paced: bool) -> Playback:
    """The recorded bytes themselves where they fit and spell `reply`, and otherwise that reply written anew."""
    call, detail = recorded.record.call, recorded.record.detail
    body = bytes(recorded.record.bodies.get(CLIENT_RESPONSE, b""))
    chunks = detail.chunks if paced else []
    succeeded = call.outcome == "ok"
    if _fits(call, body, target) and (reply == detail.reply or not succeeded):
        pieces = _cut_as_recorded(body, chunks)
    elif reply and succeeded:
        pieces = _spread_over(chunks, _written(reply, call, target, notes))
    else:
        no_reply = Failure(400, f"call {recorded.number} of the recording has no reply", "final")
        raise CallFailed(detail.failure or no_reply)
    headers = {name: value for name, value in detail.response_headers.items() if name in _KEPT_HEADERS}
    return Playback(pieces, reply, notes, call.status or 200, headers, (call, detail))


def until_interrupted(recorded: RecordedCall, target: ReplayTarget, notes: Notes) -> Playback:
    """The text of a reply that its client gave up. Its end waits, so that the user can interrupt it again.

    Its tool calls are left out, as the user did not let them run.
    """
    call, detail = recorded.record.call, recorded.record.detail
    text = detail.reply.message.text if detail.reply else ""
    begins_at = 0.0
    if not text.strip():  # an agent may take back a prompt that has had no answer, so none must come early
        text = BROKEN_OFF
        begins_at = _WAIT_FOR_INTERRUPTION_MS
    reply = Reply([Text(text)], End("end"))
    notes.add("replayed", "the recorded reply was interrupted, so this is only its text up to there")
    *beginning, end = target.dialect.writer(target.request, target.shape, target.identity, notes).render(reply)
    pieces = [(begins_at, b"".join(beginning)), (_WAIT_FOR_INTERRUPTION_MS, end)]
    return Playback(pieces, reply, notes, original=(replace(call, handle=None), detail))


def _fits(call: Call, body: bytes, target: ReplayTarget) -> bool:
    if not body or call.client_dialect != target.dialect.name:
        return False
    return call.status != 200 or shape_of(body) == target.shape


def _cut_as_recorded(body: bytes, chunks: Chunks) -> TimedPieces:
    pieces = []
    start = 0
    for at_ms, size in chunks:
        pieces.append((at_ms, body[start : start + size]))
        start += size
    return [*pieces, (0.0, body[start:])]  # masking may have changed the length


def _spread_over(chunks: Chunks, pieces: list[bytes]) -> TimedPieces:
    """Evenly from the time of the first chunk to that of the last."""
    times = [at_ms for at_ms, _ in chunks] or [0.0]
    step = (times[-1] - times[0]) / max(len(pieces) - 1, 1)
    return [(times[-1] - step * (len(pieces) - number), piece) for number, piece in enumerate(pieces, 1)]


def _written(reply: Reply, call: Call, target: ReplayTarget, notes: Notes) -> list[bytes]:
    identity, parts = target.identity, reply.parts
    if call.upstream_dialect != target.dialect.name:
        # As in any translation, reasoning state stays in the record, and ids made from its handle lead back to it.
        identity = ReplyIdentity(call.handle or identity.seed, identity.created)
        parts = [_translated(part, mint("call", identity.seed, number)) for number, part in enumerate(parts)]
    return target.dialect.writer(target.request, target.shape, identity, notes).render(Reply(parts, reply.end))


def _translated(part: Content, spare_id: str) -> Content:
    if isinstance(part, ToolCall) and not part.id:
        part = replace(part, id=spare_id)
    return without_state(part)
