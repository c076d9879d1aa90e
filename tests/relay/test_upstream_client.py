"""The HTTP client, against servers that speak raw bytes."""

import asyncio
import gzip
import socket
import ssl
import subprocess
from contextlib import asynccontextmanager

import pytest

from proxy.base.call_errors import CallFailed, StreamCut, UpstreamTimeout, UpstreamUnreachable
from proxy.relay.upstreams.client import HttpRequest, UpstreamClient

OK = b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nok"
CHUNKED = b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n"
HANG_UP, STALL = object(), object()


@asynccontextmanager
async def serving(*answers, patience=5, tls=None):
    """Each answer is for one request: bytes, or a list of bytes that may end in HANG_UP or STALL."""
    answers, connections, done = list(answers), [], asyncio.Event()

    async def serve(reader, writer):
        connections.append(heads := [])
        try:
            while answers:
                heads.append(await reader.readuntil(b"\r\n\r\n"))
                answer = answers.pop(0)
                for step in answer if isinstance(answer, list) else [answer]:
                    if step is STALL:
                        await done.wait()
                    if step in (HANG_UP, STALL):
                        return
                    writer.write(step)
        except asyncio.IncompleteReadError:
            pass
        finally:
            writer.close()

    async def send(method="GET", headers=None, body=b""):
        return await client.send(HttpRequest(method, url, headers or {}, body))

    server = await asyncio.start_server(serve, "127.0.0.1", 0, ssl=tls)
    url = f"{'https' if tls else 'http'}://127.0.0.1:{server.sockets[0].getsockname()[1]}/x"
    client = UpstreamClient(patience)
    try:
        yield send, connections
    finally:
        done.set()
        await client.close()
        server.close()


async def body_of(response):
    body = b""
    while data := await response.read():
        body += data
    await response.close()
    return body


def run(test):
    """Lets pytest call an async test."""

    def plain(tmp_path, monkeypatch):
        wanted = test.__code__.co_varnames[: test.__code__.co_argcount]
        asyncio.run(test(*({"tmp_path": tmp_path, "monkeypatch": monkeypatch}[name] for name in wanted)))

    return plain


@run
async def test_each_way_to_frame_a_body_is_read():
    packed = gzip.compress(b"ok")
    answers = [
        OK,
        b"HTTP/1.1 103 Early Hints\r\nlink: x\r\n\r\n" + OK,
        CHUNKED + b"1\r\no\r\n1\r\nk\r\n0\r\ntrailer: x\r\n\r\n",
        b"HTTP/1.1 200 OK\r\ncontent-encoding: gzip\r\ncontent-length: %d\r\n\r\n%b" % (len(packed), packed),
        [b"HTTP/1.0 200 OK\r\n\r\nok", HANG_UP],
    ]
    async with serving(*answers) as (send, connections):
        assert [await body_of(await send()) for _ in answers] == [b"ok"] * len(answers)
        assert len(connections) == 1


@run
async def test_a_reply_to_head_has_no_body_to_wait_for():
    async with serving([OK[:-2], STALL]) as (send, _):
        assert await body_of(await send("HEAD")) == b""


@run
async def test_a_burst_comes_in_one_read_and_waits_for_nothing():
    async with serving([CHUNKED + b"1\r\na\r\n" * 100, STALL]) as (send, _):
        response = await send()
        assert await response.read() == b"a" * 100
        await response.close()


@run
async def test_a_body_larger_than_the_buffer_arrives_whole():
    async with serving(b"HTTP/1.1 200 OK\r\ncontent-length: 5000000\r\n\r\n" + bytes(5_000_000), OK) as (send, _):
        response = await send()
        await asyncio.sleep(0.05)
        assert len(await body_of(response)) == 5_000_000
        assert await body_of(await send()) == b"ok"


@run
async def test_the_bytes_before_a_cut_arrive():
    async with serving([CHUNKED + b"4\r\nHalf\r\n", HANG_UP]) as (send, _):
        response = await send()
        await asyncio.sleep(0.05)
        assert await response.read() == b"Half"
        with pytest.raises(StreamCut):
            await response.read()


@run
async def test_a_request_that_a_pooled_connection_took_is_never_sent_again():
    async with serving(OK, [HANG_UP], OK) as (send, connections):
        await body_of(await send())
        with pytest.raises(UpstreamUnreachable):
            await send("POST", body=b"work that is billed")
        assert list(map(len, connections)) == [2]


@run
async def test_a_pooled_connection_that_was_already_closed_is_replaced():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        client, loop = UpstreamClient(5), asyncio.get_running_loop()
        request = HttpRequest("POST", f"http://127.0.0.1:{listener.getsockname()[1]}/x", {}, b"work")

        async def answer_once():
            peer, _ = await loop.sock_accept(listener)
            await loop.sock_recv(peer, 4096)
            peer.sendall(b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nok")
            return peer

        for _ in range(2):
            answering = asyncio.create_task(answer_once())
            assert await body_of(await client.send(request)) == b"ok"
            (await answering).close()  # the event loop gets no turn in which to notice this
        await client.close()


@run
async def test_a_request_whose_reply_has_begun_is_never_sent_again():
    async with serving(OK, [b"HTTP/1.1 200", HANG_UP], OK) as (send, connections):
        await body_of(await send())
        with pytest.raises(UpstreamUnreachable):
            await send()
        assert len(connections) == 1


@run
async def test_an_upstream_that_stops_reading_runs_into_the_time_limit():
    async with serving([STALL], patience=0.2) as (send, _):
        with pytest.raises(UpstreamTimeout):
            await send("POST", body=bytes(30 * 2**20))


@run
async def test_a_server_of_another_protocol_is_named():
    async with serving(b"SSH-2.0-OpenSSH\r\n") as (send, _):
        with pytest.raises(UpstreamUnreachable, match="does not speak HTTP"):
            await send()


@run
async def test_a_header_cannot_smuggle_another_and_cookies_are_not_kept():
    async with serving(OK.replace(b"OK\r\n", b"OK\r\nset-cookie: a=b\r\n"), OK) as (send, connections):
        for _ in range(2):
            await body_of(await send())
        with pytest.raises(CallFailed, match="line break"):
            await send(headers={"x-api-key": "a\r\nx-evil: 1"})
        assert b"cookie" not in connections[0][1]


@run
async def test_a_certificate_is_checked(tmp_path, monkeypatch):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    make = f"openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout {key} -out {certificate}"
    names = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
    await asyncio.to_thread(subprocess.run, [*make.split(), *names], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    async with serving(OK, tls=tls) as (send, _):
        with pytest.raises(UpstreamUnreachable, match="certificate"):
            await send()
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    async with serving(OK, tls=tls) as (send, _):
        assert await body_of(await send()) == b"ok"
