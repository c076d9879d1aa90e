"""Gemini CLI."""

import json
import os
import re
import sys
from base64 import b64encode
from collections.abc import Mapping
from pathlib import Path

from proxy.agents import conventions, shell, user_files
from proxy.agents.agent import Agent, AgentQuirks, config_folder, masks
from proxy.agents.blocks import Block, tagged
from proxy.agents.launching import (
    CannotRecord,
    Endpoint,
    GoesRound,
    Launch,
    OwnFolder,
    Window,
    Wiring,
    model_option,
    options_of,
)
from proxy.agents.sections import ANYWHERE, Section
from proxy.base.records import Purpose
from shims.model import Json, Request

_SETTINGS = ".gemini/settings.json"
_SYSTEM_FOLDERS = {"darwin": "/Library/Application Support/GeminiCli", "win32": r"C:\ProgramData\gemini-cli"}
_LOGIN = ("security", "auth", "selectedType")
_IGNORES_LOCAL_ENV = ("advanced", "ignoreLocalEnv")
_KEY_LOGIN, _VERTEX_LOGIN = "gemini-api-key", "vertex-ai"
_BASE_URLS = ("GOOGLE_GEMINI_BASE_URL", "GOOGLE_VERTEX_BASE_URL")
_ASSUMED_WINDOW = 1_048_576
_COMPACT_AT = 0.6  # of the window: it can compact only between the user's turns, so a whole turn must still fit

# Gemini CLI's side calls ask for JSON, and each has a property that no other has.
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
    settings = user_files.nested(_LOGIN, login) if login else {}
    if window and window.tokens < _ASSUMED_WINDOW:  # it takes no window, but a share of its own to compact at
        settings["model"] = {"compressionThreshold": round(_COMPACT_AT * window.tokens / _ASSUMED_WINDOW, 6)}
    return settings


def _timeouts(endpoint: Endpoint) -> dict[str, object]:
    """Without this, Gemini CLI sends a side call again after a minute, while a slow model is still at work on it."""
    return {"GEMINI_API_HEADERS_TIMEOUT_MS": endpoint.patience_ms} if endpoint.patience_ms else {}


def _headless(prompt: str, model: str | None) -> Launch:
    return Launch(["gemini", "--approval-mode", "yolo", "--skip-trust", *model_option(model), f"--prompt={prompt}"])


def _launch(wiring: Wiring) -> Launch:
    endpoint = wiring.endpoint
    system_folder = Path(_SYSTEM_FOLDERS.get(sys.platform, "/etc/gemini-cli"))
    system_file = Path(wiring.environ.get("GEMINI_CLI_SYSTEM_SETTINGS_PATH") or system_folder / "settings.json")
    user_file, project_file = _OWN_FOLDER.find(wiring.environ).absolute() / _SETTINGS, wiring.folder / _SETTINGS
    user, project, system = map(user_files.read_json, (user_file, project_file, system_file))
    is_trusted = _is_trusted(wiring, user)
    saved = user_files.layered([user, project if is_trusted else {}, system])
    theirs = _dotenv(wiring, saved, is_trusted) | dict(wiring.environ)

    environ = {name: endpoint.through(theirs.get(name) or endpoint.base_url, name) for name in _BASE_URLS}
    environ |= wiring.unless_set(_timeouts(endpoint))
    environ["CODE_ASSIST_ENDPOINT"] = "closed-by-shimtap:"  # so that a Google login fails, and does not go round us
    login, warning = _KEY_LOGIN, ""
    if endpoint.key:
        environ.update(GEMINI_API_KEY=endpoint.key, GOOGLE_API_KEY="", GOOGLE_GENAI_USE_VERTEXAI="false")
    else:
        login, warning = _login_to_tap(user_files.text(saved, *_LOGIN), theirs)
    if user_files.text(system, *_LOGIN) not in ("", login):
        raise GoesRound(f"the login method in {system_file}", "Ask your administrator")

    sets_a_threshold = user_files.lookup(saved, "model", "compressionThreshold") is not None
    other_login = None if user_files.text(user, *_LOGIN) == login else login
    ours = {str(user_file): _settings(other_login, None if sets_a_threshold else endpoint.window)}
    if project_file != user_file and user_files.text(project, *_LOGIN) not in ("", login):
        ours[str(project_file)] = _settings(login, None)
    if any(ours.values()):
        environ["NODE_OPTIONS"] = _node_options(ours, wiring.environ.get("NODE_OPTIONS", ""))
    return Launch(wiring.command, environ, warning)


def _login_to_tap(saved: str, theirs: Mapping[str, str]) -> tuple[str, str]:
    """The login method, and a warning if it is not the user's own."""
    if saved == _VERTEX_LOGIN or (not saved and theirs.get("GOOGLE_GENAI_USE_VERTEXAI") == "true"):
        return _VERTEX_LOGIN, ""
    if saved in (_KEY_LOGIN, "gateway") or (not saved and theirs.get("GOOGLE_GENAI_USE_GCA") != "true"):
        return _KEY_LOGIN, ""
    if not theirs.get("GEMINI_API_KEY"):
        raise CannotRecord("Gemini CLI uses a Google login, which cannot be tapped", "Set GEMINI_API_KEY")
    return _KEY_LOGIN, "a Google login cannot be tapped, so Gemini CLI uses GEMINI_API_KEY in this run"


