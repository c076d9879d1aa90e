"""Bad input gets a clear refusal, and cannot make the proxy use much memory."""

import gzip
import json
import random
import socket
import zlib
from contextlib import ExitStack

import httpx
import psutil
import pytest
import zstandard

from tests.harness import Proxy, Raw, Upstream

CHAT = "/v1/chat/completions"
ROUTES = [CHAT, "/v1/messages", "/v1/responses", "/v1beta/models/m:generateContent", "/v1/messages/count_tokens"]
MIB = 2**20


def asking(text):
    return json.dumps({"model": "m", "messages": [{"role": "user", "content": text}]}).encode()


def script(seen):
    if seen.user_texts == ["chatty"]:
        return Raw([b": " + b"x" * MIB + b"\n\n"] * 260)
    return Raw([b"data: ", *[b"x" * MIB] * 40]) if seen.user_texts == ["endless"] else "fine"


@pytest.fixture(scope="module")
def proxy():
    with Upstream("gemini", script, keep=False) as upstream:  # noqa: SIM117
        with Proxy("--upstream", upstream.url, "--upstream-dialect", "gemini") as running:
            yield running


def post(proxy, body, path=CHAT, **headers):
    return httpx.post(proxy.url + path, content=body, headers=headers, timeout=120)


def bomb(encoding):
    """Two gigabytes of zeros."""
    if encoding == "gzip":
        return gzip.compress(bytes(128 * MIB)) * 16
    compressor = zstandard.ZstdCompressor().compressobj()
    return b"".join([*(compressor.compress(bytes(16 * MIB)) for _ in range(128)), compressor.flush()])


@pytest.mark.slow
@pytest.mark.parametrize("encoding", ["gzip", "zstd"])
def test_a_decompression_bomb_is_refused_under_a_memory_cap(encoding):
    if not hasattr(psutil, "RLIMIT_DATA"):
        pytest.skip("needs a way to cap another process's memory")
    with Proxy("--upstream", "offline") as proxy:
        process = psutil.Process(proxy.process.pid)
        process.rlimit(psutil.RLIMIT_DATA, (process.memory_info().data + 300 * MIB,) * 2)
        refused = post(proxy, bomb(encoding), **{"content-encoding": encoding})
        assert refused.status_code == 413
        assert "once decompressed, is larger than the limit of 64 MiB" in refused.text
        assert post(proxy, asking("hi")).status_code == 200


@pytest.mark.slow
def test_an_image_session_fits_and_more_than_the_limit_does_not(proxy):
    assert post(proxy, asking("x" * 35 * MIB)).status_code == 200
    for body in (bytes(65 * MIB), iter([bytes(MIB)] * 65)):  # with its length declared, and without
        refused = post(proxy, body)
        assert refused.status_code == 413
        assert "limit of 64 MiB" in refused.text


@pytest.mark.parametrize("path", ROUTES)
@pytest.mark.parametrize("depth", [200, 100_000])
def test_deep_nesting_is_refused(proxy, path, depth):
    refused = post(proxy, b'{"tools":' + b"[" * depth + b"]" * depth + b"}", path)
    assert refused.status_code == 400
    assert "limit of 128 levels" in refused.text


@pytest.mark.slow
@pytest.mark.parametrize(("upstream", "limit"), [("endless", 32), ("chatty", 256)])
def test_an_endless_event_or_reply_is_given_up(proxy, upstream, limit):
    refused = post(proxy, json.dumps(json.loads(asking(upstream)) | {"stream": True}))
    assert f"larger than the limit of {limit} MiB" in refused.text
    assert "[DONE]" not in refused.text


@pytest.mark.parametrize("path", ROUTES)
@pytest.mark.parametrize("body", [b"", b"{", b"[]", b"null", b"\xff\xfe\xfd", b'{"a": NaN}'])
def test_what_is_no_request_gets_a_400_that_says_why(proxy, path, body):
    refused = post(proxy, body, path)
    assert refused.status_code == 400
    assert "JSON" in refused.json()["error"]["message"]


@pytest.mark.parametrize(
    ("encoding", "body"),
    [("gzip", gzip.compress(asking("hi"))[:-9]), ("deflate", zlib.compress(b"{}")[:-2]), ("zstd", b"not zstd")],
    ids=["gzip", "deflate", "zstd"],  # gzip holds the time, and parallel workers must agree on names
)
def test_damaged_compression_is_named(proxy, encoding, body):
    refused = post(proxy, body, **{"content-encoding": encoding})
    assert refused.status_code == 400
    assert f"not valid {encoding}" in refused.text


def test_serve_makes_room_for_many_connections():
    resource = pytest.importorskip("resource")
    before = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, before[1]))
    try:
        with Proxy("--upstream", "offline") as proxy, ExitStack() as stack:
            resource.setrlimit(resource.RLIMIT_NOFILE, before)
            for _ in range(300):
                stack.enter_context(socket.create_connection(("127.0.0.1", httpx.URL(proxy.url).port)))
            assert post(proxy, asking("hi")).status_code == 200
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, before)


@pytest.mark.parametrize(
    ("encoding", "body", "status", "complaint"),
    [
        ("gzip, gzip", gzip.compress(gzip.compress(b"") * 500_000), 400, "limit of 2048 gzip members"),
        ("zstd", zstandard.compress(b"") * 500_000, 400, "limit of 2048 zstd members or frames"),
        ("zstd", b"\x50\x2a\x4d\x18\0\0\0\0" * 500_000, 400, "limit of 2048 zstd members or frames"),
        ("gzip," * 4, gzip.compress(b"{}"), 415, "limit of 3 times"),
    ],
    ids=["empty members", "empty frames", "frames to skip", "layers"],
)
def test_compression_that_only_costs_time_is_refused(proxy, encoding, body, status, complaint):
    refused = post(proxy, body, **{"content-encoding": encoding})
    assert refused.status_code == status
    assert complaint in refused.text


@pytest.mark.parametrize(("encoding", "compress"), [("gzip", gzip.compress), ("zstd", zstandard.compress)])
def test_a_body_in_many_members_is_read_whole(proxy, encoding, compress):
    body = asking(random.Random(0).randbytes(300_000).hex())
    members = b"".join(compress(body[start : start + 7001]) for start in range(0, len(body), 7001))
    assert post(proxy, members, f"/s/{encoding}{CHAT}", **{"content-encoding": encoding}).status_code == 200
    assert proxy.json("show", encoding, "--call", 1)["request_bytes"] == len(body)


@pytest.mark.slow(keep=1)
@pytest.mark.parametrize("value", [b"[]", b"{}", b"0", b'""'])
def test_millions_of_tiny_values_are_refused_before_they_are_parsed(proxy, value):
    refused = post(proxy, b'{"tools":[' + (value + b",") * 2_000_000 + b"0]}")
    assert refused.status_code == 400
    assert "limit of 1,000,000 values" in refused.text


@pytest.mark.slow
def test_commas_in_text_are_no_values(proxy):
    assert post(proxy, asking('1,"2",[\\' * 1_000_000)).status_code == 200
