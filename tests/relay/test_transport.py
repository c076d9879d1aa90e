"""Keep-alives, hang-ups, compression and WebSocket."""

import gzip
import math
import socket
import threading
import zlib
from contextlib import suppress

import httpx
import pytest
import zstandard

from tests.harness import DIALECTS, Fail, Raw, Say, Usage
from tests.harness.prompts import QUESTION, body_of, events_in, path_of
from tests.harness.sdks import ERRORS, SDKS
from tests.harness.wire import data_event, dump
from tests.relay.lab import ROUTES, Lab

HALF = data_event({"choices": [{"index": 0, "delta": {"content": "Half"}}]})


@pytest.fixture(scope="module")
def running_impatient():
    with Lab(env={"SHIMTAP_HEADER_WAIT": "0.01", "SHIMTAP_KEEPALIVE": "0.01", "SHIMTAP_IDLE_TIMEOUT": "1.5"}) as lab:
        yield lab


@pytest.fixture
def impatient(running_impatient):
    return running_impatient.afresh()


def sdk_for(lab, client):
    return SDKS[client](lab.url(""))


@pytest.mark.kind(45)
@pytest.mark.parametrize("client", DIALECTS)
def test_a_quiet_upstream_is_covered_by_the_clients_own_keepalive(impatient, client):
    upstream, heard = "messages" if client == "chat" else "chat", threading.Event()
    impatient.script(upstream, lambda seen: heard.wait(5) and "Hi")
    mark = {
        "gemini": b"\n\n",
        "chat": b": keep-alive",
        "messages": b"event: ping",
        "responses": b"event: response.in_p",
    }
    body, answer = b"", impatient.http.send(impatient.request(client, upstream, stream=True), stream=True)
    for data in answer.iter_bytes():
        body += data
        if body.count(mark[client]) >= 3:
            heard.set()
    assert heard.is_set() and impatient.record.call.outcome == "ok"
    assert client != "gemini" or all(line.startswith(b"data: {") for line in body.splitlines() if line)


@pytest.mark.slow(keep=3)
@pytest.mark.kind(45)
@pytest.mark.parametrize(("client", "upstream"), ROUTES)
def test_each_sdk_reads_through_keepalives(impatient, client, upstream):
    impatient.script(upstream, Say("Hi", [("read", {})], wait=0.05, gap=0.025))
    heard = sdk_for(impatient, client).ask(impatient.model(upstream), stream=True)
    assert (heard.text, heard.calls) == ("Hi", [("read", {})])


@pytest.mark.slow(keep=3)
@pytest.mark.kind(40)
@pytest.mark.parametrize("client", DIALECTS)
@pytest.mark.parametrize("tap", [False, True])
def test_an_error_that_comes_after_our_headers_is_still_noticed(impatient, client, tap):
    upstream = client if tap else "messages" if client == "chat" else "chat"
    impatient.script(upstream, Raw(dump({"error": {"message": "Too late"}}), 429, "application/json", wait=0.1))
    with pytest.raises(ERRORS, match="Too late"):
        sdk_for(impatient, client).ask(impatient.model(upstream), stream=True)


@pytest.mark.kind(45)
def test_keepalives_do_not_hide_a_dead_upstream(impatient):
    impatient.script("chat", Raw([HALF, b"never"], delays=[0, math.inf]))
    last = events_in(impatient.post("messages", "chat", stream=True).content)[-1]
    assert "sent nothing for 1.5 s" in last["error"]["message"]
    assert impatient.record.call.outcome == "cut"


@pytest.mark.kind(47)
@pytest.mark.parametrize("stream", [False, True])
def test_hanging_up_before_the_headers_cancels_the_upstream(lab, stream):
    asked = threading.Event()
    vendor = lab.script("chat", lambda seen: asked.set() or Say("Hi", wait=math.inf))
    body, url = dump(body_of("messages", lab.model("chat"), stream)), httpx.URL(lab.url(path_of("messages")))
    with socket.create_connection((url.host, url.port)) as client:
        client.sendall(b"POST %b HTTP/1.1\r\nhost: %b\r\n" % (url.raw_path, url.netloc))
        client.sendall(b"content-type: application/json\r\ncontent-length: %d\r\n\r\n%b" % (len(body), body))
        assert asked.wait(10)
    assert vendor.requests[0].hung_up.wait(10)
    assert lab.record.call.outcome == "cancelled"


@pytest.mark.kind(47)
@pytest.mark.parametrize("client", DIALECTS)
def test_hanging_up_in_mid_stream_keeps_what_had_come(lab, client):
    vendor = lab.script("chat", Raw([HALF, b"never"], delays=[0, math.inf]))
    answer = lab.http.send(lab.request(client, "chat", stream=True), stream=True)
    assert any("Half" in line for line in answer.iter_lines())
    answer.close()
    assert vendor.requests[0].hung_up.wait(10)
    assert (lab.record.call.outcome, lab.record.detail.reply.message.text) == ("cancelled", "Half")


