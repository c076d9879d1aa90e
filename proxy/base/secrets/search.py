"""Find secrets in any text, however often it has been escaped, and replace them in its own bytes.

A key may stand in JSON within JSON within a URL. So the escapes are decoded, a layer at a time, and the innermost text
is searched. Each match is then mapped back through the layers to its span in the original bytes, so that replacing it
leaves all else as it was. An outer layer is searched too where decoding might have broken up a secret.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from proxy.base.secrets.escapes import Layer, layers
from proxy.base.secrets.labelled import find_labelled
from proxy.base.secrets.layouts import find_in_layouts
from proxy.base.secrets.matching import Found, find_shapes, has_prefix_after_backslash
from proxy.base.secrets.private_keys import find_private_keys

Mark = tuple[int, int, bytes]  # the start and end of a secret, and what stands in its place


@dataclass(frozen=True, slots=True)
class Sighting:
    """A secret in a text. Its span never splits an escape."""

    start: int
    end: int
    kind: str
    value: bytes  # decoded
    by_context: bool


def find_secrets(text: bytes, known: re.Pattern[bytes] | None = None) -> list[Sighting]:
    """The secrets in the text, in order and without overlaps. `known` matches secrets that have no shape."""
    found: list[Found] = []
    peeled = layers(text)
    for layer in peeled:
        found += _in_one_layer(layer.outer, known) if _may_hide_a_secret(layer) else _known_in(layer.outer, known)
        found = [replace(one, start=layer.inward(one.start), end=layer.inward(one.end)) for one in found]
    plain = peeled[-1].text if peeled else text
    found += _in_one_layer(plain, known)
    sightings = []
    for one in _merged(found):
        span = (one.start, one.end)
        for layer in reversed(peeled):
            span = layer.outward(*span)
        sightings.append(Sighting(*span, one.kind, plain[one.start : one.end], one.by_context))
    return sightings


def readable_secret(text: bytes, known: re.Pattern[bytes] | None = None) -> str | None:
    """The kind of a secret that someone would find who decoded the text, if there is one."""
    peeled = layers(text)
    return next((one.kind for one in _in_one_layer(peeled[-1].text if peeled else text, known)), None)


def replaced(text: bytes, marks: Iterable[Mark]) -> bytes:
    parts, position = [], 0
    for start, end, mark in marks:
        parts += [text[position:start], mark]
        position = end
    return b"".join([*parts, text[position:]])


def _may_hide_a_secret(layer: Layer) -> bool:
    """Whether decoding could break up a secret: the `\\n` of `C:\\npm_...` only looks like an escape."""
    has_other_escapes = any(not escape.startswith(b"\\") for escape in layer.escapes)
    return has_other_escapes or has_prefix_after_backslash(layer.outer)


def _in_one_layer(text: bytes, known: re.Pattern[bytes] | None) -> Iterator[Found]:
    """Every way of finding a secret, on the text as it stands."""
    yield from find_shapes(text)
    yield from (Found(*secret, by_context=True) for secret in (*find_labelled(text), *find_in_layouts(text)))
    if b"PRIVATE KEY" in text:
        yield from (Found(start, end, "private-key") for start, end in find_private_keys(text))
    yield from _known_in(text, known)


def _known_in(text: bytes, known: re.Pattern[bytes] | None) -> Iterator[Found]:
    if known:
        yield from (Found(*match.span(), "secret", by_context=True) for match in known.finditer(text))


def _merged(found: list[Found]) -> list[Found]:
    """Secrets that overlap become one, named for a shape if any of them has one."""
    merged: list[Found] = []
    for one in sorted((one for one in found if one.start < one.end), key=lambda one: one.start):
        if not merged or merged[-1].end <= one.start:
            merged.append(one)
            continue
        last = merged[-1]
        namer = one if last.by_context and not one.by_context else last
        merged[-1] = replace(namer, start=last.start, end=max(last.end, one.end))
    return merged
