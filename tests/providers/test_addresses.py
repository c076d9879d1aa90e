"""Dialects, URLs and key headers of the providers. These are checked as values, and nothing is called."""

import re
import tomllib

import pytest

from proxy.base.inbound import classify
from proxy.base.settings import Settings
from proxy.relay.upstreams.routing import Upstreams
from shims.dialect import Route
from tests.harness.environment import ROOT
from tests.harness.prompts import key_header, path_of

AZURE = "https://lab.openai.azure.com"
VERTEX = "https://us-central1-aiplatform.googleapis.com"
PROJECT = "/v1/projects/p/locations/us-central1"
STUDIO = "https://generativelanguage.googleapis.com"


def upstream_for(client="gemini", path=None, key="client-key", **settings):
    inbound = classify("POST", path or path_of(client), "", key_header(client, key), "peer")
    return Upstreams(Settings(**settings)).choose(inbound.dialect, inbound.route, "m").upstream, inbound


@pytest.mark.parametrize(
    ("base", "named", "dialect", "url"),
    [
        ("https://api.anthropic.com", None, "messages", "https://api.anthropic.com/v1/messages"),
        ("https://api.anthropic.com/v1", "chat", "chat", "https://api.anthropic.com/v1/chat/completions"),
        ("https://api.openai.com/v1", None, "responses", "https://api.openai.com/v1/responses"),
        ("https://eu.api.openai.com", None, "responses", "https://eu.api.openai.com/v1/responses"),
        ("https://api.openai.com/v1", "chat", "chat", "https://api.openai.com/v1/chat/completions"),
        ("https://api.deepseek.com/anthropic", None, "messages", "https://api.deepseek.com/anthropic/v1/messages"),
        ("https://api.groq.com", None, "chat", "https://api.groq.com/openai/v1/chat/completions"),
        ("https://openrouter.ai", None, "chat", "https://openrouter.ai/api/v1/chat/completions"),
        ("http://box:8000/v1/responses", None, "responses", "http://box:8000/v1/responses"),
        ("http://box:8000", None, "chat", "http://box:8000/v1/chat/completions"),
        (AZURE, None, "chat", f"{AZURE}/openai/v1/chat/completions"),
        (AZURE, "messages", "messages", f"{AZURE}/anthropic/v1/messages"),
        (STUDIO, None, "gemini", f"{STUDIO}/v1beta/models/m:generateContent"),
        (STUDIO, "chat", "chat", f"{STUDIO}/v1beta/openai/chat/completions"),
        (f"{STUDIO}/v1beta/openai/", None, "chat", f"{STUDIO}/v1beta/openai/chat/completions"),
        (VERTEX, None, "gemini", f"{VERTEX}/v1beta1/publishers/google/models/m:generateContent"),
        (VERTEX + PROJECT, None, "gemini", f"{VERTEX}{PROJECT}/publishers/google/models/m:generateContent"),
        (f"{VERTEX}{PROJECT}/endpoints/openapi", None, "chat", f"{VERTEX}{PROJECT}/endpoints/openapi/chat/completions"),
    ],
)
def test_a_base_url_gives_its_dialect_and_full_address(base, named, dialect, url):
    upstream, _ = upstream_for(upstream=base, upstream_dialect=named)
    assert (upstream.dialect.name, upstream.address(Route("generate", "", "m", "whole"), [])) == (dialect, url)


@pytest.mark.parametrize(
    ("base", "version", "path"),
    [
        ("/openai/responses", "2025-04-01-preview", "/openai/responses"),
        ("/openai/v1/responses", "preview", "/openai/v1/responses"),
        ("", "2024-10-21", "/openai/deployments/m/chat/completions"),
        ("/openai/deployments/d", "2024-10-21", "/openai/deployments/d/chat/completions"),
    ],
)
def test_azures_dated_versions_have_no_v1(base, version, path):
    upstream, _ = upstream_for(upstream=f"{AZURE}{base}?api-version={version}")
    assert upstream.address(Route("generate", "", "m", "whole"), []) == f"{AZURE}{path}?api-version={version}"


def test_a_chat_client_keeps_its_tap_on_openai():
    upstream, _ = upstream_for("chat", upstream="https://eu.api.openai.com/v1")
    assert (upstream.dialect.name, upstream.profile.name) == ("chat", "openai")


@pytest.mark.parametrize(
    ("location", "host"),
    [
        ("europe-west4", "europe-west4-aiplatform.googleapis.com"),
        ("eu", "aiplatform.eu.rep.googleapis.com"),
        ("global", "aiplatform.googleapis.com"),
        ("elsewhere.example", "aiplatform.googleapis.com"),
    ],
)
def test_a_vertex_client_goes_to_its_own_region(location, host):
    path = f"/v1/projects/p/locations/{location}/publishers/google/models/m:generateContent"
    upstream, inbound = upstream_for(path=path)
    assert upstream.address(inbound.route, []) == f"https://{host}{path}"


@pytest.mark.parametrize("tap", [False, True])
@pytest.mark.parametrize(
    ("settings", "key", "expected"),
    [
        ({"upstream": AZURE}, "k", {"api-key": "k"}),
        ({"upstream": AZURE}, "eyJhbGc.eyJzdWI.sig", {"authorization": "Bearer eyJhbGc.eyJzdWI.sig"}),
        ({"upstream": f"{AZURE}/anthropic"}, "k", {"x-api-key": "k"}),
        ({"upstream": "https://ollama.com", "upstream_dialect": "messages"}, "k", {"authorization": "Bearer k"}),
        ({"upstream": VERTEX}, "AQ.k", {"x-goog-api-key": "AQ.k"}),
        ({"upstream": VERTEX}, "ya29.k", {"authorization": "Bearer ya29.k"}),
        ({"upstream": VERTEX, "key_header": "Authorization"}, "k", {"authorization": "Bearer k"}),
        ({"upstream": "http://box", "key_header": "X-Token"}, "k", {"x-token": "k"}),
    ],
)
def test_the_key_goes_in_the_header_that_the_provider_reads(settings, key, expected, tap):
    upstream, inbound = upstream_for("messages", upstream_key=key, **settings)
    headers = upstream.request_headers(inbound, tap=tap)
    assert {name: value for name, value in headers.items() if value.endswith((key, "client-key"))} == expected


def test_the_configs_in_the_manual_are_valid_and_reach_each_provider_in_its_own_dialect(monkeypatch):
    page = (ROOT / "docs/reference/providers.md").read_text(encoding="utf-8")
    ready, with_fallbacks, routes = map(tomllib.loads, re.findall(r"```toml\n(.*?)```", page, re.DOTALL))
    upstreams = ready["upstreams"] | with_fallbacks["upstreams"] | {"local": {"url": "http://localhost:11434"}}
    for table in ready["upstreams"].values():
        monkeypatch.setenv(table["key_env"], "dummy")
    chosen = {name: upstream_for(upstream=name, upstreams=upstreams, **routes)[0] for name in ready["upstreams"]}
    assert [(upstream.dialect.name, upstream.profile.name) for upstream in chosen.values()] == [
        ("responses", "openai"),
        ("messages", "anthropic"),
        ("gemini", "gemini"),
        ("chat", "openrouter"),
        ("chat", "deepseek"),
    ]
