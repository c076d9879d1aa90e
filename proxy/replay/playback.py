"""The bytes of a recorded reply, for the client that is asking now."""

from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from proxy.agents.volatile import folder_pattern
from proxy.call_errors import CallFailed
from proxy.records import CLIENT_RESPONSE, Chunks, Drift, Headers, Record
from proxy.replay.takes import Take
from shims.dialect import Dialect
from shims.framing import Framer, Shape
from shims.ids import mint
from shims.jsonio import dumps_text, parse_object
from shims.model import Content, Failure, Reply, Request, ToolCall, without_state
from shims.notes import Notes
from shims.writer import ReplyIdentity

_KEPT_HEADERS = ("content-type", "retry-after", "retry-after-ms", "x-should-retry")


@dataclass(frozen=True, slots=True)
class Playback:
    record: Record
    status: int
    headers: Headers
    pieces: list[tuple[float, bytes]]  # each with its time in milliseconds
    reply: Reply | None
    drift: list[Drift]
    notes: Notes


@dataclass(frozen=True, slots=True)
class Audience:
    dialect: Dialect
    request: Request
    shape: Shape
    stamp: ReplyIdentity
    folder: str | None


def play(take: Take, audience: Audience, drift: list[Drift], *, paced: bool) -> Playback:
    """The recorded bytes themselves where they fit, and otherwise the recorded reply written anew."""
    call, detail, notes = take.record.call, take.record.detail, Notes()
    notes.add("replayed", f"call {take.number} of the recording")
    reply, body = detail.reply, take.record.bodies.get(CLIENT_RESPONSE)
    if reply and take.folder and audience.folder and take.folder != audience.folder:
        reply = Reply([_moved(part, take.folder, audience.folder) for part in reply.parts], reply.end)
        if reply != detail.reply:
            notes.add("repaired", f"the recorded folder {take.folder} is {audience.folder} in tool calls")

    same_form = call.client_dialect == audience.dialect.name and (call.status != 200 or _shape(body) == audience.shape)
    if body and same_form and (call.outcome != "ok" or reply == detail.reply):
        pieces = _as_recorded(body, detail.chunks) if paced else [(0.0, body)]
    elif reply and call.outcome == "ok":
        written = _written(reply, take.record, audience, notes)
        times = [at for at, _ in detail.chunks] if paced and detail.chunks else [0.0]
        pieces = [(times[(n + 1) * len(times) // len(written) - 1 if n else 0], p) for n, p in enumerate(written)]
        pieces[-1] = (times[-1], pieces[-1][1])
    else:
        raise CallFailed(detail.failure or Failure(400, f"call {take.number} of the recording has no reply", "final"))
    headers = {name: value for name, value in detail.response_headers.items() if name in _KEPT_HEADERS}
    return Playback(take.record, call.status or 200, headers, pieces, reply, drift, notes)


def _shape(body: bytes | None) -> Shape | None:
    framer = Framer()
    framer.feed((body or b"").lstrip()[:8])
    return framer.shape


def _as_recorded(body: bytes, chunks: Chunks) -> list[tuple[float, bytes]]:
    pieces, start = [], 0
    for at, size in chunks:
        pieces.append((at, body[start : start + size]))
        start += size
    return [*pieces, (0.0, body[start:])]  # masking may have changed the length


def _written(reply: Reply, record: Record, audience: Audience, notes: Notes) -> list[bytes]:
    stamp, parts = audience.stamp, reply.parts
    if record.call.upstream_dialect != audience.dialect.name:
        # As in any translation, the seals stay in the record, and ids made from its handle lead back to them.
        stamp = ReplyIdentity(record.call.handle or stamp.seed, stamp.created)
        parts = [_translated(part, mint("call", stamp.seed, number)) for number, part in enumerate(parts)]
    return audience.dialect.writer(audience.request, audience.shape, stamp, notes).render(Reply(parts, reply.end))


def _translated(part: Content, spare_id: str) -> Content:
    return without_state(replace(part, id=spare_id) if isinstance(part, ToolCall) and not part.id else part)


def _moved(part: Content, old: str, new: str) -> Content:
    pattern = folder_pattern(old)

    def moved(value: Any) -> Any:
        if isinstance(value, dict):
            return {moved(key): moved(item) for key, item in value.items()}
        if isinstance(value, list):
            return [moved(item) for item in value]
        return pattern.sub(lambda _: new, value) if isinstance(value, str) else value

    if not isinstance(part, ToolCall) or (arguments := parse_object(part.arguments)) == moved(arguments):
        return part
    return replace(part, arguments=dumps_text(moved(arguments)))