def _is_trusted(wiring: Wiring, settings: Json) -> bool:
    if "--skip-trust" in wiring.command or wiring.environ.get("GEMINI_CLI_TRUST_WORKSPACE") == "true":
        return True
    if user_files.lookup(settings, "security", "folderTrust", "enabled") is False:
        return True
    usual_file = _OWN_FOLDER.find(wiring.environ) / ".gemini/trustedFolders.json"
    rules = user_files.read_json(Path(wiring.environ.get("GEMINI_CLI_TRUSTED_FOLDERS_PATH") or usual_file))
    levels = {Path(path).parent if level == "TRUST_PARENT" else Path(path): level for path, level in rules.items()}
    nearest = next((levels[each] for each in user_files.upwards(wiring.folder) if each in levels), None)
    return nearest in ("TRUST_FOLDER", "TRUST_PARENT")


def _dotenv(wiring: Wiring, settings: Json, is_trusted: bool) -> dict[str, str]:
    """The user may trust the folder during the run. It then reads other keys, which must not go to another server."""
    now, once_trusted = (_find_dotenv(wiring, settings, trusts) for trusts in (is_trusted, True))
    is_always_the_users = now == once_trusted == _OWN_FOLDER.find(wiring.environ) / ".env"
    if wiring.endpoint.taps and not (is_trusted or is_always_the_users):
        for file in filter(None, (now, once_trusted)):
            variables = user_files.read_dotenv(file)
            if any(variables.get(name) and name not in wiring.environ for name in _BASE_URLS):
                why = f"{file} names a server, and Gemini CLI does not trust this folder yet"
                raise CannotRecord(why, "Trust it in a plain `gemini` first")
    return user_files.read_dotenv(now) if now else {}


def _find_dotenv(wiring: Wiring, settings: Json, is_trusted: bool) -> Path | None:
    """Gemini CLI reads only the nearest .env file."""
    home = _OWN_FOLDER.find(wiring.environ)
    ignores_local = "--ignore-env" in options_of(wiring.command) or user_files.lookup(settings, *_IGNORES_LOCAL_ENV)
    files = []
    for folder in (*user_files.upwards(wiring.folder), home):
        if is_trusted:
            files.append(folder / ".gemini/.env")
        if folder == home or not ignores_local:
            files.append(folder / ".env")
    return next(filter(os.path.exists, files), None)


def _node_options(settings: Mapping[str, Json], theirs: str) -> str:
    """Have Node load gemini.mjs first. The script goes as a URL, so that no file must outlast a cleaning of /tmp."""
    constants = f"const OURS = {json.dumps(settings)}, THEIR_NODE_OPTIONS = {json.dumps(theirs)};\n"
    script = constants.encode() + Path(__file__).with_suffix(".mjs").read_bytes()
    return f"{theirs} --import=data:text/javascript;base64,{b64encode(script).decode()}".strip()


def _recipe(endpoint: Endpoint) -> str:
    key = shell.key_for("GEMINI_API_KEY", endpoint.key)
    variables = shell.export(
        {"GOOGLE_GEMINI_BASE_URL": endpoint.base_url, "GEMINI_API_KEY": key, **_timeouts(endpoint)}
    )
    return f"{variables}\n# and in ~/{_SETTINGS}: {json.dumps(_settings(_KEY_LOGIN, endpoint.window))}"


_QUIRKS = AgentQuirks(
    core_tools=frozenset(
        {"read_file", "write_file", "replace", "list_directory", "glob", "grep_search", "run_shell_command"}
    ),
    plan_tools=frozenset({"write_todos", "enter_plan_mode", "exit_plan_mode"}),
    delegating_tools=frozenset({"invoke_agent", "delegate_to_agent", "codebase_investigator"}),
    injected=(
        *tagged("session_context", "loaded_context", "hook_context"),
        Block(r"\A(?:This is the Gemini CLI|System: Potential loop detected)\."),
    ),
    injected_in_system=(Block(r"^(?:---\n\n)?(?:# Contextual Instructions |<loaded_context>$)", "</loaded_context>"),),
    sections=(
        *conventions.context_files(ANYWHERE),
        conventions.LISTED_SKILLS,
        Section("server", r"^The following .* by the tool server '(.+)':$", r"^---\[end of server instructions]---"),
    ),
    sections_in_results=(
        *conventions.context_files(Block("^--- Newly Discovered Project Context ---$")),
        Section("skill", r'\A<activated_skill name="(.+)">', "^</activated_skill>"),
    ),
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
    user_agent=re.compile(r"GeminiCLI[\w-]{0,100}/v?(\d[\w.-]*)"),
    own_headers=("x-gemini-api-privileged-user-id",),
    own_prompt=re.compile(r"You are Gemini CLI\b"),
    purpose=_purpose,
    choosing_a_model=("classifier",),
    quirks=_QUIRKS,
    opening_tokens=12_000,
    dies_on_overflow=True,  # it cannot compact inside a tool loop
    own_folder=_OWN_FOLDER,
    headless=_headless,
    launch=_launch,
    recipe=_recipe,
)
