"""Read a request's body and undo its compression, without ever holding more than the limits."""

import asyncio
import time

from starlette.types import Receive

from proxy.base.call_errors import CallFailed
from proxy.base.records import Headers
from proxy.relay.server.compression import decompressed, encodings_of
from proxy.relay.server.in_flight import Share
from shims.model import Failure

_TURN_S = 0.002  # how long decompression may keep the event loop


class ClientGone(Exception):
    pass


async def read_body(receive: Receive, headers: Headers, limit: int, share: Share) -> bytes:
    declared = headers.get("content-length", "")
    if declared.isdecimal():
        _check(int(declared), limit)
        share.check(int(declared))
    encodings = encodings_of(headers.get("content-encoding", ""))
    body = await _receive_all(receive, limit, share)
    for encoding in encodings:
        body = await _decompress(body, encoding, limit, share)
    share.hold_parsed(body)
    return body


async def _receive_all(receive: Receive, limit: int, share: Share) -> bytes:
    pieces, size, more = [], 0, True
    while more:
        message = await receive()
        if message["type"] != "http.request":
            raise ClientGone
        pieces.append(message.get("body", b""))
        size += len(pieces[-1])
        _check(size, limit)
        share.resize(size)
        more = message.get("more_body", False)
    return b"".join(pieces)


async def _decompress(body: bytes, encoding: str, limit: int, share: Share) -> bytes:
    pieces, size, turn_began = [], 0, time.monotonic()
    for piece in decompressed(body, encoding):
        pieces.append(piece)
        size += len(piece)
        _check(size, limit, ", once decompressed,")
        share.resize(len(body) + size)
        if time.monotonic() - turn_began > _TURN_S:
            await asyncio.sleep(0)
            turn_began = time.monotonic()
    return b"".join(pieces)


def _check(size: int, limit: int, when: str = "") -> None:
    if size > limit:
        message = f"the request{when} is larger than the limit of {limit >> 20} MiB (SHIMTAP_MAX_BODY_MB)"
        raise CallFailed(Failure(413, message, "final"))
