"""How a provider learns which calls belong together: `prompt_cache_key`, or a header."""

from contextlib import contextmanager
from uuid import UUID

import httpx
import pytest

from tests.harness import Proxy, Upstream
from tests.harness.prompts import body_of, path_of
from tests.providers.scenes import agentlike, attempts_of, refusing
from tests.relay.lab import notes_of

KEY = "prompt_cache_key"


@contextmanager
def provider(table, dialect="chat"):
    """Gives a function that makes a call in a session, and returns what the upstream saw."""

    def call(session, client="messages", headers=None, **fields):
        url = f"{proxy.url}/s/{session}{path_of(client)}"
        httpx.post(url, json=body_of(client) | fields, headers=headers, trust_env=False).raise_for_status()
        return upstream.model_calls[-1]

    with Upstream(dialect, lambda seen: "Hi", fields=["random_seed"]) as upstream:
        proxy = Proxy("--config", "config.toml", "--upstream", "it")
        config = f'[upstreams.it]\nurl = "{upstream.url}"\ndialect = "{dialect}"\n{table}\n'
        (proxy.folder / "config.toml").write_text(config)
        with proxy:
            yield call


@pytest.mark.parametrize(
    ("profile", "dialect"), [("openai", "responses"), ("azure", "chat"), ("mistral", "chat"), ("xai", "responses")]
)
def test_a_translation_has_one_key_for_each_session(profile, dialect):
    with provider(f'profile = "{profile}"', dialect) as call:
        first, again, other = (call(session).body[KEY] for session in ("secret-plan", "secret-plan", "other"))
        assert first == again != other and "secret" not in first and len(first) <= 64
        another_dialect = "chat" if dialect == "responses" else "responses"
        assert call("s", another_dialect, prompt_cache_key="theirs").body[KEY] == "theirs"


def test_a_tap_gets_none_and_the_user_can_refuse_it():
    with provider('profile = "openai"') as call:
        assert KEY not in call("s", "chat").body
    with provider(f'profile = "openai"\nrefused = ["{KEY}"]') as call:
        assert KEY not in call("s").body


def test_any_upstream_with_the_field_gets_the_clients_own_key_and_no_other(lab):
    vendor = lab.script("chat", lambda seen: "Hi")
    assert attempts_of(lab, vendor, "responses", prompt_cache_key="codex-1")[0].body[KEY] == "codex-1"
    assert KEY not in notes_of(lab.record)
    assert len(attempts_of(lab, vendor, "responses", prompt_cache_key="k" * 72)[0].body[KEY]) == 64
    assert KEY not in attempts_of(lab, vendor, "responses")[0].body
    attempts_of(lab, lab.script("messages", "Hi"), "responses", prompt_cache_key="codex-1")
    assert f"dropped: field {KEY}" in notes_of(lab.records(count=4)[-1])


@pytest.mark.parametrize("words", [f"property '{KEY}' is unsupported", "Bad request"])
def test_an_upstream_that_refuses_the_key_loses_nothing_that_the_model_sees(lab, words):
    vendor = lab.script("chat", refusing(lambda seen: KEY in seen.body, words))
    tool = {"type": "function", "name": "read", "parameters": agentlike()["tools"][0]["input_schema"]}
    fields = {KEY: "codex-1", "tools": [tool], "reasoning": {"effort": "high"}}
    refused, accepted = attempts_of(lab, vendor, "responses", **fields)
    assert (accepted.tools, accepted.body["reasoning_effort"]) == (refused.tools, "high")


@pytest.mark.parametrize(
    ("table", "name"),
    [
        ('profile = "opencode"', "x-opencode-session"),
        ('profile = "xai"', "x-grok-conv-id"),
        ('headers = { X-Affinity = "{session}" }', "x-affinity"),
    ],
)
def test_a_header_holds_an_id_of_the_session_on_taps_too(table, name):
    with provider(table) as call:
        calls = [call("größe"), call("größe", "chat"), call("other")]
        first, again, other = (UUID(seen.headers[name]) for seen in calls)
    assert first == again != other


def test_a_taps_own_header_comes_before_the_profiles():
    with provider('profile = "opencode"') as call:
        assert call("s", "chat", {"x-opencode-session": "theirs"}).headers["x-opencode-session"] == "theirs"
