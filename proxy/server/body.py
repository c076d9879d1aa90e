"""Read a request's body and undo its compression, without ever holding more than the limit."""

import zlib

import zstandard
from starlette.types import Receive

from proxy.call_errors import CallFailed
from proxy.records import Headers
from shims.model import Failure

_ZSTD_STEP = 256  # input bytes at a time; each can grow some 32,000-fold


class ClientGone(Exception):
    pass


def _too_large(limit: int, when: str = "") -> CallFailed:
    message = f"the request{when} is larger than the limit of {limit >> 20} MiB (SHIMTAP_MAX_BODY_MB)"
    return CallFailed(Failure(413, message, "final"))


async def read_body(receive: Receive, headers: Headers, limit: int) -> bytes:
    declared = headers.get("content-length", "")
    if declared.isdecimal() and int(declared) > limit:
        raise _too_large(limit)
    pieces, size, more = [], 0, True
    while more:
        message = await receive()
        if message["type"] != "http.request":
            raise ClientGone
        pieces.append(message.get("body", b""))
        if (size := size + len(pieces[-1])) > limit:
            raise _too_large(limit)
        more = message.get("more_body", False)
    body = b"".join(pieces)
    for encoding in reversed(headers.get("content-encoding", "").lower().replace(",", " ").split()):
        body = _decompress(body, encoding, limit)
    return body


def _decompress(body: bytes, encoding: str, limit: int) -> bytes:
    if encoding == "identity":
        return body
    if encoding not in ("gzip", "x-gzip", "deflate", "zstd"):
        raise CallFailed(Failure(415, f"Content-Encoding '{encoding}' is not supported; use gzip, deflate or zstd"))
    out = bytearray()
    try:
        while body:  # a body may be several members or frames, one after another
            body = _zstd(body, out, limit) if encoding == "zstd" else _zlib(body, out, limit)
    except (zlib.error, zstandard.ZstdError, EOFError) as error:
        raise CallFailed(Failure(400, f"the request is not valid {encoding}: {error}")) from None
    return bytes(out)


def _check(out: bytearray, limit: int) -> None:
    if len(out) > limit:
        raise _too_large(limit, ", once decompressed,")


def _zlib(body: bytes, out: bytearray, limit: int) -> bytes:
    # "deflate" is meant to have a zlib header, but some clients send it raw.
    has_header = body.startswith(b"\x1f\x8b") or (body[0] & 0x0F == 8 and int.from_bytes(body[:2]) % 31 == 0)
    decompressor = zlib.decompressobj(zlib.MAX_WBITS | 32 if has_header else -zlib.MAX_WBITS)
    out += decompressor.decompress(body, limit + 1 - len(out))
    _check(out, limit)
    if not decompressor.eof:
        raise EOFError("it is cut short")
    return decompressor.unused_data


def _zstd(body: bytes, out: bytearray, limit: int) -> bytes:
    decompressor = zstandard.ZstdDecompressor().decompressobj()
    for start in range(0, len(body), _ZSTD_STEP):
        out += decompressor.decompress(body[start : start + _ZSTD_STEP])
        _check(out, limit)
        if decompressor.eof:
            return decompressor.unused_data + body[start + _ZSTD_STEP :]
    raise EOFError("it is cut short")
