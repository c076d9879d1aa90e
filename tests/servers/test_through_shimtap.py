"""shimtap in front of each server."""

import sys

import httpx
import pytest

from tests.commands import User
from tests.harness import DIALECTS, Proxy, scripted_servers
from tests.harness.prompts import body_of, events_in, path_of
from tests.harness.real_servers import LONGEST_REPLY
from tests.harness.sdks import SDKS
from tests.relay.lab import recorded
from tests.servers.asking import QUESTION, WINDOW, get

PRINT_THE_LISTED_WINDOW = (
    "import json, os, urllib.request as u;"
    "print(json.load(u.urlopen(os.environ['OPENAI_BASE_URL'] + '/models'))['data'][0]['context_length'])"
)


def in_front_of(server, *flags, model="small", dialect="chat"):
    """The cap keeps replies short, since a client's own comes before the server's."""
    proxy = Proxy("--config", "config.toml", "--upstream", "it", *(["--model", model] if model else []), *flags)
    table = f'[upstreams.it]\nurl = "{server.url}"\ndialect = "{dialect}"\nmax_output_tokens = {LONGEST_REPLY}\n'
    (proxy.folder / "config.toml").write_text(table)
    return proxy


def ask(proxy, dialect, text=QUESTION, *, stream=True, headers=None, **fields):
    body = body_of(dialect, stream=stream, text=text) | fields
    url = proxy.url + path_of(dialect, stream=stream)
    return httpx.post(url, json=body, headers=headers, trust_env=False, timeout=120)


def streamed_texts(dialect, answer):
    events = events_in(answer.raise_for_status().content)
    if dialect == "gemini":
        texts = [part.get("text") for event in events for part in event["candidates"][0]["content"]["parts"]]
    elif dialect == "chat":
        texts = [choice["delta"].get("content") for event in events for choice in event["choices"]]
    elif dialect == "messages":
        texts = [event.get("delta", {}).get("text") for event in events]
    else:
        texts = [event["delta"] for event in events if event["type"] == "response.output_text.delta"]
    return list(filter(None, texts))


def window_under_run(server, folder):
    done = User(folder).ok(
        "run", "--upstream", server.url, "--model", "small", "--", sys.executable, "-c", PRINT_THE_LISTED_WINDOW
    )
    return int(done.stdout)


def test_run_has_the_model_loaded_and_knows_its_window(server, tmp_path):
    server.unload()
    assert window_under_run(server, tmp_path) == WINDOW


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (scripted_servers.LlamaCppRouter, {"loading_s": 3}),
        (scripted_servers.LmStudio, {"loading_s": 3}),
        (scripted_servers.LmStudio, {"api": "v0"}),
    ],
)
def test_run_waits_for_a_model_that_loads_at_its_first_call(kind, options, tmp_path):
    with kind(32_768, **options) as server:
        assert window_under_run(server, tmp_path) == 32_768
    assert server.model_calls == []


@pytest.mark.only("Ollama", "LlamaCppRouter")
def test_a_look_at_the_list_loads_nothing_and_gives_no_trained_window(server):
    server.unload()
    with in_front_of(server) as proxy:
        [entry] = get(proxy, "/v1/models").json()["data"]
    assert "context_length" not in entry
    with in_front_of(server, model=None) as proxy:
        entries = get(proxy, "/v1beta/models").json()["models"]
    assert entries and not any("inputTokenLimit" in entry for entry in entries)
    assert b"context_length" not in get(server, "/api/ps").content
    assert not any("meta" in entry for entry in get(server, "/v1/models").json()["data"])


def test_a_streamed_call_in_each_dialect_and_its_replay(server):
    with in_front_of(server, "--session", "live") as proxy:
        live = {dialect: streamed_texts(dialect, ask(proxy, dialect)) for dialect in DIALECTS}
        calls = [record.call for record in recorded(proxy, "live", 4)]
    for pieces in live.values():
        assert len(pieces) > 1 and "Paris" in "".join(pieces)
    assert [(call.outcome, call.source) for call in calls] == [("ok", "live")] * 4
    assert all(call.input_tokens and call.output_tokens for call in calls)

    with Proxy("--replay", "live", "--session", "again", db=proxy.db) as replaying:
        assert {dialect: streamed_texts(dialect, ask(replaying, dialect)) for dialect in DIALECTS} == live
        assert [record.call.source for record in recorded(replaying, "again", 4)] == ["replay"] * 4


@pytest.mark.parametrize("kind", ["Ollama", "LlamaCpp"])
@pytest.mark.parametrize("dialect", ["messages", "responses"])
def test_a_real_servers_other_dialects_are_tapped_and_translated_to(real_server, kind, dialect):
    with in_front_of(real_server(kind), "--session", "s", dialect=dialect) as proxy:
        for client in (dialect, "gemini"):
            assert "Paris" in "".join(streamed_texts(client, ask(proxy, client)))
        assert [record.call.outcome for record in recorded(proxy, "s", 2)] == ["ok"] * 2


@pytest.mark.only("Ollama", "LlamaCpp")
def test_each_sdks_tools_reach_a_model_that_takes_none_as_text(server):
    with in_front_of(server, "--session", "s") as proxy:
        for sdk in SDKS.values():
            heard = sdk(proxy.url).ask("any", stream=True)
            assert heard.usage.input > 100  # without the tools it is about 30
        records = recorded(proxy, "s", 4)
    assert proxy.log.count("takes no tools") == 1
    refused_once = type(server).__name__ == "Ollama"
    assert [len(record.detail.attempts) for record in records] == [1 + refused_once, 1, 1, 1]
    assert not any(record.detail.warnings for record in records)
