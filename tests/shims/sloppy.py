"""Short ways to put a sloppy reply through the pipes, with repairs on."""

import json

from shims.model import Request, Tool
from shims.reply.repairs import RepairContext
from tests.harness.slips import NOTE_SCHEMA
from tests.shims.pipeline import DONE, carry, delta, fragment

TOOLS = [Tool("Note", "", NOTE_SCHEMA), Tool("mcp__a__find", "", {}), Tool("mcp__b__find", "", {})]
EGGS = {"text": "eggs"}
EGGS_TEXT = json.dumps(EGGS)
HERMES = f'<tool_call>{{"name": "Note", "arguments": {EGGS_TEXT}}}</tool_call>'


def repaired(reads, client="messages", *, given=None, upstream="chat", shape="sse", closes=True, **fields):
    request = Request("m", **{"tools": TOOLS, "stream": shape != "whole", **fields})
    tap = client == upstream
    return carry(
        upstream, client, reads, shape=shape, request=request, tap=tap, repairs=given or RepairContext(), closes=closes
    )


def calling(arguments, name="Note", finish="tool_calls", **options):
    return repaired([fragment(arguments, name, index=0, id="a"), delta(finish), DONE], **options)


def saying(text, size=3, finish="stop", **options):
    pieces = [delta(content=text[at : at + size]) for at in range(0, len(text), size)]
    return repaired([*pieces, delta(finish), DONE], **options)


def calls_of(carried):
    return [(name, json.loads(arguments)) for name, arguments in carried.calls]


def head(arguments, **rest):
    return fragment(arguments, "Note", **{"index": 0, "id": "a", **rest})


def more(arguments, index=0):
    return fragment(arguments, index=index)