@pytest.mark.parametrize("outcome", ["cancelled", "cut"])
@pytest.mark.parametrize("client", DIALECTS)
def test_a_call_that_does_not_end_keeps_the_usage_that_was_reported(lab, client, outcome):
    def half_a_reply(seen):
        chunks = vendor.render(Say("Half", usage=Usage(input=200_000, output=9)), seen).chunks
        begun = b"".join(chunks[:-3])
        return Raw([begun, b"never"], delays=[0, math.inf]) if outcome == "cancelled" else Raw([begun])

    vendor = lab.script("messages", half_a_reply)
    answer = lab.http.send(lab.request(client, "messages", stream=True), stream=True)
    if outcome == "cancelled":
        assert any("Ha" in line for line in answer.iter_lines())
        answer.close()
        assert vendor.requests[0].hung_up.wait(10)
    else:
        with suppress(httpx.RemoteProtocolError):
            answer.read()
    assert (lab.record.call.outcome, lab.record.call.input_tokens) == (outcome, 200_000)


@pytest.mark.kind(47)
@pytest.mark.parametrize("upstream", ["chat", "responses"])
def test_hanging_up_after_the_last_event_is_a_success(lab, upstream):
    lab.script(
        upstream, lambda seen: Raw([b"".join(vendor.render(Say("Hi"), seen).chunks), b"\n"], delays=[0, math.inf])
    )
    vendor = lab.upstreams[upstream]
    answer = lab.http.send(lab.request("responses", upstream, stream=True), stream=True)
    assert any("response.completed" in line for line in answer.iter_lines())
    answer.close()
    assert lab.record.call.outcome == "ok"


PACKERS = [
    ("gzip", gzip.compress),
    ("deflate", zlib.compress),
    ("deflate", lambda data: zlib.compress(data, wbits=-15)),
    ("zstd", zstandard.compress),
]


@pytest.mark.kind(44)
@pytest.mark.parametrize("upstream", ["chat", "responses"])
@pytest.mark.parametrize(("encoding", "pack"), PACKERS)
def test_a_compressed_request_is_read(lab, upstream, encoding, pack):
    vendor, body = lab.script(upstream, "Hi"), dump(body_of("responses", lab.model(upstream)))
    lab.http.post(lab.url("/v1/responses"), content=pack(body), headers={"content-encoding": encoding})
    assert vendor.requests[0].user_texts == [QUESTION] and "content-encoding" not in vendor.requests[0].headers
    assert lab.record.bodies["client_request"] == body


@pytest.mark.kind(44)
@pytest.mark.parametrize(
    ("encoding", "body", "status"),
    [("br", b"x", 415), ("gzip", b"not gzip", 400), ("zstd", zstandard.compress(bytes(65 << 20)), 413)],
    ids=["unknown", "damaged", "too large"],
)
def test_a_body_that_cannot_be_unpacked_is_refused(lab, encoding, body, status):
    answer = lab.http.post(lab.url("/v1/responses"), content=body, headers={"content-encoding": encoding})
    assert answer.status_code == status


@pytest.mark.kind(44)
@pytest.mark.parametrize("client", ["chat", "gemini"])
def test_a_compressed_error_is_read(lab, client):
    packed = gzip.compress(dump({"error": {"message": "No such model"}}))
    lab.script("chat", Fail(404, body=packed, headers={"content-encoding": "gzip"}))
    answer = lab.post(client, "chat")
    assert (answer.status_code, answer.json()["error"]["message"]) == (404, "No such model")
    assert "content-encoding" not in answer.headers


@pytest.mark.kind(46)
@pytest.mark.parametrize(("client", "upstream"), ROUTES)
def test_a_lone_surrogate_goes_both_ways_and_into_the_store(lab, client, upstream):
    vendor, model = lab.script(upstream, "cut \ud83d"), lab.model(upstream)
    answer = lab.http.post(
        lab.url(path_of(client, model, True)), content=dump(body_of(client, model, True, "so \ud83d"))
    )
    assert vendor.requests[0].user_texts == ["so \ud83d"] and rb"\ud83d" in answer.content
    assert lab.record.detail.reply.message.text == "cut \ud83d"


@pytest.mark.kind(48)
def test_a_websocket_probe_gets_426(lab):
    headers = {"connection": "Upgrade", "upgrade": "websocket", "sec-websocket-version": "13"}
    answer = lab.http.get(lab.url("/v1/responses"), headers=headers | {"sec-websocket-key": "dGhlIHNhbXBsZSBub25jZQ=="})
    assert answer.status_code == 426
