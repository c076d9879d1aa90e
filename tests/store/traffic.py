"""Calls to send or to record, and a check of all that a store holds."""

import base64
import random
import time
from contextlib import closing
from pathlib import Path

import httpx
from sqlalchemy import text

from proxy.base.records import CLIENT_REQUEST, Call, Record, Session, new_id, now_ms
from proxy.store.archive import Archive
from proxy.store.database import Database
from proxy.store.recorder import Entry, Recorder

CHAT = "/v1/chat/completions"
GEMINI = "/v1beta/models/m:streamGenerateContent?alt=sse"

http = httpx.Client(trust_env=False, timeout=60, limits=httpx.Limits(max_keepalive_connections=0))


def noise(size, seed):
    """Text that compresses far worse than prose or code."""
    return base64.b64encode(random.Random(seed).randbytes(size))[:size].decode()


def chat_body(prompt="hi", **fields):
    return {"model": "m", "messages": [{"role": "user", "content": prompt}], **fields}


def chat(proxy, prompt="hi", session="s", headers=None, **fields):
    return http.post(f"{proxy.url}/s/{session}{CHAT}", json=chat_body(prompt, **fields), headers=headers)


def health(proxy):
    return http.get(f"{proxy.url}/healthz").raise_for_status().json()


def eventually(probe, timeout=30):
    deadline = time.monotonic() + timeout
    while not (found := probe()):
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.05)
    return found


def new_record(bodies, **fields):
    fields = {"started_at": now_ms(), "kind": "generate", "method": "POST", "path": CHAT, "outcome": "ok", **fields}
    return Record(Call(id=new_id(), client_dialect="chat", **fields), bodies=bodies)


def new_entry(name, at=None):
    return Entry(Session(id=new_id(), name=name, named_by="user", started_at=at or now_ms(), last_at=at or now_ms()))


def write(database, name, records):
    recorder = Recorder(database)
    for record in records:
        recorder.put(new_entry(name, record.call.started_at), record)
    recorder.close()
    assert recorder.health.missed == 0


def stored(location):
    """Every record, from a store that is sound: each body matches its checksum."""
    with closing(Database(str(location))) as database:
        if database.path:
            with database.reading() as connection:
                assert connection.scalar(text("PRAGMA integrity_check")) == "ok"
                assert connection.execute(text("PRAGMA foreign_key_check")).all() == []
        archive = Archive(database)
        records = [archive.record(call) for call in archive.find_calls()]
    assert all(CLIENT_REQUEST in record.bodies for record in records)
    return records


def outcomes(location):
    return [record.call.outcome for record in stored(location)]


def bytes_on_disk(path):
    return sum(file.stat().st_size for file in Path(path).parent.glob(f"{Path(path).name}*"))
