"""A reply on its way from a source's bytes to the client's. Bytes go in and bytes come out.

    tap:          bytes -> ReplyParser -> the same frames ---------------> client
    translation:  bytes -> ReplyParser -> events -> filters -> ClientStream -> client

Both read every frame, for the record. In both, whatever ends the reply comes from `end`, so that the caller can
commit the record before the client has all of it. A `RepairingTap` is a tap until a filter changes something.
"""

from shims.notes import Notes
from shims.reply.pipes.client_stream import ClientStream
from shims.reply.pipes.pipe import Ending, EventFilter, PipeConfig, ReplyPipe
from shims.reply.pipes.repairing_tap import RepairingTap
from shims.reply.pipes.tap import ReplyTap
from shims.reply.pipes.translator import ReplyTranslator
from shims.wire.framing import shape_of

__all__ = ["ClientStream", "Ending", "EventFilter", "PipeConfig", "ReplyPipe", "pipe_for"]


def pipe_for(config: PipeConfig, opening: bytes, client: ClientStream, notes: Notes) -> ReplyPipe:
    """`opening` is the start of the body, which shows its framing. It has yet to be fed to the pipe."""
    if not config.verbatim or client.has_begun:
        return ReplyTranslator(config, client, notes)
    shape = shape_of(opening)
    if shape not in (None, client.shape):
        notes.add("repaired", f"the upstream answered with {shape} framing where {client.shape} was asked")
        return ReplyTranslator(config, client, notes)
    if config.filters:
        return RepairingTap(config, client, notes)
    return ReplyTap(config, client, notes)
