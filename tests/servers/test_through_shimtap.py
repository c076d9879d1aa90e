"""shimtap in front of each server."""

import json
import sys

import httpx
import pytest

from proxy.agents import stopping
from proxy.base.records import upstream_request
from tests.commands import User
from tests.harness import DIALECTS, Proxy, scripted_servers
from tests.harness.prompts import body_of, events_in, path_of
from tests.harness.real_servers import LONGEST_REPLY
from tests.harness.sdks import SDKS
from tests.relay.lab import recorded
from tests.servers.asking import (
    QUESTION,
    TOOLS,
    WINDOW,
    chat,
    fill_the_cache,
    filler,
    get,
    schemas_that_the_model_reads,
)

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
        for sdk in (*SDKS.values(), SDKS["chat"]):
            heard = sdk(proxy.url).ask("any", stream=True)
            assert heard.usage.input > 100  # without the tools it is about 30
        records = recorded(proxy, "s", 5)
    assert proxy.log.count("takes no tools") == 1
    is_refused_first = type(server).__name__ == "Ollama"
    assert (len(records[0].detail.attempts), len(records[-1].detail.attempts)) == (1 + is_refused_first, 1)
    assert not any(each.kind == "tools_dropped" for record in records for each in record.detail.warnings)


OVERFLOW_WORDS = {
    "gemini": "exceeds the maximum number of tokens",
    "chat": "context_length_exceeded",
    "messages": "prompt is too long",
    "responses": "context_length_exceeded",
}


def test_a_first_prompt_that_is_too_long_is_an_overflow_in_each_dialect(server):
    server.unload()
    with in_front_of(server) as proxy:
        for dialect in DIALECTS:
            answer = ask(proxy, dialect, filler(2 * WINDOW), stream=False)
            assert answer.status_code == 400 and OVERFLOW_WORDS[dialect] in answer.text
        assert ask(proxy, "chat").is_success
    assert ("systemctl edit ollama" in answer.text) == (type(server).__name__ == "Ollama")


@pytest.mark.only("Ollama")
def test_ollama_is_not_left_to_drop_the_task_or_to_seem_to_take_no_tools(server):
    server.unload()
    many_tools = [{**TOOLS[0], "function": {"name": f"t{n}", "description": filler(200)}} for n in range(10)]
    with in_front_of(server, "--session", "s", model="tooled") as proxy:
        for answer in (chat(proxy, "Hi", tools=many_tools), chat(proxy, "Do it.", filler(2 * WINDOW), "Go on.")):
            assert answer.json()["error"]["code"] == "context_length_exceeded"
        chat(proxy, tools=TOOLS).raise_for_status()
        last = recorded(proxy, "s", 3)[-1]
    assert json.loads(last.bodies[upstream_request(0)])["tools"] == TOOLS
    assert "takes no tools" not in proxy.log


@pytest.mark.only("Ollama")
def test_ollamas_window_holds_for_a_model_that_is_loaded_under_another_name_or_no_longer(server):
    server.unload()
    chat(server, max_tokens=1).raise_for_status()
    with in_front_of(server, model="tooled") as proxy:
        assert chat(proxy, filler(2 * WINDOW)).status_code == 400
        server.unload()
        assert chat(proxy, filler(2 * WINDOW)).status_code == 400


@pytest.mark.only("Ollama")
def test_messages_that_ollama_drops_from_a_prompt_near_its_window_are_a_caution(server):
    just_over, small = filler(WINDOW + 80), filler(WINDOW // 8)
    with in_front_of(server, "--session", "s") as proxy:
        for texts in ([just_over, "Done.", "Thanks."], ["Do it.", just_over, "Thanks."], [small, "Done.", "Thanks."]):
            chat(proxy, *texts, max_tokens=1).raise_for_status()
        cautions = [[each.kind for each in record.detail.warnings] for record in recorded(proxy, "s", 3)]
    assert cautions == [["input_lost"], ["input_lost"], []]


@pytest.mark.only("Ollama")
@pytest.mark.parametrize("dialect", ["chat", "messages"])
def test_ollamas_model_sees_the_types_behind_references(server, dialect):
    place = {"type": "object", "properties": {"line": {"type": "integer"}}, "required": ["line"]}
    schema = {"type": "object", "$defs": {"Place": place}, "properties": {"at": {"$ref": "#/$defs/Place"}}}
    tool = {"type": "function", "function": {"name": "go", "parameters": schema}}
    with in_front_of(server, "--session", "s", model="tooled") as proxy:
        tools = [tool] if dialect == "chat" else [{"name": "go", "input_schema": schema}]
        ask(proxy, dialect, tools=tools).raise_for_status()
        [record] = recorded(proxy, "s")
    sent = json.loads(record.bodies[upstream_request(0)])["tools"]
    assert schemas_that_the_model_reads(server, [tool])[0]["properties"] == {"at": {}}
    assert schemas_that_the_model_reads(server, sent)[0]["properties"] == {"at": place}


@pytest.mark.only("LlamaCpp")
@pytest.mark.parametrize("stream", [False, True])
def test_a_full_cache_is_no_overflow_of_calls_that_each_fit(server, stream):
    with in_front_of(server, "--session", "s") as proxy:
        answers = fill_the_cache(server, lambda text: ask(proxy, "responses", text, stream=stream))
        failed = [record for record in recorded(proxy, "s", 4) if record.detail.failure]
    assert failed and not any("context_length_exceeded" in answer.text for answer in answers)
    for record in failed:
        failure = record.detail.failure
        assert (failure.status, failure.kind, len(record.detail.attempts)) == (500, "error", 1)
        assert "--parallel 1" in failure.message


@pytest.mark.only("Ollama", "LlamaCppRouter")
def test_a_model_that_the_server_lacks_is_answered_with_those_that_it_has(server, tmp_path):
    with in_front_of(server, model=None) as proxy:
        answer = ask(proxy, "messages", headers={"user-agent": "claude-cli/2.1.0"}, model="claude-opus-5")
    assert (answer.status_code, answer.headers["x-should-retry"]) == (stopping("claude", "", "").status, "false")
    doctor = User(tmp_path)("doctor", "--upstream", server.url, "--model", "claude-opus-5")
    for words in (answer.json()["error"]["message"], doctor.stdout):
        assert "no model 'claude-opus-5'" in words and "small" in words and "--model" in words
