"""Who can spend the key or read traces, and where a key may end up."""

import json
import socket

import httpx
import pytest

from proxy.base.inbound import classify
from proxy.store.archive import Archive
from proxy.store.database import Database
from tests.commands import User, one_line_error
from tests.harness import DIALECTS, Fail, Proxy, Raw, Say, Upstream, need
from tests.harness.environment import loopback_only

HELLO = {"model": "m", "messages": [{"role": "user", "content": "hi"}]}
CHAT = "/v1/chat/completions"
TOKEN = "the-proxys-own-token-1"


@pytest.fixture(scope="module")
def upstream():
    with Upstream("chat", lambda seen: "hello") as server:
        yield server


@pytest.fixture(scope="module")
def open_proxy(upstream):
    with Proxy("--upstream", upstream.url, env={"SHIMTAP_ALLOWED_HOSTS": "shimtap, host.docker.internal"}) as proxy:
        yield proxy


@pytest.fixture(scope="module")
def locked_proxy(upstream):
    with Proxy("--upstream", upstream.url, env={"SHIMTAP_ACCESS_TOKEN": TOKEN}) as proxy:
        yield proxy


@pytest.mark.parametrize(
    "headers",
    [
        {"origin": "https://site.example"},
        {"origin": "null"},
        {"origin": "http://localhost:3000"},
        {"host": "rebound.example:8787"},
        {"host": "127.0.0.1.rebound.example"},
        {"sec-fetch-site": "cross-site", "sec-fetch-dest": "image"},
    ],
)
def test_a_web_page_can_neither_spend_the_key_nor_read_traces(open_proxy, upstream, headers):
    before = len(upstream.requests)
    assert httpx.post(open_proxy.url + CHAT, json=HELLO, headers=headers).status_code == 403
    for path in ("/", "/api/sessions", "/metrics", "/v1/models"):
        refused = httpx.get(open_proxy.url + path, headers=headers)
        assert refused.status_code == 403
        assert "access-control-allow-origin" not in refused.headers
    assert len(upstream.requests) == before


@pytest.mark.parametrize("host", ["localhost:1", "[::1]:1", "shimtap:8787", "HOST.docker.internal"])
def test_local_and_configured_host_names_are_let_in(open_proxy, host):
    headers = {"host": host, "origin": f"http://{host}"}
    assert httpx.post(open_proxy.url + CHAT, json=HELLO, headers=headers).status_code == 200


def test_the_token_guards_all_but_the_health_check(locked_proxy):
    url = locked_proxy.url
    for path in ("/", "/api/sessions", "/metrics", "/v1/models"):
        assert httpx.get(url + path, headers={"authorization": "Bearer wrong"}).status_code == 401
    assert httpx.post(url + CHAT, json=HELLO).status_code == 401
    assert httpx.get(f"{url}/healthz").json()["status"] == "ok"
    assert httpx.get(url, auth=("anyone", TOKEN)).status_code == 200


@pytest.mark.parametrize(
    ("how", "key"),
    [
        ({"headers": {"authorization": f"Bearer {TOKEN}"}}, None),
        ({"headers": {"x-api-key": TOKEN}}, None),
        ({"headers": {"x-goog-api-key": TOKEN}}, None),
        ({"params": {"key": TOKEN}}, None),
        ({"headers": {"x-shimtap-token": TOKEN, "authorization": "Bearer mine"}}, "mine"),
    ],
)
def test_the_token_comes_in_any_key_slot_and_is_never_sent_on(locked_proxy, upstream, how, key):
    assert httpx.post(locked_proxy.url + CHAT, json=HELLO, **how).status_code == 200
    seen = upstream.requests[-1]
    assert seen.key == key
    assert TOKEN not in f"{seen.path} {seen.headers}"


def test_nothing_in_a_request_chooses_the_host_and_no_redirect_is_followed():
    with Upstream("chat", ["stolen"]) as other:
        there = other.url.removeprefix("http://")
        redirect = Raw(b"", status=307, headers={"location": other.url + CHAT})
        with Upstream("chat", lambda seen: redirect) as upstream, Proxy("--upstream", upstream.url) as proxy:
            moved = httpx.post(proxy.url + CHAT, json=HELLO, headers={"host": there, "x-forwarded-host": there})
            assert moved.status_code == 502
            assert "redirects" in moved.text and "location" not in moved.headers
            for target in (other.url + CHAT, f"//{there}/v1/files", f"/v1/@{there}/files", "/v1/%2e%2e/admin"):
                with socket.create_connection(("127.0.0.1", httpx.URL(proxy.url).port)) as connection:
                    connection.sendall(f"GET {target} HTTP/1.1\r\nhost: localhost\r\n\r\n".encode())
                    assert connection.recv(12).startswith(b"HTTP/1.1 ")
    assert other.requests == []
    assert all(seen.path.startswith("/v1/") and ".." not in seen.path for seen in upstream.requests)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def test_a_proxy_pointed_at_itself_says_so(tmp_path):
    port = free_port()
    itself = f"http://localhost:{port}"
    assert "is this proxy itself" in one_line_error(User(tmp_path)("serve", "--port", port, "--upstream", itself))
    with Proxy("--upstream", itself) as other, Proxy("--port", port, "--upstream", other.url) as proxy:
        circle = httpx.post(proxy.url + CHAT, json=HELLO)
    assert circle.status_code == 400
    assert "shimtap itself" in circle.text


