"""The window in each provider's list of models, and lists that come in pages."""

import asyncio
import json
from urllib.parse import parse_qsl, urlsplit

import httpx
import pytest

from proxy.base.inbound import classify
from proxy.base.settings import Settings
from proxy.relay.policy.knowledge import ModelKnowledge
from proxy.relay.upstreams.model_list import ModelList, as_page
from proxy.relay.upstreams.routing import Upstreams
from proxy.relay.upstreams.server_facts import ServerFacts, from_list
from tests.harness import Proxy, Raw, Upstream
from tests.harness.prompts import key_header

WINDOW, CAP = 200_000, 64_000
GOOGLE = "https://generativelanguage.googleapis.com"
NAMES = [f"m{number}" for number in range(45)]


def listing(**entry):
    return {"data": [{"id": "other", "context_length": 4096}, {"id": "m", **entry}]}


LISTS = {
    "Anthropic": (listing(type="model", max_input_tokens=WINDOW, max_tokens=CAP), CAP),
    "Anthropic, by an alias": (listing(id="m-20250929", max_input_tokens=WINDOW, max_tokens=CAP), CAP),
    "Google": ({"models": [{"name": "models/m", "inputTokenLimit": WINDOW, "outputTokenLimit": CAP}]}, CAP),
    "Google, as chat": (listing(id="models/m", context_length=WINDOW), None),
    "Mistral": (listing(max_context_length=WINDOW), None),
    "Mistral, by an alias": (listing(id="m-2508", aliases=["m"], max_context_length=WINDOW), None),
    "Groq": (listing(context_window=WINDOW, max_completion_tokens=CAP), CAP),
    "LiteLLM": (listing(max_input_tokens=WINDOW, max_output_tokens=CAP, max_tokens=WINDOW), CAP),
    "Copilot": (
        listing(capabilities={"limits": {"max_context_window_tokens": 264_000, "max_prompt_tokens": WINDOW}}),
        None,
    ),
    "a bare array": ([{"id": "m", "context_length": WINDOW}], None),
    "max_tokens for the window": (listing(metadata={"context_length": WINDOW}, max_tokens=WINDOW), None),
}


@pytest.mark.parametrize("provider", LISTS)
def test_the_window_is_found_under_each_name(provider):
    doc, cap = LISTS[provider]
    assert from_list(ModelList.on(as_page(json.dumps(doc).encode())), "m") == ServerFacts(WINDOW, cap)


@pytest.mark.parametrize(
    "body", [b"", b"<html>", b"7", b'{"data": [{"id": 7, "aliases": 7}, {"id": "m-2", "aliases": [{}], "meta": 1}]}']
)
def test_a_list_that_does_not_name_the_model_says_nothing(body):
    assert from_list(ModelList.on(as_page(body)), "m") == ServerFacts()


def page_of(dialect, query):
    """Twenty at a time."""
    cursor = query.get({"messages": "after_id", "chat": "after", "gemini": "pageToken"}[dialect])
    start = NAMES.index(cursor) + 1 if cursor else 0
    names = NAMES[start : start + 20]
    has_more = names[-1] != NAMES[-1]
    if dialect == "gemini":
        entries = [{"name": f"models/{name}", "inputTokenLimit": WINDOW} for name in names]
        return {"models": entries, "nextPageToken": names[-1] if has_more else ""}
    page = {"data": [{"id": name, "max_input_tokens": WINDOW} for name in names], "has_more": has_more}
    return page | ({"last_id": names[-1]} if dialect == "messages" else {"object": "list"})


class Paged(Upstream):
    ignores_queries = False

    def choose(self, seen):
        query = {} if self.ignores_queries else dict(parse_qsl(urlsplit(seen.path).query))
        return Raw(json.dumps(page_of(self.dialect, query)), content_type="application/json")


def listed_for_another_dialect(upstream, *flags):
    with Proxy("--upstream", upstream.url, "--upstream-dialect", upstream.dialect, *flags) as proxy:
        client = "messages" if upstream.dialect == "chat" else "chat"
        entries = httpx.get(f"{proxy.url}/v1/models", headers=key_header(client, "k"), trust_env=False).json()["data"]
    return {entry["id"]: entry.get("context_length") or entry.get("max_input_tokens") for entry in entries}


@pytest.mark.slow(keep=1)
@pytest.mark.parametrize("dialect", ["messages", "gemini", "chat"])
def test_every_page_is_read(dialect):
    with Paged(dialect) as upstream:
        assert listed_for_another_dialect(upstream) == dict.fromkeys(NAMES, WINDOW)
        assert listed_for_another_dialect(upstream, "--model", NAMES[-1]) == {NAMES[-1]: WINDOW}


def test_a_server_that_repeats_its_first_page_is_asked_twice():
    with Paged("messages") as upstream:
        upstream.ignores_queries = True
        assert list(listed_for_another_dialect(upstream)) == NAMES[:20]
    assert len(upstream.requests) == 2


class VendorStandIn:
    """In place of the HTTP client, so that a vendor's URL is only looked at."""

    status = 200

    def __init__(self, doc):
        self.urls, self.body = [], json.dumps(doc).encode()

    async def send(self, request):
        self.urls.append(request.url)
        return self

    async def read(self):
        body, self.body = self.body, b""
        return body

    async def close(self):
        pass


@pytest.mark.parametrize(
    ("vendor", "upstream", "urls"),
    [
        ("Anthropic", "https://api.anthropic.com", ["https://api.anthropic.com/v1/models"]),
        ("Google", GOOGLE, [f"{GOOGLE}/v1beta/models"]),
        ("Anthropic", None, []),
    ],
)
def test_a_vendors_own_list_is_read_if_the_user_has_named_it(vendor, upstream, urls):
    inbound = classify("POST", "/v1/responses", "", {}, "")
    destination = Upstreams(Settings.model_construct(upstream=upstream)).choose(inbound.dialect, inbound.route, "m")
    client = VendorStandIn(LISTS[vendor][0])
    facts = asyncio.run(ModelKnowledge(client, None).facts(destination, inbound))
    assert (client.urls, facts.window) == (urls, WINDOW if urls else None)
