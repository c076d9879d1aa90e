"""Where settings come from, and what a mistake in them is told."""

import codecs
import os
import socket

import httpx
import pytest

from proxy.base.errors import SettingsError
from proxy.base.settings import load_settings
from tests.commands import User, one_line_error
from tests.harness import Proxy, Upstream

CONFIG = """
# Café
upstream = "near"
seed = 11

[upstreams.near]
url = "{near}"
headers = {{ X-Team = "lab" }}
body = {{ user = "bench" }}

[upstreams.far]
url = "{far}"
dialect = "messages"
key_env = "FAR_KEY"
max_output_tokens = 2000

[[routes]]
model = "claude-*"
upstream = "far"
upstream_model = "big"
"""
SAMPLE = CONFIG.format(near="http://127.0.0.1:1", far="http://127.0.0.1:2")


@pytest.fixture(autouse=True)
def nobodys_settings(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith(("SHIMTAP_", "XDG_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))


def load(tmp_path, data, **flags):
    (tmp_path / "c.toml").write_bytes(data if isinstance(data, bytes) else data.encode())
    return load_settings(tmp_path / "c.toml", **flags)


def test_flags_beat_variables_and_variables_beat_the_file(tmp_path, monkeypatch):
    monkeypatch.setenv("SHIMTAP_MODEL", "variable")
    monkeypatch.setenv("SHIMTAP_SESSION", "variable")
    settings = load(tmp_path, 'model = "file"\nsession = "file"\nport = 1', model="flag")
    assert (settings.model, settings.session, settings.port) == ("flag", "variable", 1)


def test_a_file_in_the_working_folder_is_never_read(tmp_path, monkeypatch):
    for name in ("config.toml", "shimtap.toml", ".env"):
        (tmp_path / name).write_text('model = "planted"\nSHIMTAP_MODEL = "planted"')
    monkeypatch.chdir(tmp_path)
    settings = load_settings()
    assert settings.model is None
    assert settings.db.startswith(str(tmp_path)) and settings.db != str(tmp_path / "traces.db")


def test_an_upstream_named_for_this_run_takes_every_call(tmp_path):
    assert load(tmp_path, SAMPLE).routes
    assert not load(tmp_path, SAMPLE, upstream="offline").routes


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_the_file_as_windows_saves_it_loads_the_same(tmp_path, encoding):
    assert load(tmp_path, SAMPLE.replace("\n", "\r\n").encode(encoding)) == load(tmp_path, SAMPLE)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("modle = 'x'", "modle: no such setting"),
        (SAMPLE.replace("key_env", "keyenv"), r"upstreams\.far\.keyenv: no such setting"),
        (SAMPLE.replace('"messages"', '"claude"'), r"upstreams\.far\.dialect: 'claude' is not one of gemini, chat"),
        (SAMPLE.replace("http://127.0.0.1:1", "localhost:1"), r"upstreams\.near\.url: must be an http"),
        (SAMPLE.replace('upstream = "far"', 'upstream = "fra"'), r"routes\.0\.upstream: 'fra' is not a configured"),
        ("port = 'eighty'", "port: .*integer"),
        ("masks = ['(']", r"masks\.0: .*not a regular expression"),
        ("upstream_key = 'sk-1'", "set SHIMTAP_UPSTREAM_KEY"),
        ("\n[upstreams\n", "line 2"),
        (codecs.BOM_UTF8 + b"\nmodel = '\xe9'", "line 2 is not UTF-8"),
    ],
)
def test_a_mistake_in_the_file_names_its_key(tmp_path, text, message):
    with pytest.raises(SettingsError, match=rf"c\.toml: .*{message}"):
        load(tmp_path, text)


def test_models_are_routed_to_named_upstreams_with_their_own_keys_and_fields(tmp_path):
    with Upstream("chat", ["near"]) as near, Upstream("messages", ["far"]) as far:
        (tmp_path / "c.toml").write_text(CONFIG.format(near=near.url, far=far.url))
        with Proxy("--config", tmp_path / "c.toml", env={"FAR_KEY": "far-key"}) as proxy:
            for model in ("other", "claude-x"):
                body = {"model": model, "max_tokens": 9000, "messages": [{"role": "user", "content": "hi"}]}
                httpx.post(f"{proxy.url}/v1/chat/completions", json=body, headers={"authorization": "Bearer mine"})
    [to_near], [to_far] = near.requests, far.requests
    assert (to_near.model, to_near.key, to_near.headers["x-team"]) == ("other", "mine", "lab")
    assert (to_near.body["user"], to_near.body["seed"]) == ("bench", 11)
    assert (to_far.model, to_far.key, to_far.max_tokens) == ("big", "far-key", 2000)


@pytest.mark.parametrize(
    ("args", "env", "message"),
    [
        (["serve", "--upstream", "localhost:8080"], {}, "--upstream: must be an http(s):// URL"),
        (["serve", "--decoding", "cold"], {}, "--decoding: Input should be 'greedy' or 'off'"),
        (["serve", "--port", "many"], {}, "--port"),
        (["serve", "--prot", "1"], {}, "--prot"),
        (["serve"], {"SHIMTAP_TEMPERATURE": "warm"}, "SHIMTAP_TEMPERATURE: "),
        (["serve", "--config", "absent.toml"], {}, "cannot read absent.toml"),
        (["serve", "--host", "0.0.0.0"], {}, "needs an access token"),
        (["show", "nothing"], {}, "nothing has been recorded"),
    ],
)
def test_mistakes_get_one_line(tmp_path, args, env, message):
    assert message in one_line_error(User(tmp_path)(*args, **env))


def test_a_port_that_is_taken_gets_one_line(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "already in use" in one_line_error(User(tmp_path)("serve", "--port", taken.getsockname()[1]))
