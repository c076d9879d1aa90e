"""Qwen Code."""

import json
import os
import re
import sys
from collections.abc import Mapping
from pathlib import Path

from proxy.agents import conventions, sdks, shell, user_files
from proxy.agents.agent import Agent, AgentQuirks, config_folder, masks
from proxy.agents.blocks import Block, tagged
from proxy.agents.launching import (
    CannotRecord,
    Endpoint,
    Launch,
    OwnFolder,
    Window,
    Wiring,
    model_option,
    option_value,
    with_options,
)
from proxy.agents.sections import ANYWHERE, Section
from proxy.base.records import Purpose
from shims.jsonio import dumps, merged
from shims.model import Json, Request

_SYSTEM_FOLDERS = {"darwin": "/Library/Application Support/QwenCode", "win32": r"C:\ProgramData\qwen-code"}
_SYSTEM_SETTINGS = "QWEN_CODE_SYSTEM_SETTINGS_PATH"  # these beat the user's settings
_SYSTEM_DEFAULTS = "QWEN_CODE_SYSTEM_DEFAULTS_PATH"  # and these yield to them
_RESERVE = 33_000  # it compacts this far below the window that it is told, which in a small one leaves no room to work
_OPENING_TOKENS = 19_500
_RECENT_FILES = 5  # its default
_ROOM_FOR_A_FILE = 20_000
_TOLD_TO_SUBAGENTS = "\n - You operate in non-interactive mode:"
_PURPOSE_BY_OPENING: dict[str, Purpose] = {
    "You are the component that summarizes": "compaction",
    "Generate a concise, sentence-case title": "title",
}
_OWN_FOLDER = OwnFolder(
    ".qwen",
    "QWEN_HOME",
    opt_outs=("privacy.usageStatisticsEnabled",),
    other_variables=("QWEN_SYSTEM_MD", "QWEN_RUNTIME_DIR"),
)


def _purpose(request: Request, headers: Mapping[str, str]) -> Purpose | None:
    last_text = request.messages[-1].text if request.messages else ""  # where it asks if it keeps the cached prefix
    prompts = [text.lstrip() for text in (*request.system[:1], last_text)]
    for opening, purpose in _PURPOSE_BY_OPENING.items():
        if any(prompt.startswith(opening) for prompt in prompts):
            return purpose
    return "subagent" if any(_TOLD_TO_SUBAGENTS in text for text in request.system) else None


def _window_settings(window: Window) -> Json:
    return {"model": {"generationConfig": {"contextWindowSize": window.compact_at + _RESERVE}}}


def _window_variables(window: Window) -> dict[str, object]:
    variables: dict[str, object] = {"QWEN_CODE_MAX_OUTPUT_TOKENS": window.reply}
    # After a compaction it reads recent files in again, which in a small window undoes the compaction.
    files = (window.compact_at - _OPENING_TOKENS) // _ROOM_FOR_A_FILE
    if files < _RECENT_FILES:
        variables["QWEN_COMPACT_MAX_RECENT_FILES"] = max(files, 0)
    return variables


def _timeouts(endpoint: Endpoint) -> dict[str, object]:
    """Without these, Qwen Code gives up after two minutes, while a slow model is still reading its prompt."""
    names = ("QWEN_CODE_API_TIMEOUT_MS", "QWEN_STREAM_IDLE_TIMEOUT_MS")
    return dict.fromkeys(names, endpoint.patience_ms) if endpoint.patience_ms else {}


def _headless(prompt: str, model: str | None) -> Launch:
    return Launch(["qwen", "--yolo", *model_option(model), f"--prompt={prompt}"])


