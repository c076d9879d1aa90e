"""A server that parses tool calls itself fails on a broken one. The model hears of that, and no one else is blamed."""

import json
from contextlib import ExitStack
from types import SimpleNamespace

import httpx
import pytest

from tests.harness import DIALECTS, Cut, Fail, Proxy, Raw, Say, Upstream
from tests.harness.prompts import SCHEMA, body_of, path_of
from tests.harness.replies import Unparsed
from tests.harness.sdks import ERRORS, SDKS
from tests.harness.wire import data_event
from tests.relay.lab import notes_of, recorded

READ = ("read", {"path": "a.txt"})
TOOLS = [{"type": "function", "function": {"name": "read", "parameters": SCHEMA}}]
SERVER_DIALECTS = ("chat", "messages", "responses")


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    """An Ollama in each of its dialects, under that dialect's name as the model, and a fallback for them all."""
    with ExitStack() as stack:
        servers = {dialect: stack.enter_context(Upstream(dialect)) for dialect in SERVER_DIALECTS}
        spare = stack.enter_context(Upstream("chat", lambda seen: "From the fallback."))
        text = f'[upstreams]\nspare = {{ url = "{spare.url}" }}\n'
        for dialect, server in servers.items():
            server.publishes = {"/api/ps": {"models": [{"name": "open", "context_length": 32768}]}}
            text += f'{dialect} = {{ url = "{server.url}", dialect = "{dialect}", fallbacks = "spare" }}\n'
        for dialect in servers:
            text += f'[[routes]]\nmodel = "{dialect}"\nupstream = "{dialect}"\nupstream_model = "open"\n'
        config = tmp_path_factory.mktemp("parse-errors") / "shimtap.toml"
        config.write_text(text)
        yield SimpleNamespace(servers=servers, proxy=stack.enter_context(Proxy("--config", config)))


@pytest.fixture
def begin(running, request):
    def with_script(dialect, *replies):
        server, session = running.servers[dialect], f"s{abs(hash(request.node.name))}"
        server.requests.clear()
        server.script = list(replies)
        return SimpleNamespace(
            server=server, url=f"{running.proxy.url}/s/{session}", record=lambda: recorded(running.proxy, session)[-1]
        )

    return with_script


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize("client", DIALECTS)
@pytest.mark.parametrize("dialect", SERVER_DIALECTS)
def test_a_500_for_a_broken_call_brings_a_correction(begin, dialect, client, stream):
    broken = Unparsed("ollama" if stream else "llama.cpp")
    site = begin(dialect, broken, Say(calls=[READ]))
    assert SDKS[client](site.url).ask(dialect, stream).calls == [READ]
    told = site.server.model_calls[1].user_texts[-1]
    assert "was not run" in told and broken.written in told
    record = site.record()
    assert (record.call.outcome, record.call.repairs, record.call.fallback) == ("ok", 1, False)
    assert "could not parse" in notes_of(record)


@pytest.mark.parametrize("client", ["chat", "gemini"])
@pytest.mark.parametrize("server", ["ollama", "llama.cpp"])
@pytest.mark.parametrize("dialect", SERVER_DIALECTS)
def test_so_does_a_failure_in_mid_stream(begin, dialect, server, client):
    site = begin(dialect, Unparsed(server, text="Reading."), Say(calls=[READ]))
    heard = SDKS[client](site.url).ask(dialect, True)
    assert (heard.text, heard.calls) == ("Reading.", [READ])
    assert "was not run" in site.server.model_calls[1].user_texts[-1]


@pytest.mark.parametrize("client", ["chat", "messages"])
@pytest.mark.parametrize("opening", [[], [{"choices": [{"delta": {"role": "assistant"}}]}]])
def test_so_does_an_error_that_opens_a_stream(begin, opening, client):
    error = {"error": {"code": 500, "message": "Failed to parse input at pos 0: {", "type": "server_error"}}
    site = begin("chat", Raw([data_event(event) for event in (*opening, error)]), Say(calls=[READ]))
    assert SDKS[client](site.url).ask("chat", True).calls == [READ]


@pytest.mark.parametrize("client", DIALECTS)
@pytest.mark.parametrize("texts", [("", "", ""), ("Hm.", "", ""), ("", "", "Hm.")])
def test_when_the_corrections_are_used_up_the_error_is_final(begin, texts, client):
    site = begin("chat", *(Unparsed("ollama", text=text) for text in texts))
    with pytest.raises(ERRORS, match="cannot be used"):
        SDKS[client](site.url).ask("chat", True)
    record = site.record()
    assert (record.detail.failure.kind, record.call.repairs, record.call.fallback) == ("final", 2, False)
    assert (len(site.server.model_calls), site.server.refusals) == (3, [])


def test_a_real_outage_still_goes_to_the_fallback(begin):
    site = begin("chat", Fail(500, "llama runner process has terminated"))
    assert SDKS["messages"](site.url).ask("chat", True).text == "From the fallback."


@pytest.mark.parametrize("dialect", SERVER_DIALECTS)
def test_a_connection_that_breaks_is_still_a_cut(begin, dialect):
    site = begin(dialect, Cut(Say("A long answer"), after=3 if dialect != "responses" else 5, reset=True))
    with pytest.raises(ERRORS, match="broke"):
        SDKS["gemini"](site.url).ask(dialect, True)
    assert (site.record().call.outcome, len(site.server.model_calls)) == ("cut", 1)


@pytest.mark.parametrize("flags", [["--model", "open", "--repair", "off"], []], ids=["repairs off", "no model chosen"])
def test_without_repairs_the_servers_own_error_is_passed_on(flags):
    with Upstream("chat", [Unparsed("ollama")]) as upstream, Proxy("--upstream", upstream.url, *flags) as proxy:
        answer = httpx.post(proxy.url + path_of("chat"), json=body_of("chat") | {"tools": TOOLS}, trust_env=False)
    assert answer.status_code == 500 and "error parsing tool call" in json.dumps(answer.json())


@pytest.mark.slow(keep=1)
@pytest.mark.parametrize("said", ["", "Reading."])
@pytest.mark.parametrize("client", ["chat", "messages"])
def test_a_corrected_call_replays_as_the_client_got_it(tmp_path, client, said):
    script, recording = [Unparsed("ollama", text=said), Say(calls=[READ])], tmp_path / "session.jsonl"
    with Upstream("chat", script) as upstream, Proxy("--upstream", upstream.url, "--model", "open") as proxy:
        live = SDKS[client](proxy.url).ask("open", True)
        assert proxy.cli("export", "-o", recording).returncode == 0
    with Proxy("--replay", recording) as proxy:
        replayed = SDKS[client](proxy.url).ask("open", True)
    assert (replayed.text, replayed.calls) == (live.text, live.calls) == (said, [READ])
