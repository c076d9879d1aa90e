"""The upstream or the client misbehaves."""

import json
import math
import socket
from contextlib import contextmanager

import pytest

from tests.harness import Cut, Proxy, Raw, Say, Upstream
from tests.harness.wire import data_event
from tests.store.traffic import CHAT, GEMINI, chat, chat_body, eventually, http, outcomes, stored

HTML = b"<html><body><h1>Please sign in to the network</h1></body></html>"
REQUESTS = {GEMINI: {"contents": [{"role": "user", "parts": [{"text": "hi"}]}]}, CHAT: chat_body(stream=True)}
both_ways = pytest.mark.parametrize("path", REQUESTS, ids=["translated", "tap"])


def event(text, stop=None):
    return data_event({"choices": [{"index": 0, "delta": {"content": text}, "finish_reason": stop}]})


@pytest.fixture(scope="module")
def upstream():
    with Upstream("chat") as upstream:
        yield upstream


@pytest.fixture(scope="module")
def running(upstream):
    with Proxy("--upstream", upstream.url, env={"SHIMTAP_IDLE_TIMEOUT": "1.5"}) as proxy:
        yield proxy


@pytest.fixture
def proxy(running, upstream):
    """Whatever a test does to it, it must serve and record the next call."""
    yield running
    upstream.script[:] = ["still here"]
    assert "still here" in chat(running).text
    assert outcomes(running.db)[-1] == "ok"
    assert "Traceback" not in running.log


@contextmanager
def connection(proxy, path, withheld=0):
    body = json.dumps(REQUESTS[path]).encode()
    with socket.socket() as client:
        client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2**16)
        client.settimeout(30)
        client.connect(("127.0.0.1", int(proxy.url.rpartition(":")[2])))
        head = f"POST {path} HTTP/1.1\r\nhost: localhost\r\ncontent-length: {len(body) + withheld}\r\n\r\n"
        client.sendall(head.encode() + body)
        yield client


def last_once_it_is(proxy, outcome):
    return eventually(lambda: (record := stored(proxy.db)[-1]).call.outcome == outcome and record)


def test_an_upstream_that_refuses_connections():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        with Proxy("--upstream", f"http://127.0.0.1:{unheard.getsockname()[1]}") as proxy:
            reply = chat(proxy)
    assert (reply.status_code, "refused" in reply.json()["error"]["message"]) == (502, True)
    [record] = stored(proxy.db)
    assert (record.call.outcome, record.call.status, record.call.input_tokens) == ("error", 502, None)


@pytest.mark.slow(keep=3)
@both_ways
@pytest.mark.parametrize(
    ("answer", "status", "outcome", "kept"),
    [
        pytest.param(Say(wait=math.inf), 504, "error", None, id="stalls before headers"),
        pytest.param(Raw([event("half"), b"."], delays=[0, math.inf]), 200, "cut", event("half"), id="stalls midway"),
        pytest.param(Raw([], reset=True), 502, "cut", None, id="resets at once"),
        pytest.param(Raw([event("half")], reset=True), 200, "cut", event("half"), id="resets midway"),
        pytest.param(Raw(HTML, 200, "text/html"), 502, "error", HTML, id="HTML as success"),
        pytest.param(Raw(HTML, 503, "text/html"), 503, "error", HTML, id="HTML as error"),
    ],
)
def test_a_failing_upstream_is_never_taken_for_success(proxy, upstream, path, answer, status, outcome, kept):
    upstream.script.append(answer)
    reply = http.post(proxy.url + path, json=REQUESTS[path])
    assert reply.status_code == status
    assert '"error"' in reply.text
    record = stored(proxy.db)[-1]
    assert (record.call.outcome, record.call.status) == (outcome, status)
    assert (record.bodies.get("upstream_response.0"), record.bodies["client_response"]) == (kept, reply.content)


def test_an_unstreamed_reply_that_is_cut(proxy, upstream):
    upstream.script.append(Cut(Say("never whole"), reset=True))
    assert chat(proxy).status_code == 502
    assert outcomes(proxy.db)[-1] == "cut"


@pytest.mark.slow
@both_ways
def test_an_upstream_that_trickles_for_longer_than_the_idle_timeout(proxy, upstream, path):
    wire = event("drop 世") + event("界", "stop") + b"data: [DONE]\n\n"
    upstream.script.append(Raw([bytes([byte]) for byte in wire], delays=2 / len(wire)))
    assert "界" in http.post(proxy.url + path, json=REQUESTS[path]).raise_for_status().text
    record = stored(proxy.db)[-1]
    assert (record.call.outcome, record.detail.reply.message.text) == ("ok", "drop 世界")
    assert record.bodies["upstream_response.0"] == wire


@both_ways
def test_a_client_that_hangs_up_cancels_the_upstream(proxy, upstream, path):
    upstream.script.append(Raw([event("begun")] * 1000, delays=0.1))
    with connection(proxy, path) as client:
        assert client.recv(100).startswith(b"HTTP/1.1 200")
    assert upstream.requests[-1].hung_up.wait(30)
    assert last_once_it_is(proxy, "cancelled").detail.reply.message.text.startswith("begun")


@pytest.mark.slow
@both_ways
def test_a_client_that_stops_reading_holds_the_upstream_back(proxy, upstream, path):
    upstream.script.append(Raw([event("x" * 50_000)] * 4000))  # 200 MB
    with connection(proxy, path):
        record = last_once_it_is(proxy, "cancelled")
        assert upstream.requests[-1].hung_up.wait(30)
    assert len(record.bodies["upstream_response.0"]) < 20_000_000  # most of it in the kernel's buffers


def test_a_client_that_never_finishes_its_request(proxy):
    with connection(proxy, CHAT, withheld=10) as client:
        assert client.recv(100).startswith(b"HTTP/1.1 408")
    assert stored(proxy.db)[-1].call.status == 408
