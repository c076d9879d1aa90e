"""What is put in comes out, on both databases."""

import pytest
from msgspec.structs import replace

from proxy.base.errors import NotFound, StoreError
from proxy.base.records import CLIENT_REQUEST, CLIENT_RESPONSE, upstream_request, upstream_response
from proxy.store import pruning, recorder, tables
from proxy.store.archive import Archive
from proxy.store.importing import import_session
from proxy.store.recorder import Recorder
from shims.model import End, Reply, Text
from tests.harness import Proxy, Raw, Upstream
from tests.store.traffic import CHAT, GEMINI, chat, eventually, http, new_entry, new_record, noise, stored, write


@pytest.mark.slow
def test_long_chains_of_both_legs_come_back_in_any_order(archive):
    text, records = noise(20_000, 0).encode() + bytes(range(256)), []
    for turn in range(520):
        request, reply = b"%d" % turn + text[-turn * 30 - 1 :], text[turn : turn + 300]
        legs = {CLIENT_REQUEST: request, upstream_request(0): request + b"!", upstream_response(0): reply}
        records.append(new_record({**legs, CLIENT_RESPONSE: [reply, b"", b"<" + reply][turn % 3]}))
    write(archive.database, "long", records)
    assert [archive.record(call) for call in archive.find_calls()] == records
    for record in records[::-37]:
        assert Archive(archive.database).record(record.call) == record


def test_text_that_a_database_refuses_loses_no_call(archive):
    awkward = "a\x00b\ud83d'; --%_" + "".join(map(chr, range(0x1F300, 0x1FB00)))
    record = new_record({CLIENT_REQUEST: b""}, model=awkward, reply_id=awkward, input_tokens=10**30, output_tokens=5)
    record.detail.reply = Reply([Text(awkward)], End("end"))
    write(archive.database, "s", [record])
    [call] = archive.find_calls()
    assert call.model.startswith("a\ufffdb\ufffd'; --%_")
    assert (call.input_tokens, call.output_tokens) == (None, 5)
    assert archive.detail(call) == record.detail


def test_a_record_that_cannot_be_written_is_counted_and_takes_no_other_with_it(archive):
    writer = Recorder(archive.database)
    for method in ("POST", None, "GET"):
        writer.put(new_entry("s"), new_record({CLIENT_REQUEST: b"same" * 50}, method=method))
    writer.close()
    assert (writer.health.lost, writer.health.error) == (1, None)
    assert [archive.record(call).call.method for call in archive.find_calls()] == ["POST", "GET"]


def test_a_session_spans_its_calls_in_whatever_order_they_end(archive):
    for times in ([2000, 4000, 1000], [3000]):
        write(archive.database, "s", [new_record({}, started_at=at) for at in times])
    assert [(session.started_at, session.last_at) for session in archive.sessions()] == [(1000, 4000)]


def test_a_call_whose_session_is_pruned_in_flight_is_recorded_whole(archive, location):
    writer, entry = Recorder(archive.database), new_entry("s")
    ended = new_record({CLIENT_REQUEST: noise(5000, 0).encode()})
    writer.put(entry, replace(ended, call=replace(ended.call, outcome="pending")))
    pruning.prune(archive, pruning.Rule(eventually(archive.sessions)))
    assert archive.find_calls() == []
    later = new_record({CLIENT_REQUEST: ended.bodies[CLIENT_REQUEST] + b"more"})
    writer.put(entry, ended)
    eventually(archive.find_calls)
    writer.put(new_entry("s"), later)
    writer.close()
    assert stored(location) == [ended, later]


@pytest.mark.parametrize("imported", [b"", b"masked"], ids=["without the call", "with other bytes"])
def test_nothing_rests_on_a_body_that_an_import_has_replaced(archive, location, imported):
    writer, text = Recorder(archive.database), noise(5000, 0).encode()
    first, second = new_record({CLIENT_REQUEST: text}), new_record({CLIENT_REQUEST: text + b"more"})
    writer.put(new_entry("s"), first)
    [session] = eventually(archive.sessions)
    pruning.prune(archive, pruning.Rule([session]))
    import_session(archive, session, [replace(first, bodies={CLIENT_REQUEST: imported})] if imported else [])
    writer.put(new_entry("s"), second)
    writer.close()
    assert stored(location)[-1] == second


