"""The requests of a session, without decoding its history over and over."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from proxy.base.records import CLIENT_REQUEST
from proxy.store.archive import decode_request
from proxy.store.rope import RopeRecord
from shims.model import Request


def requests_of(records: Sequence[RopeRecord]) -> Iterator[Request | None]:
    """One for each record. A request that a later one repeats, with the same prompt and tools, is cut from that."""
    last_of = _last_repeats(records)
    decoded: dict[str, Request | None] = {}  # the last repeats that are still to come
    for record in records:
        last = last_of[record.call.id]
        if last.call.id not in decoded:
            decoded[last.call.id] = _decode(last)
        request = decoded[last.call.id]
        if last is record:
            yield decoded.pop(last.call.id)
        elif request and not request.continues and len(request.messages) == last.call.turns:
            yield replace(request, messages=request.messages[: record.call.turns])
        else:
            yield _decode(record)


def _last_repeats(records: Sequence[RopeRecord]) -> dict[str, RopeRecord]:
    preambles = {record.call.id: record.call.preamble for record in records}
    last_of: dict[str, RopeRecord] = {}
    for record in reversed(records):
        call = record.call
        last = last_of.setdefault(call.id, record)
        if call.parent_id in preambles and preambles[call.parent_id] == call.preamble:
            last_of.setdefault(call.parent_id, last)
    return last_of


def _decode(record: RopeRecord) -> Request | None:
    return decode_request(record.call, bytes(record.bodies.get(CLIENT_REQUEST, b"")))
