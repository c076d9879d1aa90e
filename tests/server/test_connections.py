"""No connection can hold the proxy's memory or time for long, and none can crowd the others out."""

import json
import math
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import httpx
import psutil
import pytest

from tests.harness import Proxy, Raw, Say, Upstream
from tests.store.traffic import CHAT, chat, eventually

TOKEN = "the-proxys-own-token-1"
MIB = 2**20
HEAD = f"POST {CHAT} HTTP/1.1\r\nhost: localhost\r\n".encode()
LET_IN = HEAD + f"x-shimtap-token: {TOKEN}\r\n".encode()


@pytest.fixture(scope="module")
def proxy():
    with Proxy("--upstream", "offline", env={"SHIMTAP_ACCESS_TOKEN": TOKEN}) as running:
        yield running


@pytest.fixture(scope="module")
def impatient():
    with Proxy("--upstream", "offline", env={"SHIMTAP_ACCESS_TOKEN": TOKEN, "SHIMTAP_IDLE_TIMEOUT": "1"}) as running:
        yield running


def connect(proxy):
    return socket.create_connection(("127.0.0.1", httpx.URL(proxy.url).port), timeout=30)


def until_closed(connection):
    answer = b""
    with suppress(ConnectionError):
        while data := connection.recv(65536):
            answer += data
    return answer


def still_serves(proxy):
    return chat(proxy, headers={"x-shimtap-token": TOKEN}).status_code == 200


@pytest.mark.parametrize(
    ("start", "filler"),
    [(HEAD + b"x-long: ", b"a"), (HEAD, b"a: b\r\n"), (b"GET /", b"a"), (b"", b"\r\n")],
    ids=["one header", "many headers", "the URL", "empty lines"],
)
def test_endless_headers_are_refused_before_they_end(proxy, start, filler):
    with connect(proxy) as connection:
        connection.sendall(start + filler * (100_000 // len(filler)))
        answer = until_closed(connection)
    assert answer.startswith(b"HTTP/1.1 431 ")
    assert "limit of 64 KiB" in json.loads(answer.partition(b"\r\n\r\n")[2])["error"]["message"]
    assert still_serves(proxy)


@pytest.mark.parametrize(("size", "status"), [(60_000, 200), (70_000, 431), (5 * MIB, 431)])
def test_a_client_sees_where_the_limit_on_headers_is(proxy, size, status):
    assert chat(proxy, "x" * MIB, headers={"x-shimtap-token": TOKEN, "x-long": "a" * size}).status_code == status


@pytest.mark.parametrize(
    ("start", "filler"),
    [
        (LET_IN + b"transfer-encoding: chunked\r\n\r\n1\r\n{\r\n0\r\nx-trailer: ", b"a"),
        (LET_IN + b"transfer-encoding: chunked\r\n\r\n1;extension=", b"a"),
        (b"", b"GET /healthz HTTP/1.1\r\n\r\n"),
    ],
    ids=["a trailer", "a chunk's extension", "requests that wait for no answer"],
)
def test_other_endless_framing_ends_the_connection(proxy, start, filler):
    with connect(proxy) as connection, pytest.raises(ConnectionError):
        connection.sendall(start)
        for _ in range(100):
            connection.sendall(filler * (MIB // len(filler)))
    assert still_serves(proxy)
    assert "Traceback" not in proxy.log


@pytest.mark.slow(keep=1)
@pytest.mark.parametrize(
    ("start", "drip", "answer"),
    [
        (b"", b"", b""),
        (HEAD + b"x-slow: ", b"a", b"HTTP/1.1 408 "),
        (b"GET /healthz HTTP/1.1\r\n\r\n", b"\r\n", b"HTTP/1.1 200 "),
        (LET_IN + b"content-length: 9999\r\n\r\n", b" ", b"HTTP/1.1 408 "),
        (HEAD + b"content-length: 9999\r\n\r\n", b" ", b"HTTP/1.1 401 "),
    ],
    ids=["nothing", "headers", "after a request", "a body", "a body that was refused"],
)
def test_a_request_that_never_ends_loses_its_connection(impatient, start, drip, answer):
    def keep_dripping():
        with suppress(OSError):
            while drip:
                time.sleep(0.1)
                connection.sendall(drip)

    with ThreadPoolExecutor() as pool, connect(impatient) as connection:
        connection.sendall(start)
        pool.submit(keep_dripping)
        assert until_closed(connection).startswith(answer)


def test_a_connection_is_not_kept_forever_after_a_body_that_came_later_than_its_refusal(impatient):
    with connect(impatient) as connection:
        connection.sendall(HEAD + b"content-length: 2\r\n\r\n")
        assert connection.recv(65536).startswith(b"HTTP/1.1 401 ")
        connection.sendall(b"{}")
        assert b"HTTP/1.1" not in until_closed(connection)


@pytest.mark.slow
def test_a_reply_may_take_longer_than_a_request_may():
    with Upstream("chat", [Say("one two three four five six seven", gap=0.4)]) as upstream:  # noqa: SIM117
        with Proxy("--upstream", upstream.url, env={"SHIMTAP_IDLE_TIMEOUT": "2"}) as proxy:
            assert "[DONE]" in chat(proxy, "x" * MIB, stream=True).text


@pytest.mark.slow
def test_a_client_that_never_reads_its_answer_loses_its_connection():
    def has_client():
        return any(c.raddr == connection.getsockname() for c in psutil.Process(proxy.process.pid).net_connections())

    with Upstream("chat", [Raw(bytes(20 * MIB), content_type="audio/mpeg")]) as upstream:  # noqa: SIM117
        with Proxy("--upstream", upstream.url, env={"SHIMTAP_IDLE_TIMEOUT": "2"}) as proxy:
            with connect(proxy) as connection:
                connection.sendall(b"GET /v1/files/1/content HTTP/1.1\r\nhost: localhost\r\n\r\n")
                eventually(has_client)
                eventually(lambda: not has_client())


@pytest.mark.slow
def test_requests_beyond_the_room_are_told_to_retry_and_small_ones_go_on():
    def script(seen):
        return Raw([b": wait\n\n"] * 2, delays=[0, math.inf]) if seen.stream else "fine"

    def hold(size):
        body = json.dumps({"model": "m", "stream": True, "messages": [{"role": "user", "content": "x" * size}]})
        connection, before = connect(proxy), len(upstream.requests)
        connection.sendall(
            HEAD + f"content-type: application/json\r\ncontent-length: {len(body)}\r\n\r\n{body}".encode()
        )
        eventually(lambda: len(upstream.requests) > before)
        return closing(connection)

    with Upstream("chat", script) as upstream:  # noqa: SIM117
        with Proxy("--upstream", upstream.url, env={"SHIMTAP_MAX_IN_FLIGHT_MB": "8"}) as proxy:
            with connect(proxy) as announcing:
                announcing.sendall(HEAD + b"content-length: 60000000\r\n\r\n")
                assert chat(proxy, "x" * 9 * MIB).status_code == 200  # alone, it is never too much
            with hold(4 * MIB), hold(4 * MIB - 1000):
                undeclared = httpx.post(proxy.url + CHAT, content=iter([bytes(MIB)] * 2))
                tiny_values = chat(proxy, metadata=[[]] * 200_000)
                for refused in (chat(proxy, "x" * 2 * MIB), undeclared, tiny_values):
                    assert (refused.status_code, refused.headers["retry-after"]) == (503, "2")
                    assert "8 MiB of requests in flight" in refused.text
                assert chat(proxy).status_code == 200
            eventually(lambda: chat(proxy, "x" * 7 * MIB).status_code == 200)
