"""Fallbacks, routes by purpose, and the breaker on a model that has no price."""

import socket
from contextlib import ExitStack
from types import SimpleNamespace

import httpx
import pytest
from pydantic import ValidationError

from proxy.base.settings import Settings
from proxy.relay.sources import fallback
from tests.analysis.test_breaker import statuses
from tests.analysis.toy_agent import laboratory
from tests.harness import DIALECTS, Cut, Fail, Proxy, Raw, Say, Upstream, Usage
from tests.harness.prompts import body_of, path_of
from tests.harness.wire import data_event
from tests.relay.lab import notes_of, recorded

CONFIG = """
upstream = "first"
[upstreams]
first = {{ url = "{first}", fallbacks = ["gone", {{ upstream = "second", model = "spare" }}] }}
gone = {{ url = "{gone}", fallbacks = "second" }}
second = {{ url = "{second}", dialect = "messages", key_env = "SECOND_KEY" }}
"""
CLAUDE_CODE = {"user-agent": "claude-cli/2.1.358 (external, sdk-cli)"}
SEARCH = {"type": "web_search_20250305", "name": "web_search"}


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with ExitStack() as stack:
        first, second = (stack.enter_context(Upstream(dialect)) for dialect in ("chat", "messages"))
        searchers = {dialect: stack.enter_context(Upstream(dialect, lambda seen: "Found.")) for dialect in DIALECTS}
        unserved = stack.enter_context(socket.socket())
        unserved.bind(("127.0.0.1", 0))
        text = CONFIG.format(first=first.url, second=second.url, gone=f"http://127.0.0.1:{unserved.getsockname()[1]}")
        for dialect, searcher in searchers.items():
            text += f'{dialect} = {{ url = "{searcher.url}", dialect = "{dialect}" }}\n'
        for dialect in searchers:
            text += f'[[routes]]\nmodel = "{dialect}"\npurpose = "web_search"\nupstream = "{dialect}"\n'
        text += '[[routes]]\npurpose = ["title", "classifier"]\nupstream = "second"\nupstream_model = "cheap"\n'
        text += '[[routes]]\nmodel = "lost"\nupstream = "gone"\n'
        config = tmp_path_factory.mktemp("routes") / "shimtap.toml"
        config.write_text(text)
        proxy = stack.enter_context(Proxy("--config", config, env={"SECOND_KEY": "second-key"}))
        http = stack.enter_context(httpx.Client(trust_env=False, timeout=30))
        yield SimpleNamespace(first=first, second=second, searchers=searchers, proxy=proxy, http=http)


@pytest.fixture
def site(running, request):
    def post(client="chat", session="", model="m", stream=True, headers=None, **fields):
        url = f"{running.proxy.url}/s/{running.session}{session}{path_of(client, model, stream)}"
        return running.http.post(url, json=body_of(client, model, stream) | fields, headers=headers)

    running.session = f"s{abs(hash(request.node.name))}"
    running.post = post
    for upstream in (running.first, running.second):
        upstream.script = lambda seen: "Hi"
        upstream.requests.clear()
    return running


@pytest.mark.parametrize(
    "outage",
    [
        Fail(429),
        Fail(500),
        Fail(529),
        Raw(data_event({"error": {"code": 503, "message": "Busy"}})),
        Raw([], reset=True),
    ],
    ids=["429", "500", "529", "in a 200", "reset"],
)
def test_a_session_moves_to_the_fallback_and_stays_there(site, outage):
    site.first.script = [outage, "Hi"]
    assert [site.post().status_code for _ in range(2)] == [200, 200]
    assert [(seen.model, seen.key) for seen in site.second.model_calls] == [("spare", "second-key")] * 2
    assert len(site.first.model_calls) == 1
    for record in recorded(site.proxy, site.session, 2):
        assert (record.call.fallback, record.call.upstream, record.call.model) == (True, site.second.url, "spare")
        assert f"in place of m at {site.first.url}" in notes_of(record)

    assert site.post(session="-other").status_code == 200 and len(site.first.model_calls) == 2
    assert not recorded(site.proxy, f"{site.session}-other")[0].call.fallback


def test_it_is_told_in_the_log_and_in_show_and_compare(site):
    site.first.script = [Fail(503, "Busy"), "Hi"]
    site.post(), site.post(session="-other")
    assert f"session {site.session} goes to spare at {site.second.url}, after 503: Busy" in site.proxy.log
    assert "fallback" in site.proxy.cli("show", site.session).stdout.lower()
    assert "fallback" in site.proxy.cli("compare", site.session, f"{site.session}-other").stderr.lower()


