"""A reply on its way from a source's bytes to the client's. Bytes go in and bytes come out.

    tap:          bytes -> ReplyParser -> the same frames ---------------> client
    translation:  bytes -> ReplyParser -> events -> filters -> ClientStream -> client

Both read every frame, for the record. In both, whatever ends the reply comes from `end`, so that the caller can
commit the record before the client has all of it. A `RepairingTap` is a tap until a filter changes something.
"""

from shims.framing import shape_of
from shims.notes import Notes
from shims.pipes.client_stream import ClientStream
from shims.pipes.pipe import Ending, EventFilter, Origin, ReplyPipe
from shims.pipes.repairing_tap import RepairingTap
from shims.pipes.tap import ReplyTap
from shims.pipes.translator import ReplyTranslator

__all__ = ["ClientStream", "Ending", "EventFilter", "Origin", "ReplyPipe", "pipe_for"]


def pipe_for(origin: Origin, opening: bytes, client: ClientStream, notes: Notes) -> ReplyPipe:
    """`opening` is the start of the body, which shows its framing. It has yet to be fed to the pipe."""
    if not origin.verbatim or client.has_begun:
        return ReplyTranslator(origin, client, notes)
    shape = shape_of(opening)
    if shape not in (None, client.shape):
        notes.add("repaired", f"the upstream answered with {shape} framing where {client.shape} was asked")
        return ReplyTranslator(origin, client, notes)
    if origin.filters:
        return RepairingTap(origin, client, notes)
    return ReplyTap(origin, client, notes)