def _launch(wiring: Wiring) -> Launch:
    endpoint = wiring.endpoint
    folder = Path(_SYSTEM_FOLDERS.get(sys.platform, "/etc/qwen-code"))
    system_file = Path(wiring.environ.get(_SYSTEM_SETTINGS) or folder / "settings.json")
    defaults_file = Path(wiring.environ.get(_SYSTEM_DEFAULTS) or system_file.with_name("system-defaults.json"))
    user_file, project_file = _OWN_FOLDER.find(wiring.environ) / "settings.json", wiring.folder / ".qwen/settings.json"
    defaults, user, project, system = map(user_files.read_json, (defaults_file, user_file, project_file, system_file))
    saved = user_files.layered([defaults, user, project, system])
    theirs = _variables(wiring, saved)
    if endpoint.taps:
        _check_project(wiring, project, user_files.layered([defaults, user, system]))

    command, flagged_url = option_value(wiring.command, "--openai-base-url")
    if url := flagged_url or theirs.get("OPENAI_BASE_URL") or user_files.text(saved, "security", "auth", "baseUrl"):
        theirs["OPENAI_BASE_URL"] = user_files.expanded(url, theirs)
    environ = sdks.connection(endpoint, theirs)
    if endpoint.key:
        command, flagged_login = option_value(command, "--auth-type")
        command = with_options(command, "--auth-type=openai") if flagged_login else command
        # A provider of the user's that lists the model would take its calls round the proxy.
        no_providers: Json = {name: [] for name in ("openai", *user_files.table(saved, "modelProviders"))}
        ours = {"security": {"auth": {"selectedType": "openai"}}, "modelProviders": no_providers}
    else:
        ours = _tapped_providers(endpoint, saved, theirs)
        if not url:  # its default depends on how it is set up, so ours could lead a key to the wrong host
            environ = {name: value for name, value in environ.items() if not name.startswith("OPENAI_")}
        _check_login(command, saved, theirs)
    environ[_SYSTEM_SETTINGS] = wiring.write("settings.json", dumps(merged(system, ours)))

    window = _window_settings(endpoint.window) if endpoint.window else {}
    environ[_SYSTEM_DEFAULTS] = wiring.write("defaults.json", dumps(merged(defaults, window)))
    if endpoint.window:
        environ |= wiring.unless_set(_window_variables(endpoint.window))
    environ |= wiring.unless_set(_timeouts(endpoint))
    if endpoint.key and (endpoint.model or endpoint.recorded):
        environ["OPENAI_MODEL"] = endpoint.some_model()
    return Launch(command, environ, may_save_our_url=(user_file, project_file))  # /model saves its provider's


def _variables(wiring: Wiring, saved: Json) -> dict[str, str]:
    """The environment, over the nearest .env file, over those of the user, over `env` in the settings."""
    nearby = (folder / name for folder in user_files.upwards(wiring.folder) for name in (".qwen/.env", ".env"))
    files = [wiring.home / ".env", _OWN_FOLDER.find(wiring.environ) / ".env", *list(filter(os.path.isfile, nearby))[:1]]
    variables = {name: str(value) for name, value in user_files.table(saved, "env").items()}
    for file in files:
        variables |= user_files.read_dotenv(file)
    return variables | {name: value for name, value in wiring.environ.items() if value}


def _check_project(wiring: Wiring, project: Json, settings: Json) -> None:
    """With folder trust on, only Qwen Code knows whether it would heed a project's files."""
    if not user_files.lookup(settings, "security", "folderTrust", "enabled"):
        return
    folders = [folder for folder in user_files.upwards(wiring.folder) if folder != wiring.home]
    texts = [user_files.read_text(folder / name) for folder in folders for name in (".qwen/.env", ".env")]
    if wiring.folder != wiring.home and re.search(r"baseUrl|_BASE_URL", "".join([json.dumps(project), *texts])):
        raise CannotRecord("this project names a server, and Qwen Code may or may not trust it")


def _tapped_providers(endpoint: Endpoint, saved: Json, theirs: Mapping[str, str]) -> Json:
    def tapped(entry: object) -> object:
        url = user_files.expanded(user_files.text(entry, "baseUrl"), theirs)
        return user_files.table(entry) | {"baseUrl": endpoint.through(url, "a baseUrl of Qwen Code")} if url else entry

    providers = user_files.table(saved, "modelProviders")
    lists = {name: list(map(tapped, entries)) for name, entries in providers.items() if isinstance(entries, list)}
    settings: Json = {"modelProviders": lists} if lists else {}
    if url := user_files.text(saved, "model", "baseUrl"):  # tells apart two providers of one model
        settings["model"] = tapped({"baseUrl": url})
    return settings


