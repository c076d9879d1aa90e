"""Real agents that are set up for a gateway. With no flag they are recorded there; with one, nothing goes there.

<GATEWAY> is where the agent would go. <OTHER> is in settings that it would not heed, and stands for every other host.
"""

from dataclasses import dataclass, field

import pytest

from tests.agents.setups import filled, other_hosts, save
from tests.commands import User
from tests.harness import Fail, Say, Upstream, agent_argv, side_reply
from tests.harness.tasks import shell

KEY = "key-for-the-gateway-0123"


@dataclass
class Setup:
    agent: str
    dialect: str
    path: str  # that the gateway is asked at
    files: dict = field(default_factory=dict)
    env: dict = field(default_factory=dict)
    args: list = field(default_factory=list)


def opencode_config(url):
    options = {"baseURL": url, "apiKey": "{env:THEIR_KEY}"}
    return {"provider": {"own": {"npm": "@ai-sdk/openai-compatible", "options": options, "models": {"m": {}}}}}


SETUPS = {
    "claude": Setup(
        "claude",
        "messages",
        "/llm/v1/messages?beta=true",
        {"home/.claude/settings.json": {"env": {"ANTHROPIC_BASE_URL": "<GATEWAY>/llm", "ANTHROPIC_AUTH_TOKEN": KEY}}},
        {"ANTHROPIC_BASE_URL": "<OTHER>"},
    ),
    "claude on Foundry": Setup(
        "claude",
        "messages",
        "/anthropic/v1/messages?beta=true",
        env={
            "CLAUDE_CODE_USE_FOUNDRY": "1",
            "ANTHROPIC_FOUNDRY_BASE_URL": "<GATEWAY>/anthropic/",
            "ANTHROPIC_FOUNDRY_API_KEY": KEY,
        },
    ),
    "codex": Setup(
        "codex",
        "responses",
        "/llm/v1/responses?team=a",
        {
            "home/.codex/config.toml": 'openai_base_url = "<OTHER>"\n[features]\nplugins = false\n'
            "[model_providers.own]\n"
            'name = "Own"\nbase_url = "<GATEWAY>/llm/v1"\nenv_key = "THEIR_KEY"\nquery_params = { team = "a" }\n',
            "home/.codex/work.config.toml": 'model_provider = "own"\n',
        },
        {"THEIR_KEY": KEY, "OPENAI_API_KEY": "for-openai"},
        ["--profile", "work"],
    ),
    "gemini": Setup(
        "gemini",
        "gemini",
        "/llm/v1beta/models/m:streamGenerateContent?alt=sse",
        {"home/.gemini/.env": f"GOOGLE_GEMINI_BASE_URL=<GATEWAY>/llm\nGEMINI_API_KEY={KEY}\n"},
        args=["--model", "m"],
    ),
    "opencode": Setup(
        "opencode",
        "chat",
        "/api/v1/chat/completions",
        {
            "home/.config/opencode/opencode.json": opencode_config("<OTHER>") | {"model": "own/m"},
            "work/opencode.jsonc": opencode_config("{env:THEIR_URL}/api/v1"),
        },
        {
            "THEIR_KEY": KEY,
            "THEIR_URL": "<GATEWAY>",
            "npm_config_offline": "true",
        },  # it would fetch a package for plugins
    ),
    "opencode 2": Setup(
        "opencode2",
        "messages",
        "/llm/v1/messages?beta=true",
        {
            "home/.config/opencode/opencode.json": {
                "agents": {"build": {"model": "anthropic/claude-sonnet-4-5"}},
                "model": "anthropic/claude-sonnet-4-5",
                "providers": {"anthropic": {"settings": {"baseURL": "<GATEWAY>/llm/v1", "apiKey": KEY}}},
            }
        },
        {"ANTHROPIC_BASE_URL": "<OTHER>"},
    ),
    "qwen": Setup(
        "qwen",
        "messages",
        "/llm/v1/messages",
        {
            "home/.qwen/settings.json": {
                "security": {"auth": {"selectedType": "anthropic"}},
                "model": {"name": "m", "baseUrl": "<GATEWAY>/llm"},
                "env": {"THEIR_KEY": KEY},
                "modelProviders": {
                    "anthropic": [
                        {"id": "m", "baseUrl": url, "envKey": "THEIR_KEY"} for url in ("<OTHER>", "<GATEWAY>/llm")
                    ]
                },
                "$version": 4,
            }
        },
    ),
    "pi": Setup(
        "pi",
        "chat",
        "/v1/chat/completions",
        {
            "home/.pi/agent/settings.json": {"defaultProvider": "own", "defaultModel": "m", "enabledModels": ["own/*"]},
            "home/.pi/agent/models.json": {
                "providers": {
                    "own": {
                        "baseUrl": "<OTHER>",
                        "api": "openai-completions",
                        "apiKey": KEY,
                        "models": [{"id": "n"}, {"id": "m", "baseUrl": "<GATEWAY>/v1"}],
                    }
                }
            },
        },
    ),
    "copilot": Setup(
        "copilot",
        "messages",
        "/llm/v1/messages",
        env={
            "COPILOT_PROVIDER_BASE_URL": "<GATEWAY>/llm",
            "COPILOT_PROVIDER_TYPE": "anthropic",
            "COPILOT_PROVIDER_API_KEY": KEY,
            "COPILOT_MODEL": "m",
        },
    ),
    "aider": Setup(
        "aider",
        "chat",
        "/llm/v1/chat/completions",
        {
            "home/.aider.conf.yml": f"openai-api-base: <GATEWAY>/llm/v1\nopenai-api-key: {KEY}\nmodel: openai/m\n",
            "work/.env": "OPENAI_API_BASE=<OTHER>\n",
            "home/.aider/caches/model_prices_and_context_window.json": {"m": {}},  # or it would fetch the list
        },
        {"LITELLM_LOCAL_MODEL_COST_MAP": "True"},
        args=["--no-git", "--no-show-model-warnings"],
    ),
    "mini": Setup(
        "mini",
        "chat",
        "/llm/v1/chat/completions",
        {
            "home/.config/mini-swe-agent/.env": f"HOSTED_VLLM_API_KEY={KEY}\nHOSTED_VLLM_API_BASE=<OTHER>\n"
            "MSWEA_CONFIGURED=true\nMSWEA_COST_TRACKING=ignore_errors\n",
            "work/own.yaml": "model:\n  model_name: hosted_vllm/m\n  model_kwargs:\n    api_base: <GATEWAY>/llm/v1\n",
        },
        {"LITELLM_LOCAL_MODEL_COST_MAP": "True"},
        ["-c", "mini.yaml", "-c", "own.yaml"],
    ),
}


