"""What each launcher tells its agent. No agent runs here."""

import json
from base64 import b64decode
from dataclasses import replace

import pytest

from proxy.agents import AGENTS
from proxy.agents.launching import Endpoint, Recorded, Window, Wiring
from proxy.agents.transcript import allowance_used
from proxy.runner.commands import agent_of, launch_in
from proxy.runner.fresh_home import moved_into

SMALL = Endpoint(base_url="http://127.0.0.1:1/s/x", key="shimtap", model="small", window=Window(32_768))
TAP = Endpoint(base_url=SMALL.base_url, vendor_dialects=frozenset({"responses", "messages"}))


@pytest.fixture
def launch(tmp_path):
    def launch(line, endpoint=SMALL, files=None, **environ):
        for name, text in (files or {}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        command = line.split()
        return launch_in(
            agent_of(command), Wiring(endpoint, command, {"HOME": str(tmp_path), **environ}, tmp_path, tmp_path)
        )

    return launch


@pytest.mark.parametrize("tokens", [8192, 32_768, 131_072, 1_000_000])
@pytest.mark.parametrize("cap", [None, 1000, 128_000])
def test_the_margins_leave_room_for_a_reply_within_the_cap(tokens, cap):
    window = Window(tokens, cap)
    assert tokens // 2 <= window.compact_early_at < window.compact_at < tokens - window.reply
    assert 0 < window.reply <= (cap or tokens)


@pytest.mark.parametrize(
    ("line", "agent"),
    [
        ("/opt/bin/claude -p hi", "claude"),
        ("npx -y @openai/codex@0.177.3 exec", "codex"),
        ("npx -p @openai/codex codex", "codex"),
        ("env -u X A=1 bunx opencode-ai@latest", "opencode"),
        ("uvx --from aider-chat aider", "aider"),
        ("uvx mini-swe-agent==2.4.6", "mini"),
        ("timeout -k 5 1.5m claude", "claude"),
        ("nohup nice -n 5 /usr/bin/time -p env A=1 codex", "codex"),
        ("uv run --with rich aider", "aider"),
        ("uv tool run aider-chat", "aider"),
        ("pipx run --spec aider-chat aider", "aider"),
        ("pnpm dlx @google/gemini-cli", "gemini"),
        ("uv run --with aider-chat app", None),
        ("pipx install aider-chat", None),
        ("time -o claude app", None),
        ("make claude", None),
        ("npx tsx run.ts codex", None),
        ("python pi.py", None),
        ("./pi.py", None),
        ("./codex.sh", None),
    ],
)
def test_an_agent_is_seen_only_where_the_words_after_it_are_its_own(line, agent):
    found = agent_of(line.split())
    assert (found and found.name) == agent


def test_options_go_after_the_package_and_not_to_npx(launch):
    assert launch("npx -y @anthropic-ai/claude-code -p hi").command[2:4] == ["@anthropic-ai/claude-code", "--settings"]


def test_claude_code_gets_the_name_under_which_it_heeds_a_window(launch):
    told = launch("claude").environ
    assert (told["ANTHROPIC_MODEL"], told["CLAUDE_CODE_MAX_OUTPUT_TOKENS"]) == ("small", "4096")
    assert int(told["CLAUDE_CODE_MAX_CONTEXT_TOKENS"]) - 4096 - 13_000 == SMALL.window.compact_at
    assert "ANTHROPIC_MODEL" not in launch("claude", replace(SMALL, window=None)).environ

    under_its_own_name = launch("claude --model sonnet").environ
    assert "CLAUDE_AUTOCOMPACT_PCT_OVERRIDE" in under_its_own_name
    assert not {"ANTHROPIC_MODEL", "CLAUDE_CODE_MAX_CONTEXT_TOKENS"} & under_its_own_name.keys()


def test_a_window_that_the_user_has_set_stands(launch):
    assert "CLAUDE_CODE_MAX_CONTEXT_TOKENS" not in launch("claude", CLAUDE_CODE_MAX_CONTEXT_TOKENS="9").environ
    assert "COPILOT_PROVIDER_MAX_PROMPT_TOKENS" not in launch("copilot", COPILOT_PROVIDER_MAX_PROMPT_TOKENS="9").environ

    ours = "model_context_window=32768"
    assert ours in launch("codex exec").command
    assert ours not in launch("codex exec -c model_context_window=9").command
    assert ours not in launch("codex exec", files={".codex/config.toml": "model_context_window = 9"}).command
    assert ours in launch("codex exec", files={".codex/config.toml": "# model_context_window = 9"}).command

    theirs = {"provider": {"shimtap": {"models": {"small": {"limit": {"context": 9, "output": 1}}}}}}
    config = launch("opencode", OPENCODE_CONFIG_CONTENT=json.dumps(theirs)).environ["OPENCODE_CONFIG_CONTENT"]
    assert json.loads(config)["provider"]["shimtap"]["models"]["small"]["limit"] == {"context": 9, "output": 1}

    with_threshold = {".gemini/settings.json": '{"model": {"compressionThreshold": 0.9}}'}
    assert "compressionThreshold" in loaded_into_gemini(launch("gemini"))
    assert "compressionThreshold" not in loaded_into_gemini(launch("gemini", files=with_threshold))
    aider = launch("aider", files={".aider.model.metadata.json": '{"openai/small": {}}'})
    assert "AIDER_MODEL_METADATA_FILE" not in aider.environ


def loaded_into_gemini(launch):
    """The settings that it is given."""
    return b64decode(launch.environ["NODE_OPTIONS"].partition("base64,")[2]).decode().splitlines()[0]


def test_nothing_is_loaded_into_gemini_cli_when_it_needs_no_setting_of_ours(launch):
    files = {".gemini/settings.json": '{"security": {"auth": {"selectedType": "gemini-api-key"}}}'}
    assert "NODE_OPTIONS" not in launch("gemini", replace(SMALL, window=None), files).environ
    assert (
        launch("gemini", SMALL, files, NODE_OPTIONS="--theirs").environ["NODE_OPTIONS"].startswith("--theirs --import")
    )


def test_codex_keeps_its_built_in_provider_only_towards_its_own_vendor(launch):
    def provider(*args, **more):
        return next(word for word in launch(*args, **more).command if word.startswith("model_provider="))

    assert provider("codex", TAP) == provider("codex exec", TAP, OPENAI_API_KEY="k") == "model_provider=openai"
    assert provider("codex exec") == "model_provider=shimtap"
    # With a key and no login, the built-in one would open with a screen to sign in.
    assert 'name="OpenAI"' in " ".join(launch("codex", TAP, OPENAI_API_KEY="k").command)

    def replaying(body):
        return Endpoint(base_url=SMALL.base_url, key="shimtap", recorded=Recorded("m", body))

    assert provider("codex exec", replaying(b"{}")) == "model_provider=shimtap"
    assert provider("codex exec", replaying(b'"internal_chat_message_metadata_passthrough"')) == "model_provider=openai"


def test_a_saved_login_of_codex_comes_before_a_key_that_is_there_for_other_programs(launch):
    assert launch("codex exec", TAP, OPENAI_API_KEY="k").environ == {"CODEX_API_KEY": "k"}
    assert launch("codex exec", TAP, {".codex/auth.json": "never read"}, OPENAI_API_KEY="k").environ == {}


def test_a_model_that_would_lead_round_the_proxy_is_replaced(launch):
    elsewhere = launch("aider --model ollama_chat/x a.py")
    assert (elsewhere.command, elsewhere.environ["AIDER_MODEL"]) == (["aider", "a.py"], "openai/small")
    assert launch("mini -m openai/gpt-5").environ["MSWEA_MODEL_NAME"] == "openai/gpt-5"
    assert launch("pi --provider groq --model x").command[3:7] == ["--provider", "shimtap", "--model", "small"]
    assert launch("pi install x").command == ["pi", "install", "x"]


@pytest.mark.parametrize("agent", AGENTS)
def test_no_launcher_on_a_tap_replaces_the_users_key(launch, agent):
    assert (
        "shimtap"
        not in launch(agent, TAP, COPILOT_PROVIDER_BASE_URL="http://127.0.0.1:9", GROQ_API_KEY="k").environ.values()
    )


@pytest.mark.parametrize(
    ("agent", "headers", "used"),
    [
        ("claude", {"anthropic-ratelimit-unified-5h-utilization": "0.12"}, {"5h": 0.12}),
        ("claude", {"anthropic-ratelimit-unified-7d-utilization": "nan"}, {}),
        ("codex", {"x-codex-secondary-used-percent": "25", "x-codex-secondary-window-minutes": "10080"}, {"7d": 0.25}),
        ("codex", {"x-codex-primary-used-percent": "50.0"}, {"primary": 0.5}),
        ("openai", {"x-codex-primary-used-percent": "50"}, {}),
    ],
)
def test_the_allowance_is_read_from_the_vendors_headers(agent, headers, used):
    assert allowance_used(agent, headers) == used


def test_a_fresh_home_gets_the_refusal_of_telemetry_and_nothing_else(tmp_path):
    real, moved, fresh = tmp_path / "real", tmp_path / "moved", tmp_path / "fresh"
    (real / ".gemini").mkdir(parents=True)
    (real / ".gemini/settings.json").write_text('{"privacy": {"usageStatisticsEnabled": false}, "mcpServers": {}}')
    moved.mkdir()
    (moved / "config.toml").write_text('model = "mine"\n[analytics]\nenabled = false\n')
    environ = {"HOME": str(real), "CODEX_HOME": str(moved), "XDG_CONFIG_HOME": str(real), "LANG": "C"}
    assert moved_into(fresh, environ) == {"HOME": str(fresh), "LANG": "C"}
    assert {str(path.relative_to(fresh)): path.read_text() for path in fresh.rglob("*") if path.is_file()} == {
        ".gemini/settings.json": '{"privacy": {"usageStatisticsEnabled": false}}',
        ".codex/config.toml": "analytics.enabled = false\n",
    }
