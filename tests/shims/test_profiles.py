"""Each provider's rules, in a translation and in a tap."""

import pytest

from shims.notes import Notes
from shims.profile import PROFILES, Profile, profile_for
from shims.registry import DIALECTS
from tests.harness.environment import ROOT
from tests.shims.conversations import USER, calling, chat, gemini, result, tool_result, tool_use
from tests.shims.pipeline import translate

THINKING = {"type": "thinking", "thinking": "Hmm.", "signature": ""}


def tapped(dialect, doc, profile):
    doc = dict(doc)
    DIALECTS[dialect].patch(doc, PROFILES[profile], lambda seal: False, Notes())
    return doc


@pytest.mark.parametrize(
    ("host", "name"),
    [
        ("api.openai.com:443", "openai"),
        ("lab.openai.azure.com", "azure"),
        ("api.anthropic.com", "anthropic"),
        ("API.DeepSeek.com", "deepseek"),
        ("openrouter.ai", "openrouter"),
        ("api.groq.com", "groq"),
        ("api.cerebras.ai", "cerebras"),
        ("codestral.mistral.ai", "mistral"),
        ("api.x.ai", "xai"),
        ("generativelanguage.googleapis.com", "gemini"),
        ("127.0.0.1:11434", "ollama"),
        ("127.0.0.1:8000", "generic"),
        ("api.openai.com.example", "generic"),
    ],
)
def test_the_host_chooses_the_profile(host, name):
    assert profile_for(host, "chat").name == name


def test_a_field_that_the_chat_endpoint_refuses_is_still_sent_in_other_dialects():
    assert profile_for("generativelanguage.googleapis.com", "chat").refused == {"seed"}
    assert not profile_for("generativelanguage.googleapis.com", "gemini").refused
    assert not profile_for("api.deepseek.com", "responses").refused


@pytest.mark.kind(20, 21)
@pytest.mark.parametrize(
    ("profile", "field"),
    [
        *((name, "reasoning_content") for name in ("deepseek", "llama.cpp")),
        *((name, "reasoning") for name in ("cerebras", "ollama", "vllm")),
        *((name, None) for name in ("openai", "groq")),
    ],
)
def test_earlier_reasoning_goes_where_the_provider_takes_it(profile, field):
    translated = translate("messages", "chat", chat(tool_use(THINKING), tool_result()), profile).body
    passed = tapped("chat", chat(calling("a", reasoning_content="Hmm."), result("a")), profile)
    for body in (translated, passed):
        assert [key for key, value in body["messages"][1].items() if value == "Hmm."] == ([field] if field else [])


@pytest.mark.kind(20)
def test_deepseek_gets_the_field_on_turns_that_had_no_reasoning():
    doc = chat(calling("a"), result("a"), {"role": "assistant", "content": "Done."}, USER)
    for body in (translate("chat", "chat", doc, "deepseek").body, tapped("chat", doc, "deepseek")):
        assert [message.get("reasoning_content") for message in body["messages"]] == [None, "", None, "", None]


def test_deepseek_gets_a_schema_in_words():
    config = {"responseMimeType": "application/json", "responseJsonSchema": {"required": ["score"]}}
    sent = translate("gemini", "chat", gemini(generationConfig=config), "deepseek")
    assert sent.body["response_format"] == {"type": "json_object"}
    assert "JSON" in sent.seen.system and "score" in sent.seen.system


@pytest.mark.kind(19)
@pytest.mark.parametrize("profile", PROFILES)
def test_only_googles_chat_endpoint_gets_the_placeholder_signature(profile):
    doc = chat(calling("a", "b"), result("a"), result("b"))
    for body in (translate("chat", "chat", doc, profile).body, tapped("chat", doc, profile)):
        assert str(body).count("skip_thought_signature_validator") == (profile == "gemini")


@pytest.mark.kind(22)
def test_anthropic_is_not_sent_unsigned_thinking():
    doc = chat(tool_use(THINKING), tool_result())
    assert tapped("messages", doc, "anthropic") == chat(tool_use(), tool_result())
    assert tapped("messages", doc, "generic") == doc


@pytest.mark.kind(30)
@pytest.mark.parametrize("profile", PROFILES)
def test_the_output_cap_has_the_providers_name(profile):
    field = "max_completion_tokens" if profile in ("openai", "azure", "groq") else "max_tokens"
    for body in (
        translate("messages", "chat", chat(max_tokens=99), profile).body,
        tapped("chat", chat(max_tokens=99), profile),
    ):
        assert [key for key, value in body.items() if value == 99] == [field]


@pytest.mark.kind(30)
def test_a_cap_above_the_limit_is_clamped():
    sent = translate("messages", "chat", chat(max_tokens=32000), Profile(max_output_tokens=16384))
    assert sent.seen.max_tokens == 16384 and "clamped: output cap from 32000 to 16384" in sent.notes


def test_every_profile_is_documented():
    page = (ROOT / "docs/reference/providers.md").read_text(encoding="utf-8")
    assert [name for name in PROFILES if f"`{name}`" not in page] == []
