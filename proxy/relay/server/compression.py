"""Undo compression in small steps, so that the size can be checked, and other calls served, between them."""

import zlib
from collections.abc import Iterator

import zstandard

from proxy.base.call_errors import CallFailed
from shims.model import Failure

MAX_MEMBERS = 2048  # gzip members or zstd frames in one body
MAX_ENCODINGS = 3

# Input bytes in a step. Deflate grows a thousandfold at most, and zstd some 32,000-fold.
_STEPS = {"gzip": 4096, "x-gzip": 4096, "deflate": 4096, "zstd": 256}


def encodings_of(header: str) -> list[str]:
    """The encodings to undo, the outermost first."""
    encodings = [name for name in header.lower().replace(",", " ").split() if name != "identity"]
    for encoding in encodings:
        if encoding not in _STEPS:
            raise CallFailed(Failure(415, f"Content-Encoding '{encoding}' is not supported; use gzip, deflate or zstd"))
    if len(encodings) > MAX_ENCODINGS:
        raise CallFailed(Failure(415, f"the request is compressed more than the limit of {MAX_ENCODINGS} times"))
    return encodings[::-1]


def decompressed(body: bytes, encoding: str) -> Iterator[bytes]:
    """A piece for each step, which may be empty."""
    step, position, members = _STEPS[encoding], 0, 0
    zstd = zstandard.ZstdDecompressor() if encoding == "zstd" else None
    try:
        while position < len(body):
            if (members := members + 1) > MAX_MEMBERS:
                message = f"the request has more than the limit of {MAX_MEMBERS} {encoding} members or frames"
                raise CallFailed(Failure(400, message, "final"))
            member = zstd.decompressobj() if zstd else zlib.decompressobj(_window_bits(body[position : position + 2]))
            while not member.eof:
                if not (data := body[position : position + step]):
                    raise EOFError("it is cut short")
                yield member.decompress(data)
                position += len(data) - len(member.unused_data)
    except (zlib.error, zstandard.ZstdError, EOFError) as error:
        raise CallFailed(Failure(400, f"the request is not valid {encoding}: {error}")) from None


def _window_bits(start: bytes) -> int:
    # "deflate" is meant to have a zlib header, but some clients send it raw.
    has_header = start == b"\x1f\x8b" or (start[0] & 0x0F == 8 and int.from_bytes(start) % 31 == 0)
    return zlib.MAX_WBITS | 32 if has_header else -zlib.MAX_WBITS
