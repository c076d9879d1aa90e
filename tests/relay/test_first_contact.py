"""What a new user meets first: a model that the server lacks, and side calls that only cost time."""

import json
from contextlib import contextmanager

import httpx
import pytest

from tests.commands import User
from tests.harness import Fail, Proxy, Upstream, scripted_servers
from tests.harness.prompts import body_of, path_of
from tests.relay.lab import notes_of, recorded
from tests.servers.asking import filler

GEMINI_CLI = {"user-agent": "GeminiCLI/0.72.0/m"}
SCORE = {"type": "OBJECT", "properties": {"complexity_score": {"type": "INTEGER"}}, "required": ["complexity_score"]}
CLASSIFIER = {"generationConfig": {"responseMimeType": "application/json", "responseJsonSchema": SCORE}}


def post(proxy, client, model="m", headers=None, **fields):
    body = body_of(client, model) | fields
    return httpx.post(f"{proxy.url}/s/s{path_of(client, model)}", json=body, headers=headers, trust_env=False)


@pytest.mark.parametrize(
    ("upstream", "status", "words"),
    [
        ("chat", 404, "The model `{}` does not exist."),
        ("chat", 400, "/chat/completions: Invalid model name passed in model={}."),
        ("chat", 400, "{} is not a valid model ID"),
        ("responses", 400, "The requested model '{}' does not exist."),
        ("messages", 404, "model: {}"),
        ("gemini", 404, "models/{} is not found for API version v1beta"),
    ],
)
@pytest.mark.parametrize("client", ["chat", "messages"])
def test_each_servers_words_for_a_missing_model_get_its_list(lab, client, upstream, status, words):
    vendor = lab.script(upstream, lambda seen: Fail(status, words.format(seen.model)))
    answer = lab.post(client, upstream)
    assert (answer.status_code, len(vendor.model_calls)) == (status, 1)
    assert "It has scripted, org/scripted:7b. Name one with shimtap's --model" in answer.json()["error"]["message"]


@pytest.mark.parametrize(("model", "words"), [("m", "404 page not found"), ("scripted", "model 'scripted' not found")])
def test_an_error_that_the_list_does_not_explain_is_left_as_it_is(model, words):
    with Upstream("chat", [Fail(404, words)]) as upstream, Proxy("--upstream", upstream.url) as proxy:
        assert post(proxy, "chat", model).json()["error"]["message"] == words


def test_an_agent_is_stopped_by_a_server_that_has_no_model_at_all():
    with Upstream("chat", [Fail(400, "Model Not Exist")]) as upstream, Proxy("--upstream", upstream.url) as proxy:
        upstream.MODELS = []
        answer = post(proxy, "gemini", headers=GEMINI_CLI)
    assert answer.headers["x-should-retry"] == "false" and "has no model 'm'. It lists none." in answer.text


def test_of_a_long_list_the_nearest_names_are_given():
    with (
        Upstream("chat", [Fail(404, "no such model: qwen-coder")]) as upstream,
        Proxy("--upstream", upstream.url) as proxy,
    ):
        upstream.MODELS = [*(f"vendor/model-{number}" for number in range(400)), "qwen3-coder"]
        message = post(proxy, "chat", "qwen-coder").json()["error"]["message"]
    assert "It has qwen3-coder, " in message and "and 389 more" in message


def test_doctor_names_the_models_when_none_is_named(tmp_path):
    with scripted_servers.Ollama(65_536) as server:
        first, *_ = json.loads(User(tmp_path)("doctor", "--upstream", server.url, "--json").stdout)
    assert first["detail"].endswith("for --model it has tooled:latest, small:latest")


@pytest.mark.parametrize(("tokens", "status"), [(1, 500), (4000, 500), (7000, 400)])
@pytest.mark.parametrize("theirs", [400, 500])
def test_a_full_cache_is_an_overflow_only_of_a_request_that_nearly_fills_it(theirs, tokens, status):
    with Upstream("chat", [Fail(theirs, "Context size has been exceeded.")]) as upstream:
        with Proxy("--upstream", upstream.url, "--context-window", 8192) as proxy:
            answer = post(proxy, "responses", input=f"hi {filler(tokens)}")
        assert (answer.status_code, "context_length_exceeded" in answer.text) == (status, status == 400)


