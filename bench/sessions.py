"""Long sessions, put straight into a store: sending one through the proxy would take minutes."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from bench.workload import MODEL, PATHS, Workload
from proxy.base import records
from proxy.base.records import Attempt, Call, Detail, Record, Session
from proxy.store.archive import Archive
from proxy.store.database import Database
from proxy.store.importing import import_session
from shims.ids import digest
from shims.model import End, Reply, Request, Text, Usage
from shims.notes import Notes
from shims.registry import DIALECTS
from shims.wire.writer import ReplyIdentity

NAME = "long"
CLIENT, UPSTREAM = "gemini", "chat"


def store_session(db: Path, calls: int) -> None:
    now = records.now_ms()
    session = Session(id=records.new_id(), name=NAME, named_by="user", started_at=now, last_at=now)
    with closing(Database(str(db), create=True)) as database:
        import_session(Archive(database), session, _records(calls))


def _records(calls: int) -> Iterator[Record]:
    """One conversation that grows by a turn a call, translated, with replies that are streamed a word at a time."""
    parent = None
    for number, (answer, requests) in enumerate(Workload(1).long_conversation(calls, (CLIENT, UPSTREAM))):
        usage = Usage(len(requests[0]) // 4, 0, 0, 40)
        reply = Reply(answer.parts, End("tool_calls", usage))
        words = [Text(f"{word} ") for word in answer.text.split(" ")]
        call = Call(
            id=records.new_id(),
            started_at=records.now_ms(),
            kind="generate",
            method="POST",
            path=PATHS[CLIENT],
            purpose="main",
            client_dialect=CLIENT,
            upstream_dialect=UPSTREAM,
            source="live",
            model=MODEL,
            stream=True,
            outcome="ok",
            status=200,
            request_bytes=len(requests[0]),
            tool_calls=1,
            turns=2 * number + 1,
            thread=digest(str(number), 24),
            parent_id=parent,
        )
        call.set_usage(usage)
        streams = [_stream(dialect, Reply([*words, *answer.calls], reply.end), call) for dialect in (CLIENT, UPSTREAM)]
        chunks = [(float(n), len(chunk)) for n, chunk in enumerate(streams[0])]
        attempt = Attempt(f"http://127.0.0.1{PATHS[UPSTREAM]}", {}, 1.0, 200, chunks=chunks)
        bodies = {
            records.CLIENT_REQUEST: requests[0],
            records.upstream_request(0): requests[1],
            records.CLIENT_RESPONSE: b"".join(streams[0]),
            records.upstream_response(0): b"".join(streams[1]),
        }
        yield Record(call, Detail(attempts=[attempt], chunks=chunks, reply=reply), bodies)
        parent = call.id


def _stream(dialect: str, reply: Reply, call: Call) -> list[bytes]:
    return DIALECTS[dialect].writer(Request(MODEL), "sse", ReplyIdentity(call.id, 0), Notes()).render(reply)
