"""Short ways to call the relay's own pure parts, `shims.request.outgoing` and `shims.reply.pipes`, with no network."""

import json
from dataclasses import dataclass

from msgspec.structs import replace

from shims.dialect import Route
from shims.model import Failure, Reply, Request, Thinking
from shims.notes import Notes
from shims.profile import PROFILES
from shims.registry import DIALECTS
from shims.reply.pipes import ClientStream, PipeConfig, pipe_for
from shims.reply.repairs import repairs_for
from shims.request.outgoing import ClientRequest, Target, translated
from shims.wire.writer import ReplyIdentity
from tests.harness import Seen, Upstream
from tests.harness.prompts import events_in, path_of
from tests.harness.wire import data_event, dump

IDENTITY = ReplyIdentity("0123456789abcdef01234567", 1)
DONE = b"data: [DONE]\n\n"


def decode(client, doc, notes=None):
    return DIALECTS[client].decode(doc, Route("generate", model="m", shape="whole"), notes or Notes())


def encode(request, upstream, profile="generic", model="m", notes=None, steps=()):
    """The upstream's JSON, and the client's name for each renamed tool. Sampling has tests of its own."""
    profile = PROFILES[profile] if isinstance(profile, str) else profile
    asked = ClientRequest(Route("generate"), b"", {}, replace(request, model=model, sampling={}))
    outgoing = translated(asked, Target(DIALECTS[upstream], model, profile), steps)
    if notes is not None:
        notes.extend(outgoing.notes)
    return json.loads(outgoing.body), outgoing.client_names


@dataclass
class Sent:
    body: dict
    notes: str
    names: dict
    dialect: str
    model: str

    @property
    def seen(self):
        """As a strict vendor reads it. Raises `Refusal` if it breaks one of the vendor's rules."""
        headers = {"content-type": "application/json", **DIALECTS[self.dialect].headers}
        seen = Seen("POST", path_of(self.dialect, self.model), headers, dump(self.body))
        Upstream(self.dialect).read(seen)
        return seen


def translate(client, upstream, doc, profile="generic", model="m"):
    notes = Notes()
    body, names = encode(decode(client, doc, notes), upstream, profile, model, notes)
    return Sent(body, "\n".join(map(str, notes)), names, upstream, model)


@dataclass
class Carried:
    data: bytes  # all that the client gets, a closing error included
    reply: Reply
    error: Failure | None
    notes: str
    repairs: int
    cautions: list

    @property
    def events(self):
        return events_in(self.data)

    @property
    def calls(self):
        return [(call.name, call.arguments) for call in self.reply.message.calls]


def carry(
    upstream,
    client,
    reads,
    *,
    shape="sse",
    request=None,
    profile="generic",
    names=None,
    tap=False,
    repairs=None,
    closes=True,
    broken=None,
):
    """`reads` are the upstream's network reads: bytes, or the JSON of one event."""
    request = request or Request("m", thinking=Thinking(shown=True), stream=shape != "whole")
    notes = Notes()
    reads = [read if isinstance(read, bytes) else data_event(read) for read in reads]
    stream = ClientStream(DIALECTS[client], request, shape, IDENTITY, notes)
    filters = repairs_for(request, repairs) if repairs else ()
    config = PipeConfig(DIALECTS[upstream], tap, PROFILES[profile], names or {}, bool(repairs), filters)
    pipe = pipe_for(config, b"".join(reads), stream, notes)
    data = b"".join(map(pipe.feed, reads))
    if not closes:
        return Carried(data, pipe.partial(), None, "", 0, [])
    pipe.close(broken)
    ending = pipe.end()
    data += ending.data + (stream.error(ending.untold) if ending.untold and shape != "whole" else b"")
    return Carried(data, ending.reply, ending.untold, "\n".join(map(str, notes)), notes.repairs, list(notes.cautions))


def delta(finish=None, **fields):
    """One chunk of a chat stream."""
    return {"choices": [{"index": 0, "delta": fields, "finish_reason": finish}]}


def fragment(arguments, name=None, **rest):
    """A chat chunk with one piece of a tool call."""
    return delta(tool_calls=[{**rest, "function": {"arguments": arguments, **({"name": name} if name else {})}}])


def candidate(*parts, finish=None, **rest):
    """One chunk of a Gemini stream."""
    return {"candidates": [{"content": {"role": "model", "parts": list(parts)}, "finishReason": finish}], **rest}