@contextmanager
def routed(routes, *flags):
    with Upstream("chat", lambda seen: '{"complexity_score": 90}') as upstream:
        proxy = Proxy("--config", "config.toml", *flags)
        tables = [f'[[routes]]\nupstream = "it"\n{route}\n' for route in routes]
        (proxy.folder / "config.toml").write_text(
            "".join([f'upstream = "it"\n[upstreams.it]\nurl = "{upstream.url}"\n', *tables])
        )
        with proxy:
            yield upstream, proxy


@pytest.mark.parametrize(
    ("routes", "flags", "is_local"),
    [
        ([], ["--model", "one"], True),
        ([], [], False),
        (['upstream_model = "one"'], [], True),
        (['purpose = "title"\nupstream_model = "cheap"', 'upstream_model = "one"'], [], True),
        (['model = "*pro*"\nupstream_model = "big"', 'upstream_model = "small"'], [], False),
        (['model = "*pro*"\nupstream_model = "big"', 'upstream_model = "small"'], ["--model", "one"], True),
        (['model = "*pro*"\nupstream_model = "big"'], [], False),
        (['purpose = "main"\nupstream_model = "one"'], [], False),
        (['purpose = "classifier"\nupstream_model = "cheap"'], ["--model", "one"], False),
    ],
)
def test_the_classifier_is_answered_locally_only_if_its_choice_cannot_matter(routes, flags, is_local):
    with routed(routes, *flags) as (upstream, proxy):
        answer = post(proxy, "gemini", headers=GEMINI_CLI, **CLASSIFIER).json()
        [record] = recorded(proxy, "s")
    assert 1 <= json.loads(answer["candidates"][0]["content"]["parts"][0]["text"])["complexity_score"] <= 100
    assert (record.call.source == "local", "locally" in notes_of(record)) == (is_local, is_local)
    assert len(upstream.model_calls) == (not is_local)


@pytest.mark.parametrize(("kind", "source"), [("LlamaCpp", "local"), ("LlamaCppRouter", "live")])
def test_so_it_is_on_a_server_that_answers_every_name_with_one_model(kind, source):
    with getattr(scripted_servers, kind)(8192) as server, Proxy("--upstream", server.url) as proxy:
        post(proxy, "gemini", "small", GEMINI_CLI, **CLASSIFIER).raise_for_status()
        assert recorded(proxy, "s")[0].call.source == source


def test_another_clients_call_with_that_schema_goes_to_the_model():
    with routed([], "--model", "one") as (upstream, proxy):
        assert "90" in post(proxy, "gemini", **CLASSIFIER).text and upstream.model_calls


def test_a_local_answer_spends_no_budget_leaves_no_gap_in_the_totals_and_is_replayed():
    def session(proxy):
        return [post(proxy, "gemini", headers=GEMINI_CLI, **fields).raise_for_status() for fields in (CLASSIFIER, {})]

    with routed([], "--model", "one", "--max-calls", 1) as (_, proxy):
        live = session(proxy)
        summary = proxy.json("show", "s")["summary"]
    assert (summary["calls_without_usage"], summary["incomplete_calls"], summary["input_tokens"]) == (0, 0, 120)
    assert proxy.cli("export", "s", "-o", "s.jsonl").returncode == 0
    with Proxy("--replay", proxy.folder / "s.jsonl") as replaying:
        assert [answer.content for answer in session(replaying)] == [answer.content for answer in live]


def test_a_recording_in_which_a_model_answered_the_classifier_still_plays_that_answer():
    with routed([]) as (_, proxy):
        post(proxy, "gemini", headers=GEMINI_CLI, **CLASSIFIER).raise_for_status()
    with Proxy("--replay", "s", "--upstream", "offline", "--model", "one", db=proxy.db) as replaying:
        assert "90" in post(replaying, "gemini", headers=GEMINI_CLI, **CLASSIFIER).text


def test_a_call_with_a_login_keeps_its_own_model_and_so_its_classifier():
    output = {"format": {"type": "json_schema", "schema": {"properties": {"complexity_score": {"type": "integer"}}}}}
    flags = ("--upstream-dialect", "messages", "--model", "one", "--forward-login")
    with Upstream("messages", ["{}"], strict=False) as gateway, Proxy("--upstream", gateway.url, *flags) as proxy:
        login = GEMINI_CLI | {"authorization": "Bearer sk-ant-oat01-made-up"}
        post(proxy, "messages", headers=login, output_config=output).raise_for_status()
        [record] = recorded(proxy, "s")
    assert (record.call.purpose, record.call.source, record.call.model) == ("classifier", "live", "m")