def test_the_backlog_is_bounded_and_what_does_not_fit_is_counted(archive, location, monkeypatch):
    def rename(old, new):
        with archive.database.writing() as connection:
            connection.exec_driver_sql(f"ALTER TABLE {old} RENAME TO {new}")

    monkeypatch.setattr(recorder, "_BACKLOG_BYTES", 350_000)
    writer, records = Recorder(archive.database), [new_record({CLIENT_REQUEST: bytes(100_000)}) for _ in range(5)]
    rename("bodies", "away")
    for record in records:
        writer.put(new_entry("s"), record)
        eventually(lambda: writer.health.error)
    assert (writer.health.waiting, writer.health.lost) == (3, 2)
    rename("away", "bodies")
    eventually(lambda: not writer.health.error)
    writer.close()
    assert (stored(location), writer.health.missed) == (records[:3], 2)


def test_a_damaged_body_is_refused(archive):
    write(archive.database, "s", [new_record({CLIENT_REQUEST: b"x" * size}) for size in (100, 200)])
    with archive.database.writing() as connection:
        connection.execute(tables.bodies.update().where(tables.bodies.c.head > 0).values(head=50))
    with pytest.raises(StoreError, match="damaged"):
        archive.record(archive.find_calls()[1])


def test_sessions_are_found_by_name_prefix_or_last(archive):
    for at, name in enumerate(["a%b", "run-1", "run-10", "zeta"], 1):
        write(archive.database, name, [new_record({}, started_at=at)])
    assert [archive.session(name).name for name in ("a%", "run-1", "last")] == ["a%b", "run-1", "zeta"]
    for name in ("run", "%", "_eta", "Z", ""):
        with pytest.raises(NotFound):
            archive.session(name)


def test_both_legs_of_real_calls_come_back_exactly(location):
    odd = '{ "contents":[{"role":"user","parts":[{"text":"half \\ud83d, nul \\u0000, 世界"}]}]\n}'.encode()
    binary = bytes(range(256)) * 9
    event = b'data: {"choices":[{"index":0,"delta":{"content":"\\ud83d"},"finish_reason":"stop"}]}\r\n\r\n'
    answers = [event + b"data: [DONE]\n\n", binary[::-1]]
    script = [Raw(answers[0]), Raw(answers[1], content_type="audio/mpeg")]
    with Upstream("chat", script) as upstream, Proxy("--upstream", upstream.url, db=location) as proxy:
        replies = [
            http.post(proxy.url + path, content=body, headers={"authorization": "Bearer x"}).raise_for_status()
            for path, body in ((GEMINI, odd), ("/v1/audio/speech", binary))
        ]
        records = stored(location)
    for record, sent, seen, answer, reply in zip(
        records, (odd, binary), upstream.requests, answers, replies, strict=True
    ):
        legs = {CLIENT_REQUEST: sent, upstream_request(0): seen.raw, upstream_response(0): answer}
        assert record.bodies == {**legs, CLIENT_RESPONSE: reply.content}


def test_a_dummy_key_mangles_nothing():
    keys = ("x", "e", "none", "dummy", "not-needed", "dummy-key")
    said = f"six of these: {' '.join(keys)}"
    with Upstream("chat", lambda seen: said) as upstream, Proxy("--upstream", upstream.url) as proxy:
        replies = [chat(proxy, said, "next", {"authorization": f"Bearer {key}"}) for key in keys]
        assert [session["session"] for session in proxy.json("sessions")] == ["next"]
    for record, reply in zip(stored(proxy.db), replies, strict=True):
        assert (record.bodies[CLIENT_REQUEST], record.bodies[CLIENT_RESPONSE]) == (reply.request.content, reply.content)
        assert (record.detail.reply.message.text, record.call.path) == (said, CHAT)
        assert record.detail.request_headers["authorization"] == "[removed]"
