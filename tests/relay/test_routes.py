"""Paths, keys, model names, and the routes that are not for a reply."""

import json

import jsonschema
import pytest

from proxy.base.inbound import classify
from proxy.base.settings import Settings
from proxy.relay.upstreams.routing import Upstreams
from shims.dialect import Route
from tests.harness import DIALECTS, Proxy, Raw, Upstream
from tests.harness.prompts import KEY_HEADERS, body_of, key_header, path_of
from tests.harness.sdks import Gemini
from tests.relay.lab import ROUTES, archive_of, notes_of, recorded

COUNT_PATHS = {
    "gemini": "/v1beta/models/{model}:countTokens",
    "messages": "/v1/messages/count_tokens?beta=true",
    "responses": "/v1/responses/input_tokens",
}


def settings(**values):
    return Settings.model_construct(**values)  # without the environment of whoever runs the tests


@pytest.mark.parametrize(
    ("path", "url"),
    [
        ("/v1/chat/completions", "https://api.openai.com/v1/chat/completions"),
        ("/v1/responses", "https://api.openai.com/v1/responses"),
        ("/v1/messages", "https://api.anthropic.com/v1/messages"),
        ("/v1beta/models/m:generateContent", "https://generativelanguage.googleapis.com{}"),
        ("/v1beta1/publishers/google/models/m:generateContent", "https://aiplatform.googleapis.com{}"),
    ],
)
def test_with_no_upstream_each_dialect_goes_to_its_vendor_with_the_clients_key(path, url):
    inbound = classify("POST", f"/s/x{path}", "", {}, "")
    upstream = Upstreams(settings(), "not-for-vendors").choose(inbound.dialect, inbound.route, "m").upstream
    assert (upstream.address(inbound.route, []), upstream.key) == (url.format(path), None)


@pytest.mark.parametrize(
    ("dialect", "base", "url"),
    [
        *(("chat", base, "/v1/chat/completions") for base in ("", "/", "/v1", "/v1/", "/v1/chat/completions")),
        ("chat", "/openai", "/openai/v1/chat/completions"),
        ("chat", "/v1beta/openai/", "/v1beta/openai/chat/completions"),
        ("chat", "/openai/deployments/d?api-version=1", "/openai/deployments/d/chat/completions?api-version=1"),
        *(("messages", base, "/anthropic/v1/messages") for base in ("/anthropic", "/anthropic/v1/")),
        ("responses", "/v1", "/v1/responses"),
        ("gemini", "", "/v1beta/models/m:generateContent"),
        ("gemini", "/v1/projects/p/locations/l/publishers/google", "{}/models/m:generateContent"),
    ],
)
def test_a_base_url_is_taken_as_its_sdk_takes_it(dialect, base, url):
    upstream = Upstreams(settings(upstream=f"http://host{base}", upstream_dialect=dialect)).default
    assert upstream.address(Route("generate", model="m", shape="whole"), []) == "http://host" + url.format(base)


def test_azure_gets_its_key_in_its_own_header():
    upstream = Upstreams(settings(upstream="https://lab.openai.azure.com/openai/v1")).default
    headers = upstream.request_headers(classify("POST", "/v1/messages", "", {"x-api-key": "k"}, ""), tap=False)
    assert headers["api-key"] == "k" and "authorization" not in headers


@pytest.mark.parametrize(("client", "upstream"), ROUTES)
def test_the_clients_key_moves_to_where_the_upstream_looks(lab, client, upstream):
    vendor = lab.script(upstream, "Hi")
    lab.post(client, upstream, headers=key_header(client, "sk-client-0123456789"))
    [seen] = vendor.requests
    assert seen.key == "sk-client-0123456789"
    assert [name for name, value in seen.headers.items() if "sk-client" in value] == [KEY_HEADERS[upstream]]
    assert "sk-client" not in str(lab.record)


@pytest.mark.parametrize("upstream", ["chat", "gemini"])
def test_a_key_in_the_query_becomes_a_header(lab, upstream):
    vendor = lab.script(upstream, "Hi")
    lab.http.post(lab.url(path_of("gemini", lab.model(upstream))) + "?key=AIza0123456789", json=body_of("gemini"))
    assert vendor.requests[0].key == "AIza0123456789" and "AIza" not in vendor.requests[0].path + str(lab.record)


@pytest.mark.parametrize("dialect", ["chat", "gemini"])
def test_a_named_model_and_key_replace_the_clients_on_every_route(lab, dialect):
    with (
        Upstream(dialect, lambda seen: "Hi", key="sk-ours-0123456789") as upstream,
        Proxy(
            *(
                "--upstream",
                upstream.url,
                "--upstream-dialect",
                dialect,
                "--model",
                "org/pinned:7b",
                "--session",
                "pin",
            ),
            env={"SHIMTAP_UPSTREAM_KEY": "sk-ours-0123456789"},
        ) as proxy,
    ):
        for client in DIALECTS:
            url, headers = proxy.url + path_of(client, "asked"), key_header(client, "theirs")
            lab.http.post(url, json=body_of(client, "asked"), headers=headers).raise_for_status()
        assert [entry["id"] for entry in lab.http.get(f"{proxy.url}/v1/models").json()["data"]] == ["org/pinned:7b"]
        calls = [record.call for record in recorded(proxy, "pin")]
    assert [seen.model for seen in upstream.requests] == ["org/pinned:7b"] * 4
    assert not any("theirs" in str(seen.headers) for seen in upstream.requests)
    assert [(call.requested_model, call.model) for call in calls[:4]] == [("asked", "org/pinned:7b")] * 4


