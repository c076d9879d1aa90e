"""An upstream that costs as little as it can: 100 chunks of text for any request, each written by itself.

A request with "paced:N" near its start gets them N milliseconds apart. Usage: python -m bench.upstream PORT
"""

import asyncio
import re
import sys
import time

import httptools
import uvloop

from shims.model import End, Reply, Request, Text, Usage
from shims.notes import Notes
from shims.registry import DIALECTS
from shims.wire.writer import ReplyIdentity

CHUNKS = 100
STAMP = b"@000000000000000@"  # in a paced reply, replaced by the time at which the chunk was sent

_HEAD = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"


def _reply(dialect: str, word: str) -> list[bytes]:
    usage = Usage(600_000, 0, 0, CHUNKS)  # enough for the largest request, which would else seem to have been cut
    reply = Reply([*(Text(word) for _ in range(CHUNKS - 1)), Text("THE-END")], End("end", usage))
    pieces = DIALECTS[dialect].writer(Request("bench"), "sse", ReplyIdentity("upstream", 0), Notes()).render(reply)
    chunks = [b"%x\r\n%b\r\n" % (len(piece), piece) for piece in pieces]
    return [_HEAD + chunks[0], *chunks[1:-1], chunks[-1] + b"0\r\n\r\n"]


_BY_PATH = {b"/completions": "chat", b"/messages": "messages", b"/responses": "responses", b"Content": "gemini"}
_REPLIES = {dialect: _reply(dialect, " word") for dialect in DIALECTS}
_PACED = {dialect: _reply(dialect, STAMP.decode()) for dialect in DIALECTS}


class Connection(asyncio.Protocol):
    def connection_made(self, transport: asyncio.Transport) -> None:
        self._transport, self._parser = transport, httptools.HttpRequestParser(self)

    def data_received(self, data: bytes) -> None:
        self._parser.feed_data(data)

    def on_url(self, url: bytes) -> None:
        self._dialect = next((dialect for mark, dialect in _BY_PATH.items() if mark in url), "chat")
        self._start = b""

    def on_body(self, body: bytes) -> None:
        self._start = self._start or body[:400]

    def on_message_complete(self) -> None:
        if paced := re.search(rb"paced:(\d+)", self._start):
            self._pacing = asyncio.create_task(self._pace(int(paced[1]) / 1000))
            return
        for chunk in _REPLIES[self._dialect]:
            self._transport.write(chunk)

    async def _pace(self, gap: float) -> None:
        for chunk in _PACED[self._dialect]:
            await asyncio.sleep(gap)
            if self._transport.is_closing():
                return
            self._transport.write(chunk.replace(STAMP, b"@%015d@" % (time.monotonic_ns() // 1000)))


async def serve(port: int) -> None:
    server = await asyncio.get_running_loop().create_server(Connection, "127.0.0.1", port, backlog=2048)
    await server.serve_forever()


if __name__ == "__main__":
    uvloop.run(serve(int(sys.argv[1])))
