"""Find a private key's lines, whatever stands before and after each."""

import re
from collections.abc import Iterator

from proxy.base.secrets.shapes import PEM_NAME

_PEM_EDGE = re.compile(rf"-----(BEGIN|END) {PEM_NAME}".encode())
# What a diff, a listing, a comment or a string literal puts between two lines. It does not reach the next JSON field.
_GAP = rb'(?:(?!-----|":|:")[^}]){0,200}?'
_PEM_LINES = re.compile(rb"(?:%b[A-Za-z0-9+/]{40,}+=*)++" % _GAP)
_PEM_END = re.compile(_GAP + f"-----END {PEM_NAME}".encode())
_PEM_LINE = re.compile(rb"[A-Za-z0-9+/]{16,}=*")
_MAX_PEM_BYTES = 20_000


def find_private_keys(text: bytes) -> Iterator[tuple[int, int]]:
    """Lines of base64 beside a key's first or last line. The other may have been cut off."""
    done = 0
    for edge in _PEM_EDGE.finditer(text):
        if edge.start() < done:
            continue
        if edge[1] == b"BEGIN" and (lines := _PEM_LINES.match(text, edge.end())):
            done = (_PEM_END.match(text, lines.end()) or lines).end()
            yield from _key_block(text, edge.start(), done)
        elif edge[1] == b"END":
            backwards = text[max(done, edge.start() - _MAX_PEM_BYTES) : edge.start()][::-1]
            done = edge.end()
            if lines := _PEM_LINES.match(backwards):
                yield from _key_block(text, edge.start() - len(lines[0].rstrip(b"=")), done)


def _key_block(text: bytes, start: int, end: int) -> list[tuple[int, int]]:
    """All of it; or, where a quote may be part of the JSON around it, each line by itself."""
    if b'"' not in text[start:end]:
        return [(start, end)]
    return [line.span() for line in _PEM_LINE.finditer(text, start, end)]
