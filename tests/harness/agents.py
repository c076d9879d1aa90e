"""The real agents, headless. They approve every tool call, so they run only where loopback is the only network."""

import json
import os
import shutil
import tempfile
from pathlib import Path

from .environment import ROOT, clean_env, loopback_only, need
from .processes import run_command

NATIVE = {"gemini": "gemini", "claude": "messages", "codex": "responses", "opencode": "chat"}
AGENTS = tuple(NATIVE)
MORE_AGENTS = ("qwen", "pi", "copilot", "aider", "mini")  # these speak chat, and are started only through `run`
BIN = ROOT / "tests/npm/node_modules/.bin"
NEWER_NODE = ROOT / ".venv-node/bin"
PYTHON_AGENTS = {"aider": ROOT / ".venv-aider-chat/bin", "mini": ROOT / ".venv-mini-swe-agent/bin"}
QUIET = {
    "gemini": {"GEMINI_CLI_NO_RELAUNCH": "true"},
    "claude": {
        "IS_SANDBOX": "1",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "DISABLE_AUTOUPDATER": "1",
        "DISABLE_TELEMETRY": "1",
    },
    "codex": {},
    "opencode": {
        "OPENCODE_DISABLE_AUTOUPDATE": "1",
        "OPENCODE_DISABLE_MODELS_FETCH": "1",
        "OPENCODE_DISABLE_LSP_DOWNLOAD": "1",
        "OPENCODE_DISABLE_DEFAULT_PLUGINS": "1",
    },
    "qwen": {"QWEN_USAGE_STATISTICS_ENABLED": "false", "QWEN_CODE_SUPPRESS_YOLO_WARNING": "1"},
    "pi": {"PI_OFFLINE": "1"},
    "copilot": {"COPILOT_OFFLINE": "true"},
    "aider": {"AIDER_ANALYTICS": "false", "AIDER_CHECK_UPDATE": "false"},
    "mini": {},
    "cline": {"CLINE_NO_AUTO_UPDATE": "1", "CLINE_TELEMETRY_DISABLED": "1"},
}
QUIET["opencode2"] = QUIET["opencode"]
GEMINI_SETTINGS = {
    "privacy": {"usageStatisticsEnabled": False},
    "telemetry": {"enabled": False},
    "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
}


def programs_of(name):
    """The folders that hold the agent and what runs it."""
    if name in PYTHON_AGENTS:
        return [PYTHON_AGENTS[name]]
    if name == "cline":  # npm makes no link for it
        return [BIN.parent / "cline/bin", NEWER_NODE]
    return [BIN, NEWER_NODE] if name in MORE_AGENTS else [BIN]


def need_agent(name):
    own, *runtime = programs_of(name)
    installed = (own / name).exists() and all(folder.exists() for folder in runtime)
    need(installed and shutil.which("node"), f"Node and {name}, which .ci/run installs")
    need(loopback_only(), "loopback as the only network, which scripts/test arranges on Linux")


def agent_env(name, home, gemini_settings=None):
    """A clean environment with the agent on PATH and telemetry off, but no base URL, key or login."""
    need_agent(name)
    env = clean_env(home) | QUIET[name]
    env["PATH"] = os.pathsep.join([*map(str, programs_of(name)), env["PATH"], str(Path(shutil.which("node")).parent)])
    if name == "gemini":
        settings = Path(home, ".gemini/settings.json")
        settings.parent.mkdir(exist_ok=True)
        settings.write_text(json.dumps(GEMINI_SETTINGS | (gemini_settings or {})))
    return env


def agent_argv(name, prompt, model=None, args=()):
    """The headless command, with no base URL."""
    options = [*(["--model", model] if model else []), *args]
    match name:
        case "gemini":
            return ["gemini", "--approval-mode", "yolo", "--skip-trust", *options, "-p", prompt]
        case "claude":
            return ["claude", "-p", prompt, "--dangerously-skip-permissions", *options]
        case "codex":
            quiet = ["-c", "analytics.enabled=false", "-c", "check_for_update_on_startup=false"]
            unconfined = ["--skip-git-repo-check", "--sandbox", "danger-full-access"]
            return ["codex", "exec", *unconfined, *quiet, *options, prompt]
        case "opencode" | "opencode2":
            return [name, "run", "--auto", *options, prompt]
        case "qwen":
            return ["qwen", "--yolo", *options, "-p", prompt]
        case "pi":
            return ["pi", *options, "-p", prompt]
        case "copilot":
            return ["copilot", "--allow-all", *options, "-p", prompt]
        case "aider":
            return ["aider", "--yes-always", "--no-pretty", "--edit-format", "diff", *options, "--message", prompt]
        case "mini":
            return ["mini", "--yolo", "--exit-immediately", *options, "--task", prompt]


def wiring(name, base_url, model, key):
    """The variables, arguments and model name that point an agent at a server."""
    match name:
        case "gemini":
            return {"GOOGLE_GEMINI_BASE_URL": base_url, "GEMINI_API_KEY": key}, [], model
        case "claude":
            return {"ANTHROPIC_BASE_URL": base_url, "ANTHROPIC_API_KEY": key}, [], model
        case "codex":
            provider = f'{{name="lab",base_url="{base_url}/v1",env_key="LAB_KEY",wire_api="responses"}}'
            return {"LAB_KEY": key}, ["-c", "model_provider=lab", "-c", f"model_providers.lab={provider}"], model
        case "opencode":
            model = model or "scripted"
            provider = {
                "npm": "@ai-sdk/openai-compatible",
                "options": {"baseURL": f"{base_url}/v1", "apiKey": key},
                "models": {model: {"modalities": {"input": ["text", "image"], "output": ["text"]}}},
            }
            config = {"share": "disabled", "provider": {"lab": provider}}
            return {"OPENCODE_CONFIG_CONTENT": json.dumps(config)}, [], f"lab/{model}"


def run_agent(name, base_url, prompt, cwd, model=None, *, args=(), env=None, key="dummy-key", timeout=180):
    """Run to the end in a new HOME. `base_url` has no /v1. Without a model Gemini CLI asks its classifier first."""
    variables, wired, model = wiring(name, base_url, model, key)
    with tempfile.TemporaryDirectory(prefix="home-", ignore_cleanup_errors=True) as home:
        api_key_login = {"security": {"auth": {"selectedType": "gemini-api-key"}}}
        variables = agent_env(name, home, api_key_login) | variables | (env or {})
        return run_command(agent_argv(name, prompt, model, [*wired, *args]), cwd, variables, timeout)