def test_an_unreachable_upstream_is_passed_over_with_the_same_model(site):
    assert site.post(model="lost").status_code == 200 and site.second.model_calls[0].model == "lost"


@pytest.mark.parametrize("failure", [Fail(400, "Nein"), Fail(401), Fail(404), Cut(Say("A long answer"), reset=True)])
def test_a_refusal_or_a_reply_that_has_begun_is_not_sent_elsewhere(site, failure):
    site.first.script = lambda seen: failure
    assert b"error" in site.post().content and site.second.requests == []


def test_a_session_goes_back_if_its_fallback_fails_and_gets_an_error_if_all_do(site):
    site.first.script = [Fail(503), "Hi", Fail(503)]
    site.second.script = ["Hi", Fail(503), Fail(429, "Slow down", {"retry-after": "9"})]
    answers = [site.post() for _ in range(3)]
    assert [answer.status_code for answer in answers] == [200, 200, 429] and answers[2].headers["retry-after"] == "9"
    assert [record.call.fallback for record in recorded(site.proxy, site.session, 3)] == [True, False, False]


def test_show_does_not_say_that_a_fallback_answered_when_all_failed(site):
    site.first.script = site.second.script = lambda seen: Fail(503)
    assert site.post().status_code == 503
    assert "fallback" not in site.proxy.cli("show", site.session).stdout.lower()
    [record] = recorded(site.proxy, site.session)
    assert [attempt.status for attempt in record.detail.attempts] == [503, None, 503]
    assert record.detail.attempts[1].reason == f"m at {site.first.url} failed with 503"


def test_the_stay_ends():
    now = [1000]
    stays = fallback.Fallback(None, None, clock=lambda: now[0])._stays
    stays["key"] = "spare"
    for now[0], stay in [(1001, "spare"), (1001 + fallback.STAY_S, None)]:
        assert stays.get("key") == stay


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"upstreams": {"a": {"url": "http://a", "fallbacks": ["b"]}}}, "'b' is not a configured upstream"),
        ({"upstreams": {"a": {"url": "http://a", "fallbacks": ["a"]}}}, "only with another model"),
        ({"routes": [{"upstream": "offline", "purpose": ["titles"]}]}, "'title'"),
    ],
)
def test_a_wrong_name_is_explained(settings, words):
    with pytest.raises(ValidationError, match=words):
        Settings(**settings)


def test_a_side_call_goes_to_the_cheap_model(site):
    schema = {"type": "object", "properties": {"complexity_reasoning": {}, "complexity_score": {}}}
    config = {"responseMimeType": "application/json", "responseJsonSchema": schema}
    gemini_cli = {"user-agent": "GeminiCLI/0.72.0"}
    site.post("gemini", stream=False, headers=gemini_cli, generationConfig=config).raise_for_status()
    site.post("gemini", headers=gemini_cli, tools=[{"functionDeclarations": [{"name": "f"}]}]).raise_for_status()
    assert [[seen.model for seen in each.model_calls] for each in (site.first, site.second)] == [["m"], ["cheap"]]


@pytest.mark.parametrize("headers", [CLAUDE_CODE, {}], ids=["agent", "SDK"])
@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_search_goes_to_a_provider_that_can_search(site, dialect, headers):
    forced = {"tools": [SEARCH], "tool_choice": {"type": "tool", "name": "web_search"}}
    answer = site.post("messages", model=dialect, stream=False, headers=headers, **forced)
    seen = site.searchers[dialect].model_calls[-1]
    assert answer.json()["content"][0]["text"] == "Found."
    assert seen.hosted_tools or "web_search_options" in seen.body


def test_a_search_with_no_route_is_told_of_them(site):
    answer = site.post("messages", headers=CLAUDE_CODE, tools=[SEARCH])
    assert answer.status_code == 400 and "purpose" in answer.text


def test_the_breaker_bites_on_a_model_with_no_price_and_says_what_it_goes_by():
    with laboratory("--max-cost", 0.01) as lab:
        assert statuses(lab, "new", 2, Usage(100_000, 100), model="claude-opus-19") == [200, 400]
        assert lab.proxy.log.count("estimates its cost as that of claude-opus-") == 1
        assert "it has spent an estimated $" in lab.proxy.log
        assert statuses(lab, "local", 2, Usage(10**6, 100), model="gpt-oss-120b") == [200, 200]
        assert "counts gpt-oss-120b as free" in lab.proxy.log
        lab.agent("unknown", model="unheard-of").user("Hi").send(Fail(500))
        assert "cannot price unheard-of" in lab.proxy.log
