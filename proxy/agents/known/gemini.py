"""Gemini CLI."""

import json
import re
from collections.abc import Mapping
from pathlib import Path

from proxy.agents import jsonc, shell
from proxy.agents.agent import Agent, AgentQuirks, config_folder, masks
from proxy.agents.blocks import Block, tagged
from proxy.agents.launching import Endpoint, Launch, Overlay, OwnFolder, Window, Wiring, model_option
from proxy.base.records import Purpose
from shims.model import Json, Request

_SETTINGS = ".gemini/settings.json"
_KEY_LOGIN = "gemini-api-key"
_ASSUMED_WINDOW = 1_048_576
_COMPACT_AT = 0.6  # of the window: it can compact only between the user's turns, so a whole turn must still fit

# Its side calls ask for JSON, and each has a property that no other has.
_PURPOSE_BY_PROPERTY: dict[str, Purpose] = {
    "complexity_score": "classifier",
    "model_choice": "classifier",
    "next_speaker": "next_speaker",
    "unproductive_state_confidence": "loop_check",
    "noChangesRequired": "edit_fixer",
}
_OWN_FOLDER = OwnFolder("", "GEMINI_CLI_HOME", _SETTINGS, ("privacy.usageStatisticsEnabled",), ("GEMINI_SYSTEM_MD",))


def _purpose(request: Request, headers: Mapping[str, str]) -> Purpose | None:
    if request.tools:
        return "subagent" if any(tool.name == "complete_task" for tool in request.tools) else None
    if {"googleSearch", "urlContext"} & set(request.hosted_tools):
        return "web_search"
    properties = (request.output.schema or {}).get("properties") if request.output else None
    if isinstance(properties, dict):
        return next((purpose for name, purpose in _PURPOSE_BY_PROPERTY.items() if name in properties), None)
    return "compaction" if any("<state_snapshot>" in text for text in request.system) else None


def _settings(login: str | None, window: Window | None) -> Json:
    settings: Json = {}
    if login:
        settings["security"] = {"auth": {"selectedType": login}}
    if window and window.tokens < _ASSUMED_WINDOW:  # it takes no window, but a share of its own to compact at
        settings["model"] = {"compressionThreshold": round(_COMPACT_AT * window.tokens / _ASSUMED_WINDOW, 6)}
    return settings


def _timeouts(endpoint: Endpoint) -> dict[str, object]:
    """Or it sends a side call again after a minute, while a slow model is still at work on it."""
    return {"GEMINI_API_HEADERS_TIMEOUT_MS": endpoint.patience_ms} if endpoint.patience_ms else {}


def _headless(prompt: str, model: str | None) -> Launch:
    return Launch(["gemini", "--approval-mode", "yolo", "--skip-trust", *model_option(model), f"--prompt={prompt}"])


def _launch(wiring: Wiring) -> Launch:
    """Its settings beat the environment, and it takes them only from its own folder."""
    endpoint = wiring.endpoint
    home = _OWN_FOLDER.find(wiring.environ)
    theirs = jsonc.read(home / _SETTINGS)
    login = jsonc.lookup(theirs, "security", "auth", "selectedType")

    environ = dict.fromkeys(("GOOGLE_GEMINI_BASE_URL", "GOOGLE_VERTEX_BASE_URL"), endpoint.base_url)
    environ |= wiring.unless_set(_timeouts(endpoint))
    on_vertex = login == "vertex-ai" or (not login and wiring.environ.get("GOOGLE_GENAI_USE_VERTEXAI") == "true")
    if endpoint.key:
        environ.update(GEMINI_API_KEY=endpoint.key, GOOGLE_API_KEY="", GOOGLE_GENAI_USE_VERTEXAI="false")
    needed_login = "vertex-ai" if on_vertex and not endpoint.key else _KEY_LOGIN
    sets_a_threshold = jsonc.lookup(theirs, "model", "compressionThreshold") is not None
    ours = _settings(None if login == needed_login else needed_login, None if sets_a_threshold else endpoint.window)

    needs_key = login == "oauth-personal" and not (endpoint.key or wiring.environ.get("GEMINI_API_KEY"))
    warning = "a Google login cannot be tapped; set GEMINI_API_KEY, or name an --upstream" if needs_key else ""
    return Launch(wiring.command, environ, warning, _overlay(home, ours) if ours else None)


def _overlay(home: Path, settings: Json) -> Overlay:
    state: dict[str, Json] = {f".gemini/{name}.json": {} for name in ("projects", "trustedFolders", "state")}
    logins = ("oauth_creds", "mcp-oauth-tokens", "gemini-credentials")
    return Overlay(
        "GEMINI_CLI_HOME",
        home,
        settings={_SETTINGS: settings, **state},
        subfolders=(".gemini/tmp", ".gemini/history"),
        logins=tuple(f".gemini/{name}.json" for name in logins),
    )


def _recipe(endpoint: Endpoint) -> str:
    key = shell.key_for("GEMINI_API_KEY", endpoint.key)
    variables = shell.export(
        {"GOOGLE_GEMINI_BASE_URL": endpoint.base_url, "GEMINI_API_KEY": key, **_timeouts(endpoint)}
    )
    return f"{variables}\n# and in ~/{_SETTINGS}: {json.dumps(_settings(_KEY_LOGIN, endpoint.window))}"


_HABITS = AgentQuirks(
    plan_tools=frozenset({"write_todos", "enter_plan_mode", "exit_plan_mode"}),
    delegating_tools=frozenset({"invoke_agent", "delegate_to_agent", "codebase_investigator"}),
    injected=(*tagged("session_context", "loaded_context", "hook_context"), Block(r"\AThis is the Gemini CLI\.")),
    injected_in_system=(Block(r"^(?:---\n\n)?(?:# Contextual Instructions |<loaded_context>$)", "</loaded_context>"),),
    mcp_tool=re.compile(r"mcp_([^_]+)_"),
    folder=re.compile(r"(?:\*\*Workspace Directories:\*\*\n\s*- |working in the directory: )(.+)"),
    volatile=masks(
        config_folder(".gemini"),
        (r"\.gemini/tmp/[^\s/`'\"]+", ".gemini/tmp/<project>"),
        (r"(PGID|Background PIDs?): [\d, ]+", r"\1: <pid>"),
        (r"\b(\w+?)[_-]\d{13}[_-]\w+", r"\1_<id>"),
    ),
    inline_list=re.compile(r"(?<=Available: )'[^'\n]+'(?:, '[^'\n]+')+"),
    exit_code=re.compile(
        r"\nExit Code: (\d{1,10})\n(?:(?:Signal|Background PIDs): .*\n)*Process Group PGID: \d+(?:\n</\w+>)?\Z"
    ),
    summary=re.compile(r"<state_snapshot>"),
)

AGENT = Agent(
    name="gemini",
    title="Gemini CLI",
    package="@google/gemini-cli",
    user_agent=re.compile(r"GeminiCLI[\w-]*/v?(\d[\w.-]*)"),
    own_headers=("x-gemini-api-privileged-user-id",),
    own_prompt=re.compile(r"You are Gemini CLI\b"),
    purpose=_purpose,
    choosing_a_model=("classifier",),
    habits=_HABITS,
    opening_tokens=12_000,
    dies_on_overflow=True,  # it cannot compact inside a tool loop
    own_folder=_OWN_FOLDER,
    headless=_headless,
    launch=_launch,
    recipe=_recipe,
)