@pytest.mark.kind(43)
@pytest.mark.parametrize("upstream", ["chat", "gemini"])
@pytest.mark.parametrize(
    "prefix",
    ["/v1beta", "/v1", "/gateway/v1beta", "/v1beta1/publishers/google", "/v1/projects/p/locations/l/publishers/google"],
)
def test_gemini_paths_with_any_model_name_and_a_streamed_array(lab, upstream, prefix):
    vendor, model = lab.script(upstream, "Hi there"), f"org/m:7b-{lab.model(upstream)}"
    chunks = lab.http.post(lab.url(f"{prefix}/models/{model}:streamGenerateContent"), json=body_of("gemini")).json()
    assert "".join(chunk["candidates"][0]["content"]["parts"][0]["text"] for chunk in chunks) == "Hi there"
    assert vendor.requests[0].model == model


def test_googles_sdk_works_in_vertex_mode(lab):
    lab.script("chat", "Hi")
    assert Gemini(lab.url(""), vertexai=True).ask(lab.model("chat"), stream=True).text == "Hi"


@pytest.mark.kind(43)
@pytest.mark.parametrize("upstream", DIALECTS)
@pytest.mark.parametrize("client", COUNT_PATHS)
def test_tokens_are_counted_by_the_upstream_or_marked_as_an_estimate(lab, client, upstream):
    model = lab.model(upstream)
    body = {key: value for key, value in body_of(client, model).items() if key != "max_tokens"}
    answer = lab.http.post(lab.url(COUNT_PATHS[client].format(model=model)), json=body)
    count = answer.json()["totalTokens" if client == "gemini" else "input_tokens"]
    assert lab.upstreams[upstream].refusals == []
    assert 0 < count < 100 if upstream == "chat" else count == Upstream.COUNT
    assert (lab.record.call.kind, "estimated" in notes_of(lab.record)) == ("count", upstream == "chat")


@pytest.fixture(scope="module", params=["chat", "gemini"])
def single(request):
    with (
        Upstream(request.param) as upstream,
        Proxy("--upstream", upstream.url, "--upstream-dialect", request.param) as proxy,
    ):
        yield upstream, proxy


@pytest.mark.parametrize("client", ["gemini", "chat", "messages"])
def test_each_sdk_lists_the_upstreams_models(single, sdks, client):
    models = type(sdks[client])(single[1].url)
    names = [getattr(model, "id", None) or model.name for model in models.client.models.list()]
    assert [name.removeprefix("models/") for name in names] == list(Upstream.MODELS)


def test_other_routes_pass_only_to_the_same_dialect(single, lab):
    upstream, proxy = single
    for client, path in (("chat", "/v1/embeddings?a=1"), ("gemini", "/v1beta/models/m:embedContent")):
        upstream.script = [Raw(b"\x00vector", 201, "application/octet-stream")]
        answer = lab.http.post(proxy.url + path, content=b"\xffinput", headers=key_header(client, "dummy"))
        if client == upstream.dialect:
            assert (answer.status_code, answer.content) == (201, b"\x00vector")
            assert (upstream.requests[-1].path, upstream.requests[-1].raw) == (path, b"\xffinput")
        else:
            assert answer.status_code == 404 and "does not translate" in answer.json()["error"]["message"]
            assert ("status" in answer.json()["error"]) == (client == "gemini")


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("client", DIALECTS)
def test_offline_gives_a_marked_reply(lab, sdks, client, stream):
    assert sdks[client].ask("any", stream).text.startswith("[shimtap offline]")
    [call] = archive_of(lab.proxy).find_calls(latest=1)
    assert (call.source, call.input_tokens) == ("offline", None)


@pytest.mark.parametrize(
    "schema",
    [
        {"type": "integer", "minimum": 1, "maximum": 100},
        {"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 1},
        {"type": "integer", "exclusiveMaximum": -3, "multipleOf": 5},
        {"type": "string", "enum": ["user", "model"]},
        {"type": ["string", "null"], "maxLength": 3},
        {"type": "array", "items": {"type": "boolean"}, "minItems": 2},
        {"type": "array", "items": {"enum": ["a", "b", "c"]}, "minItems": 2, "uniqueItems": True},
        {"type": "array", "items": {"type": "string"}, "minItems": 2, "uniqueItems": True},
        {"anyOf": [{"$ref": "#"}, {"const": 4}]},
        {"allOf": [{"properties": {name: {"type": "null"}}, "required": [name]} for name in "ab"]},
    ],
    ids=str,
)
def test_an_offline_reply_is_valid_for_the_schema(lab, schema):
    schema = {"type": "object", "properties": {"x": schema}, "required": ["x"], "additionalProperties": False}
    config = {"responseMimeType": "application/json", "responseJsonSchema": schema}
    [part] = lab.post("gemini", "offline", generationConfig=config).json()["candidates"][0]["content"]["parts"]
    jsonschema.validate(json.loads(part["text"]), schema)
