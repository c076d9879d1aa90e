"""A tap reaches the agent's own server at the very URL, and no other. `other` is the HTTP proxy, on loopback."""

import sys
from contextlib import contextmanager

import pytest

from tests.agents.setups import other_hosts, save
from tests.commands import User
from tests.harness import Raw
from tests.harness.server import Server

PRELUDE = f"""#!{sys.executable}
import json, os, sys, urllib.request, urllib.parse
E = os.environ
def call(url, post=True, **more):
    body = b'{{"model": "m", "max_tokens": 9, "messages": [{{"role": "user", "content": "hi"}}]}}' if post else None
    headers = {{"authorization": "Bearer gateway-secret-0123", "content-type": "application/json", **more}}
    urllib.request.urlopen(urllib.request.Request(url, body, headers)).read()
"""
TOY = '[agents.toy]\nheadless = "toy {prompt}"\nenv = { TOY_URL = "{url}/v1" }\n'


def user_with(tmp_path, name, code, config=""):
    user = User(tmp_path)
    save(tmp_path, {f"bin/{name}": PRELUDE + code, "c.toml": config})
    (tmp_path / "bin" / name).chmod(0o755)
    user.env |= {"PATH": f"{tmp_path}/bin:{user.env['PATH']}", "SHIMTAP_CONFIG": str(tmp_path / "c.toml")}
    return user


@contextmanager
def gateway(answer=lambda seen: None):
    asked = []
    server = Server(lambda seen: asked.append(seen) or answer(seen) or Raw("{}", content_type="application/json"), 0)
    try:
        yield f"http://127.0.0.1:{server.server_address[1]}", asked
    finally:
        server.stop()


@pytest.mark.parametrize("path", ["/models", "/files/1"])
def test_a_gateways_redirect_stays_on_the_gateway(tmp_path, path):
    def answer(seen):
        return Raw("", 307, headers={"location": "/v1/moved"}) if seen.path == "/v1" + path else None

    user = user_with(tmp_path, "app", f"call(E['OPENAI_BASE_URL'] + '{path}', post=False)")
    with gateway(answer) as (url, asked), other_hosts() as other:
        user("run", "--", "app", OPENAI_BASE_URL=url + "/v1", **other.variables)
    assert other.asked == []
    assert asked[-1].path == "/v1/moved"


def test_a_client_that_keeps_only_the_origin_does_not_reach_the_vendor(tmp_path):
    user = user_with(tmp_path, "toy", "call(urllib.parse.urljoin(E['TOY_URL'], '/v1/chat/completions'))", TOY)
    with gateway() as (url, _), other_hosts() as other:
        done = user("run", "--", "toy", "hi", TOY_URL=url, **other.variables)
    assert other.asked == [] and "404" in done.stderr


@pytest.mark.parametrize(
    "target",
    ["/v1/chat/completions?api-key=query-secret-0123", "/team%2Fa/v1/chat/completions", "/v1/chat/completions/"],
)
def test_the_gateway_is_asked_at_the_very_url(tmp_path, target):
    user = user_with(tmp_path, "app", f"call(E['OPENAI_BASE_URL'] + {target!r})")
    with gateway() as (url, asked):
        user("run", "--", "app", OPENAI_BASE_URL=url)
    assert [seen.path for seen in asked] == [target]
    assert b"query-secret" not in b"".join(each.read_bytes() for each in tmp_path.glob("traces.db*"))
    assert "query-secret" not in user.ok("show", "last", "--call", "1", "--json").stdout