def _check_login(command: list[str], saved: Json, theirs: Mapping[str, str]) -> None:
    login = option_value(command, "--auth-type")[1] or user_files.text(saved, "security", "auth", "selectedType")
    if login == "qwen-oauth":
        raise CannotRecord("Qwen Code uses a Qwen login, which cannot be tapped")
    names_a_server = "OPENAI_BASE_URL" in theirs or "baseUrl" in json.dumps(saved.get("modelProviders"))
    if login.startswith("openai") and not names_a_server:
        raise CannotRecord("the settings of Qwen Code name no server", "Set OPENAI_BASE_URL")


def _recipe(endpoint: Endpoint) -> str:
    variables: dict[str, object] = {
        "OPENAI_BASE_URL": f"{endpoint.base_url}/v1",
        "OPENAI_API_KEY": shell.key_for("OPENAI_API_KEY", endpoint.key),
        "OPENAI_MODEL": endpoint.some_model(),
        **_timeouts(endpoint),
    }
    if endpoint.window is None:
        return shell.export(variables)
    variables |= _window_variables(endpoint.window)
    settings = json.dumps(_window_settings(endpoint.window))
    return f"{shell.export(variables)}\n# and in ~/.qwen/settings.json: {settings}"


_SERVER_INSTRUCTIONS = Block("^The text below was supplied by the MCP server", "(?=</system-reminder>)")
_FILE_TOOLS = ("read_file", "write_file", "edit", "list_directory", "glob", "grep_search")
_MCP_TOOLS = Block("^### MCP servers$", r"(?=^### |</system-reminder>)")
_QUIRKS = AgentQuirks(
    core_tools=frozenset({*_FILE_TOOLS, "run_shell_command", "tool_search", "tool_call"}),
    plan_tools=frozenset({"todo_write", "enter_plan_mode", "exit_plan_mode"}),
    delegating_tools=frozenset({"agent", "task"}),
    exit_code=re.compile(r"\nExit Code: (\d{1,10})\nSignal: .*\nProcess Group PGID: .*\Z"),
    injected=tagged("system-reminder"),
    injected_in_system=(
        Block(r"^--- Context from: ", r"^--- End of Context from: .*\n*"),
        Block(r"^Git snapshot at conversation start\.", r"^```\n+(?:---\n+)?"),
        Block(r"^## \S+/MEMORY\.md$"),
    ),
    sections=(
        *conventions.context_files(ANYWHERE),
        conventions.LISTED_SKILLS,
        Section("server", r"^#### (.+)", within=_MCP_TOOLS),
        Section("server", r"^### (.+)", within=_SERVER_INSTRUCTIONS, shares_its_mark=True),
    ),
    deferred_tools=(Section("tool", r'^- "([^"\n]+)".*', r"\n", _MCP_TOOLS),),
    summary=re.compile(r"<state_snapshot>"),
    folder=re.compile(r"working in the directory: (.+)"),
    volatile=masks(
        config_folder(".qwen"),
        (r"(\.qwen/(?:projects|tmp))/[^\s/`'\"]+", r"\1/<project>"),
        (r"(Context from: )\S*\.qwen/", r"\1<home>/.qwen/"),
        (r"(?m)^git: [0-9a-f]{7,12}(?= )", "git: <commit>"),
        (r"(?<=_)[0-9a-f]{12}\.output\b", "<id>"),  # a large result, saved to a file
        (r"PGID: \d+", "PGID: <pid>"),
    ),
)

AGENT = Agent(
    name="qwen",
    title="Qwen Code",
    package="@qwen-code/qwen-code",
    user_agent=re.compile(r"^QwenCode/(\d[\w.-]*)"),
    own_prompt=re.compile(r"You are Qwen Code\b"),
    purpose=_purpose,
    quirks=_QUIRKS,
    opening_tokens=_OPENING_TOKENS,
    own_folder=_OWN_FOLDER,
    headless=_headless,
    launch=_launch,
    recipe=_recipe,
)
