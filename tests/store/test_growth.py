"""What is stored follows what is new, and an import leaves room for others."""

import base64
import json
import random
from contextlib import closing

import pytest
from sqlalchemy import func, select
from xxhash import xxh3_64

from proxy.base.errors import RecordingError
from proxy.base.records import CLIENT_REQUEST
from proxy.store import tables
from proxy.store.archive import Archive
from proxy.store.database import Database
from proxy.store.importing import import_session
from proxy.store.recording.file import read_recording, recording_lines
from proxy.store.rope import RopeRecord
from tests.harness import Proxy, Upstream
from tests.store.traffic import GEMINI, bytes_on_disk, http, new_entry, new_record, noise, stored, write

IMAGE_BYTES = 2**19


def packed_bytes(archive):
    return archive.rows(select(func.sum(func.length(tables.bodies.c.data))))[0][0]


@pytest.mark.slow
def test_an_image_is_stored_and_exported_once_for_both_legs_and_across_a_restart():
    source, contents, sent = random.Random(0), [], []
    with Upstream("chat", lambda seen: "seen") as upstream:
        proxy = Proxy("--upstream", upstream.url, "--session", "s")
        for _ in range(2):
            with proxy:
                for _ in range(4):
                    image = {"mimeType": "image/png", "data": base64.b64encode(source.randbytes(IMAGE_BYTES)).decode()}
                    contents.append({"role": "user", "parts": [{"text": "And now?"}, {"inlineData": image}]})
                    sent.append(json.dumps({"contents": contents}).encode())
                    http.post(proxy.url + GEMINI, content=sent[-1]).raise_for_status()
                    contents.append({"role": "model", "parts": [{"text": "seen"}]})
    assert bytes_on_disk(proxy.db) < 1.2 * 8 * IMAGE_BYTES
    records = stored(proxy.db)
    assert [record.bodies[CLIENT_REQUEST] for record in records] == sent
    assert [record.bodies["upstream_request.0"] for record in records] == [seen.raw for seen in upstream.model_calls]
    assert Archive(Database(str(proxy.db))).record(records[-1].call) == records[-1]  # with no base at hand

    assert proxy.cli("export", "s", "-o", "s.jsonl").returncode == 0
    assert (proxy.folder / "s.jsonl").stat().st_size < 1.4 * 8 * IMAGE_BYTES
    assert list(read_recording(proxy.folder / "s.jsonl")[1]) == records


def test_a_base_in_another_session_is_not_used(archive):
    first = new_record({CLIENT_REQUEST: noise(400_000, 0).encode()})
    write(archive.database, "a", [first])
    write(archive.database, "b", [new_record(first.bodies, parent_id=first.call.id)])
    assert packed_bytes(archive) > 2 * 290_000


def test_a_long_conversation_is_not_stored_whole_again_and_again(tmp_path):
    text = noise(1_600_000, 0).encode()
    turns = (new_record({CLIENT_REQUEST: text[:size]}) for size in range(2000, len(text), 2000))
    with closing(Database(str(tmp_path / "db"), create=True)) as database:
        import_session(archive := Archive(database), new_entry("s").session, turns)
        assert packed_bytes(archive) < len(text)


def test_a_request_that_changes_at_its_start_still_quotes_its_history():
    messages, records = [], []
    for turn in range(200):
        messages.append({"role": "user", "content": noise(1000, turn)})
        request = json.dumps({"system": f"It is {turn // 70} o'clock", "messages": messages}).encode()
        records.append(RopeRecord.of(new_record({CLIENT_REQUEST: request})))
    file = b"".join(recording_lines(new_entry("s").session, records))
    assert file.count(noise(1000, 5).encode()) == 1


def test_others_can_write_during_an_import_and_a_failed_one_leaves_only_theirs(archive):
    def slow_file():
        for number in range(250):
            if number == 220:
                assert len(archive.find_calls()) == 200
                write(archive.database, "live", [new_record({CLIENT_REQUEST: b"meanwhile"})])
            yield new_record({CLIENT_REQUEST: noise(100 * number, 0).encode()})
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        import_session(archive, new_entry("imported").session, slow_file())
    assert [session.name for session in archive.sessions()] == ["live"]
    assert len(archive.find_calls()) == 1


def test_an_import_takes_no_call_from_another_session(archive):
    record = new_record({CLIENT_REQUEST: b"mine"})
    write(archive.database, "a", [record])
    assert import_session(archive, new_entry("b").session, [record]).already_there == 1
    assert len(archive.calls(archive.session("a"))) == 1


@pytest.mark.slow
@pytest.mark.parametrize("factor", [2, 1], ids=["each body twice the last", "many bodies in one call"])
def test_a_small_file_that_expands_without_end_is_refused(tmp_path, factor):
    start = RopeRecord.of(new_record({CLIENT_REQUEST: b"x" * 1024}))
    lines, size = list(recording_lines(new_entry("s").session, [start]))[:-1], 1024
    for number in range(150):
        copies = factor if number else 512
        pieces, size = [[number, 0, size]] * copies, size * copies
        checksum = xxh3_64(b"x" * min(size, 2**25)).hexdigest()
        lines.append(
            json.dumps(
                {"type": "body", "slot": f"upstream_request.{number}", "xxh3": checksum, "pieces": pieces}
            ).encode()
            + b"\n"
        )
    (tmp_path / "file").write_bytes(b"".join(lines))
    with pytest.raises(RecordingError, match=r"line \d+: .*far larger than a real one"):
        list(read_recording(tmp_path / "file")[1])


@pytest.mark.slow
def test_an_agent_that_reads_one_file_over_and_over_is_no_such_file(tmp_path):
    result = json.dumps({"role": "tool", "content": noise(50_000, 0)}).encode()
    requests = (b"[" + b",".join([result] * turn) + b"]" for turn in range(1, 120))
    records = (RopeRecord.of(new_record({CLIENT_REQUEST: body, "upstream_request.0": body})) for body in requests)
    (tmp_path / "file").write_bytes(b"".join(recording_lines(new_entry("s").session, records)))
    assert sum(1 for _ in read_recording(tmp_path / "file")[1]) == 119