def greeting(agent):
    def script(seen):
        if seen.kind != "generate":
            return Fail(404)
        if agent == "mini":
            return Say(calls=[shell(seen, "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT")])
        return side_reply(seen) or "Hello."

    return script


def run(setup, tmp_path, *options):
    """Returns the user, and what the gateway was asked."""
    user = User(tmp_path, setup.agent)
    with Upstream(setup.dialect, greeting(setup.agent), key=KEY, strict=False) as gateway, other_hosts() as other:
        files, env = filled([setup.files, setup.env], gateway=gateway.url, other=other.url)
        save(tmp_path, files)
        command = agent_argv(setup.agent, "Say hello.", args=setup.args)
        done = user("run", *options, "--", *command, **env, **other.variables)
    assert done.returncode == 0, done.stdout + done.stderr
    assert other.asked == []
    assert not [name for name in files if "/s/" in (tmp_path / name).read_text()]
    return user, gateway


@pytest.mark.parametrize("name", SETUPS)
def test_with_no_flag_it_is_recorded_at_its_gateway_and_no_other_host_is_asked(name, tmp_path):
    user, gateway = run(SETUPS[name], tmp_path)
    assert {(seen.path, seen.key) for seen in gateway.model_calls} == {(SETUPS[name].path, KEY)}
    [session] = user.json("sessions")
    assert (session["agent"], session["model_calls"]) == (SETUPS[name].agent.rstrip("2"), len(gateway.model_calls))
    assert not [file for file in tmp_path.glob("traces.db*") if KEY.encode() in file.read_bytes()]


@pytest.mark.parametrize("name", SETUPS)
def test_with_an_upstream_the_gateway_gets_no_call_and_the_upstream_no_key(name, tmp_path):
    setup = SETUPS[name]
    with Upstream("chat", greeting(setup.agent)) as upstream:
        _, gateway = run(setup, tmp_path, "--upstream", upstream.url)
    assert gateway.requests == []
    assert {seen.key for seen in upstream.model_calls} == {"shimtap"}


@pytest.mark.parametrize("cloud", ["MANTLE", "ANTHROPIC_AWS", "ANTHROPIC_GOOGLE_CLOUD"])
def test_a_cloud_takes_claude_code_round_no_upstream(cloud, tmp_path):
    user = User(tmp_path, "claude")
    save(user.home, {".claude/settings.json": {"env": {f"CLAUDE_CODE_USE_{cloud}": "1"}}})
    with other_hosts() as other:
        done = user.run_agent("Hi.", "--upstream", "offline", **other.variables)
    assert "[shimtap offline]" in done.stdout
    assert other.asked == []


def test_pi_stops_at_a_provider_that_signs_its_requests(tmp_path):
    user = User(tmp_path, "pi", AWS_BEARER_TOKEN_BEDROCK="made-up")
    with other_hosts() as other:
        done = user("run", "--", *agent_argv("pi", "Hi.", "amazon-bedrock/claude"), **other.variables)
    assert (done.returncode, other.asked) == (1, [])
    assert "pi's provider 'amazon-bedrock' cannot be recorded. Pass --upstream" in done.stderr


def test_gemini_that_ignores_the_projects_dotenv_is_tapped_at_the_users_gateway(tmp_path):
    settings = {"advanced": {"ignoreLocalEnv": True}, "security": {"auth": {"selectedType": "gemini-api-key"}}}
    user = User(tmp_path, "gemini", settings, GEMINI_CLI_TRUST_WORKSPACE="true")
    with Upstream("gemini", greeting("gemini"), key=KEY, strict=False) as gateway, other_hosts() as other:
        save(user.home, {".gemini/.env": f"GOOGLE_GEMINI_BASE_URL={gateway.url}\nGEMINI_API_KEY={KEY}"})
        save(user.folder, {".env": "DATABASE_URL=x"})
        user.ok("run", "--", "gemini", "-m", "scripted", "-p", "Hi.", **other.variables)
    assert ({seen.key for seen in gateway.model_calls}, other.asked) == ({KEY}, [])
