"""Credentials that are known to the proxy reach neither the store nor the log, whatever they are called."""

import json
import re
import sys
from base64 import b64encode

import pytest

from proxy.base.secrets import Scrubber, configured_secrets
from tests.commands import User
from tests.harness import Fail, Proxy, Upstream
from tests.store.traffic import CHAT, chat, chat_body, http, stored

ACCOUNT = "0b6f1c52-7a1e-4d3b-9c55-2f8e6a7d4b10"
SETTINGS = """
upstream = "u"
[upstreams.u]
url = "http://someone:pa%2Fss@{host}/v1?sv=2026&sp=k7Qz9&api-version=2026-01-01"
headers.Cf-Access-Jwt-Assertion = "PLANTED-assertion"
headers.X-Gate = "Token PLANTED-gate"
headers.X-Pin = "4711"
headers.X-Title = "Our app"
body.api_key = "PLANT"
body.tenant.proof = "PLANTED-in-the-body"
body.provider.order = ["some-provider-of-2026"]
"""


@pytest.mark.parametrize("dialect", ["chat", "messages"])
def test_nothing_configured_is_kept_even_when_an_error_echoes_it(dialect, tmp_path):
    def echo(seen):
        said = f"{seen.path} {seen.headers} {seen.raw.decode()} signature {seen.path.split('sp=')[1][:5]}"
        return "fine" if seen.user_texts == ["hi"] else Fail(401, said, headers={"x-echo": seen.headers["x-gate"]})

    with Upstream(dialect, echo, strict=False) as upstream:
        settings = SETTINGS.format(host=upstream.url.removeprefix("http://")) + f'dialect = "{dialect}"'
        (tmp_path / "c.toml").write_text(settings)
        with Proxy("--config", tmp_path / "c.toml") as proxy:
            headers = [
                ("chatgpt-account-id", ACCOUNT),
                ("x-api-token", "PLANTED-first"),
                ("x-api-token", "PLANTED-again"),
            ]
            assert chat(proxy, headers=headers).status_code == 200
            refused = http.post(f"{proxy.url}{CHAT}?sig=PLANTED", json=chat_body(f"I am {ACCOUNT}"), headers=headers)
    assert refused.status_code == 401
    seen = upstream.model_calls[0]
    assert (seen.headers["x-pin"], seen.body["api_key"]) == ("4711", "PLANT")

    records = stored(proxy.db)
    kept = f"{records!r} {proxy.log} {refused.text} {refused.headers}"
    login = b64encode(b"someone:pa/ss").decode().rstrip("=")
    assert re.findall(f".{{0,30}}(?:PLANT|k7Qz9|{login}|{ACCOUNT}).{{0,10}}", kept) == []
    assert records[0].detail.attempts[0].request_headers["x-pin"] == "[removed]"
    sent = f"{records[0].detail.attempts} {records[0].bodies['upstream_request.0']}"
    assert all(plain in sent for plain in ("api-version=2026-01-01", "Our app", "some-provider-of-2026"))


@pytest.mark.parametrize(
    "echo",
    ["me:pass/word+1", "pass%2Fword%2B1", "pass\\/word+1", "pass/word\\u002B1", "bWU6cGFzcy93b3JkKzE\\u003d"],
)
def test_a_login_is_known_in_each_spelling(echo):
    scrubber = Scrubber(configured_secrets("https://me:pass%2Fword%2B1@host", {}, {}))
    assert scrubber.text(f"<{echo}>").replace("\\u003d", "") == "<[removed]>"


def test_a_call_with_countless_credentials_is_not_searched_for_each():
    scrubber = Scrubber(f"made-up-token-{number}" for number in range(5000))
    assert scrubber.content(b"made-up-token-4999") == b"[removed]"
    assert "too many credentials" in json.loads(scrubber.content(bytes(2**20)))["removed"]


def test_a_run_keeps_no_key_of_its_command_check_or_tags(tmp_path):
    user = User(tmp_path, SOME_SERVICE_TOKEN="PLANTED-in-the-environment")
    options = ["--tag", "note=PLANTED-in-the-environment", "--tag", "key=sk-PLANTED-0123456789abcdef"]
    options += ["--check", "API_KEY=PLANTED true"]
    done = user.ok("run", "--upstream", "offline", *options, "--", sys.executable, "-c", "pass", "--api-key", "PLANTED")
    assert user.json("sessions")[0]["command"][-2:] == ["--api-key", "[removed]"]
    assert "PLANTED" not in done.stderr
    assert b"PLANTED" not in b"".join(file.read_bytes() for file in tmp_path.glob("traces.db*"))