@pytest.mark.slow
@pytest.mark.parametrize("dialect", DIALECTS)
def test_no_planted_key_reaches_the_store_the_log_a_page_or_an_export(dialect, tmp_path):
    planted = []

    def key(place):
        planted.append(f"PLANTED-{place}-0123456789")
        return planted[-1]

    own = key("upstream")
    headers = {name: key(name) for name in ("x-api-key", "x-goog-api-key", "api-key", "cookie", "x-shimtap-token")}
    headers |= {name: f"Bearer {key(name)}" for name in ("authorization", "proxy-authorization")}
    params = {name: key(f"query-{name}") for name in ("key", "access_token")}
    mcp = {"type": "mcp", "server_label": "s", "authorization": key("mcp"), "headers": {"x": key("mcp-header")}}
    requests = {
        CHAT: {"model": "m", "messages": [{"role": "user", "content": f"my key is {headers['x-api-key']}"}]},
        "/v1/messages": HELLO | {"max_tokens": 99, "mcp_servers": [{"authorization_token": key("server")}]},
        "/v1/responses": {"model": "m", "input": "hi", "tools": [mcp]},
        "/v1beta/models/m:generateContent": {"contents": [{"parts": [{"text": "hi"}]}]},
    }
    replies = [
        Fail(401, f"Incorrect API key: {own}", headers={"set-cookie": key("set-cookie"), "x-echo": own}),
        Raw(f'data: {{"type": "error", "error": {{"message": "bad key {own}"}}}}\n\n'),
        Raw(f"<html>{own}</html>", status=500, content_type="text/html"),
        Say(f"Your key is {own}."),
    ]
    script = [reply for reply in replies for _ in range(2 * len(requests))]
    with Upstream(dialect, script, strict=False) as upstream:
        config = tmp_path / "c.toml"
        config.write_text(
            f'upstream = "u"\n[upstreams.u]\nurl = "{upstream.url}?code={key("url")}"\ndialect = "{dialect}"\n'
            f'headers = {{ x-portal-key = "{key("configured")}" }}'
        )
        with Proxy("--config", config, "--session", "s", env={"SHIMTAP_UPSTREAM_KEY": own}) as proxy:
            for reply in replies:
                for path, body in requests.items():
                    streamed = path.replace(":generate", ":streamGenerate")
                    for where, sent in (
                        (path, body),
                        (streamed, body if streamed != path else body | {"stream": True}),
                    ):
                        answer = httpx.post(proxy.url + where, json=sent, headers=headers, params=params)
                        assert isinstance(reply, Say) or own not in f"{answer.text} {answer.headers}"
            archive = Archive(Database(str(proxy.db)))
            session = archive.session("s")
            calls = archive.calls(session)
            pages = ["/", "/metrics", "/api/sessions", f"/sessions/{session.id}", *(f"/calls/{c.id}" for c in calls)]
            seen = [httpx.get(proxy.url + page).raise_for_status().text for page in pages]
    assert len(calls) == len(upstream.model_calls) == len(script)
    seen += [proxy.log, *(repr(archive.record(call)) for call in calls), json.dumps(proxy.json("show", "s"))]
    seen += [proxy.cli("export", "s", "--no-mask", "--format", form).stdout for form in ("jsonl", "atif", "html")]
    assert all(seen)
    assert [found for found in planted for text in seen if found in text] == []


@pytest.mark.parametrize(("key", "dialect"), [("sk-ant-oat-1", "messages"), ("ya29.a", "gemini"), ("sk-1", "chat")])
def test_a_bearer_token_on_a_shared_path_is_meant_for_its_own_vendor(key, dialect):
    assert classify("GET", "/v1/files", "", {"authorization": f"Bearer {key}"}, "").dialect.name == dialect


def test_a_path_that_names_no_vendor_is_sent_to_none():
    need(loopback_only(), "loopback as the only network, in case it were sent")
    with Proxy() as proxy:
        answer = httpx.get(f"{proxy.url}/s/tap/api/hello", headers={"authorization": "Bearer someones-key"})
        assert answer.status_code == 404
        assert proxy.json("show", "tap", "--call", 1)["attempts"] == []
