"""A subscription login goes to its own vendor with the body unchanged, or nowhere. All logins here are made up."""

import base64
import json

import httpx
import pytest

from proxy.base.inbound import classify
from proxy.base.settings import Settings
from proxy.relay.upstreams.logins import LoginRouter
from proxy.relay.upstreams.routing import Upstreams
from tests.harness import Fail, Proxy, Say, Upstream
from tests.harness.prompts import body_of, path_of
from tests.relay.lab import recorded

CLAIMS = base64.urlsafe_b64encode(json.dumps({"https://api.openai.com/auth": {"plan": "made-up"}}).encode())
TOKENS = {
    "messages": "sk-ant-oat01-made-up-0123456789",
    "responses": f"eyJhbGciOiJub25lIn0.{CLAIMS.decode().rstrip('=')}.x",
}
ACCOUNT = "made-up-account-0123"
HEADERS = {
    "messages": {"authorization": f"Bearer {TOKENS['messages']}", "anthropic-beta": "oauth-2025-04-20"},
    "responses": {"authorization": f"Bearer {TOKENS['responses']}", "chatgpt-account-id": ACCOUNT},
}
ROUTED = {"upstreams": {"other": {"url": "http://127.0.0.1:9"}}, "routes": [{"model": "*", "upstream": "other"}]}


def address(login, method, path, **settings):
    """Where the login would go, as a value."""
    settings = Settings(**settings)
    logins = LoginRouter(settings, Upstreams(settings))
    inbound = logins.screened(classify(method, path, "", HEADERS[login], ""))
    upstream = logins.destination(inbound, "m").upstream
    if TOKENS[login] not in str(upstream.request_headers(inbound, tap=True)):
        return None
    return upstream.address(inbound.route, [])


@pytest.mark.parametrize("settings", [{}, ROUTED, {"model": "other"}], ids=["plain", "routes", "model"])
@pytest.mark.parametrize(
    ("login", "method", "path", "url"),
    [
        ("messages", "POST", "/v1/messages", "https://api.anthropic.com/v1/messages"),
        ("messages", "POST", "/v1/messages/count_tokens", "https://api.anthropic.com/v1/messages/count_tokens"),
        ("responses", "POST", "/s/x/v1/responses", "https://chatgpt.com/backend-api/codex/responses"),
        ("responses", "GET", "/v1/models", "https://chatgpt.com/backend-api/codex/models"),
        ("responses", "POST", "/v1/alpha/search", "https://chatgpt.com/backend-api/codex/alpha/search"),
        ("messages", "POST", "/v1/chat/completions", None),
        ("responses", "POST", "/v1/chat/completions", None),
        ("responses", "POST", "/v1/messages", None),
    ],
)
def test_a_login_goes_to_its_own_vendor_and_no_other(settings, login, method, path, url):
    assert address(login, method, path, **settings) == url


@pytest.mark.parametrize(
    ("settings", "url"),
    [
        ({"upstream": "https://api.anthropic.com"}, "https://api.anthropic.com/v1/messages"),
        ({"upstream": "https://api.anthropic.com", "upstream_key": "sk-ours"}, None),
        ({"upstream": "https://api.anthropic.com.example.org", "upstream_dialect": "messages"}, None),
        ({"upstream": "https://gateway.example", "forward_login": True}, None),
        (
            {"upstream": "https://gateway.example", "upstream_dialect": "messages", "forward_login": True},
            "https://gateway.example/v1/messages",
        ),
    ],
)
def test_a_named_upstream_gets_it_only_if_it_is_the_vendor_or_the_user_says_so(settings, url):
    assert address("messages", "POST", "/v1/messages", **settings) == url


def post(proxy, login, body=None):
    body = body or json.dumps(body_of(login), indent=3).encode()
    return httpx.post(proxy.url + path_of(login), content=body, headers=HEADERS[login], trust_env=False)


def assert_nothing_is_kept(proxy, login):
    kept = str(recorded(proxy)) + proxy.log
    assert TOKENS[login] not in kept and ACCOUNT not in kept


@pytest.mark.slow(keep=1)
@pytest.mark.parametrize(
    ("login", "dialect", "key"), [("messages", "messages", None), ("responses", "chat", "sk-ours-0123")]
)
def test_a_third_party_gets_its_own_key_or_the_placeholder(login, dialect, key):
    env = {"SHIMTAP_UPSTREAM_KEY": key} if key else {}
    with (
        Upstream(dialect, lambda seen: "Hi") as upstream,
        Proxy("--upstream", upstream.url, "--upstream-dialect", dialect, "--model", "m", env=env) as proxy,
    ):
        assert [post(proxy, login).status_code for _ in range(2)] == [200, 200]
        httpx.post(f"{proxy.url}/v1/files", headers=HEADERS[login], trust_env=False)
        httpx.get(f"{proxy.url}/v1/models", headers=HEADERS[login], trust_env=False)
        assert {seen.key for seen in upstream.requests} == {key or "shimtap"}
        everything = str([seen.headers for seen in (*upstream.requests, *upstream.probes)])
        assert TOKENS[login] not in everything and ACCOUNT not in everything
        assert proxy.log.count("login was not sent on") == 1
        assert_nothing_is_kept(proxy, login)


@pytest.mark.parametrize("login", HEADERS)
def test_a_forwarded_login_is_a_pure_tap(login):
    script = [Say(calls=[("READ", {})]), Fail(400, "Something about temperature")]
    with Upstream(login, script) as upstream:
        flags = ["--upstream", upstream.url, "--upstream-dialect", login, "--forward-login", "--model", "other"]
        with Proxy(*flags, "--tool-calls", "prompted", env={"SHIMTAP_UPSTREAM_KEY": "sk-ours-0123"}) as proxy:
            body = json.dumps(body_of(login) | {"temperature": 1.0}, indent=3).encode()
            assert [post(proxy, login, body).status_code for _ in range(2)] == [200, 400]
            assert [seen.raw for seen in upstream.requests] == [body, body]
            assert HEADERS[login].items() <= upstream.requests[0].headers.items()
            first = recorded(proxy)[0]
            assert (first.call.login, first.detail.notes) == ("subscription", [])
            assert_nothing_is_kept(proxy, login)


def test_decoding_is_forced_on_a_login_only_if_it_is_asked_for_by_name():
    with Upstream("messages", ["Hi"]) as upstream:
        flags = ["--upstream", upstream.url, "--upstream-dialect", "messages", "--forward-login"]
        with Proxy(*flags, "--decoding", "greedy") as proxy:
            post(proxy, "messages")
    assert upstream.requests[0].sampling == {"temperature": 0, "top_p": 1}
