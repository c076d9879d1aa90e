"""Claude Code."""

import re
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path

from proxy.agents import shell, user_files
from proxy.agents.agent import Agent, AgentQuirks, config_folder, masks, number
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
    option_value,
    options_of,
)
from proxy.agents.sections import Section
from proxy.base.errors import SettingsError
from proxy.base.inbound import TOKEN_HEADER
from proxy.base.records import Purpose
from proxy.base.text_files import read_text
from shims.jsonio import dumps, merged
from shims.model import Json, Request, Text

_BASE_URL = "ANTHROPIC_BASE_URL"
_FOUNDRY, _FOUNDRY_URL, _FOUNDRY_RESOURCE = (
    "CLAUDE_CODE_USE_FOUNDRY",
    "ANTHROPIC_FOUNDRY_BASE_URL",
    "ANTHROPIC_FOUNDRY_RESOURCE",
)
_CLOUDS = ("BEDROCK", "MANTLE", "VERTEX", "ANTHROPIC_AWS", "ANTHROPIC_GOOGLE_CLOUD")
# With any of these it ignores the base URL, and signs its requests or sends them in a form that is not our dialect.
_UNRECORDED = (*(f"CLAUDE_CODE_USE_{cloud}" for cloud in _CLOUDS), "ANTHROPIC_UNIX_SOCKET")
_SWITCHES = (*_UNRECORDED, _FOUNDRY)
_ADDRESSES = (_BASE_URL, _FOUNDRY_URL, _FOUNDRY_RESOURCE)
_MANAGED_FOLDERS = {"darwin": "/Library/Application Support/ClaudeCode", "win32": r"C:\Program Files\ClaudeCode"}
_OWN_MODEL = re.compile(r"claude-|^(?:default|best|opus|opusplan|sonnet|haiku)(?:\[1m])?$")
# Claude Code compacts this far below the window that it is told, which in a small one leaves no room to work.
_MOST_FOR_A_SUMMARY = 20_000
_BUFFER = 13_000
_SMALLEST_OWN_WINDOW = 100_000
_OPENING_TOKENS = 12_500
_SMALLEST_RESULT = 1000
_RESULT_LIMITS = {  # the default of each, and how many of its units a token is
    "CLAUDE_CODE_FILE_READ_MAX_OUTPUT_TOKENS": (25_000, 1.2),  # of a longer file it reads somewhat less than this
    "MAX_MCP_OUTPUT_TOKENS": (25_000, 1),
    "BASH_MAX_OUTPUT_LENGTH": (30_000, 4),
}
_WITH_A_VALUE = (  # options whose value is not a subcommand
    *("-p", "--print", "-r", "--resume", "-n", "--name", "-w", "--worktree", "-d", "--debug"),
    *("--model", "--fallback-model", "--effort", "--agent", "--permission-mode", "--session-id"),
    *("--settings", "--setting-sources", "--mcp-config", "--add-dir", "--plugin-dir", "--tools"),
    *("--system-prompt", "--append-system-prompt", "--output-format", "--input-format"),
)
_OWN_FOLDER = OwnFolder(
    ".claude",
    "CLAUDE_CONFIG_DIR",
    opt_outs=("env.DISABLE_TELEMETRY", "env.DISABLE_ERROR_REPORTING", "env.CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC"),
)


def _purpose(request: Request, headers: Mapping[str, str]) -> Purpose | None:
    last_parts = (part for message in request.messages[-2:] for part in message.parts)
    if any(isinstance(part, Text) and part.text.startswith("CRITICAL: Respond with TEXT ONLY") for part in last_parts):
        return "compaction"
    if not request.tools and "web_search" in request.hosted_tools:
        return "web_search"
    if "x-claude-code-agent-id" in headers:
        return "subagent"
    wants_title = not request.tools and any("title" in text[:400] for text in request.system)
    return "title" if wants_title else None


def _result_limits(window: Window) -> dict[str, object]:
    """Claude Code gives up if it must compact again and again within three turns, so three tool results must fit."""
    tokens = max((window.compact_at - _OPENING_TOKENS) // 3, _SMALLEST_RESULT)
    limits: dict[str, object] = {}
    for name, (default, per_token) in _RESULT_LIMITS.items():
        if tokens * per_token < default:
            limits[name] = round(tokens * per_token)
    return limits


def _window_variables(window: Window | None, model: str | None) -> dict[str, object]:
    if window is None:
        return {}
    limits = {"CLAUDE_CODE_MAX_OUTPUT_TOKENS": window.reply, **_result_limits(window)}
    reserve = min(window.reply, _MOST_FOR_A_SUMMARY)
    if model and not _OWN_MODEL.search(model):
        return {"CLAUDE_CODE_MAX_CONTEXT_TOKENS": window.compact_at + reserve + _BUFFER, **limits}
    # Under a model of its own it takes no window, but a share of one to compact at.
    assumed = max(window.tokens, _SMALLEST_OWN_WINDOW)
    share = 100 * window.compact_at // (assumed - reserve)
    return {"CLAUDE_CODE_AUTO_COMPACT_WINDOW": assumed, "CLAUDE_AUTOCOMPACT_PCT_OVERRIDE": share, **limits}


def _model_variables(endpoint: Endpoint, chosen: str | None) -> dict[str, object]:
    """`chosen` is the model that the user gave the agent itself."""
    variables = _window_variables(endpoint.window, chosen or endpoint.model)
    if variables and endpoint.model and not chosen:
        return {"ANTHROPIC_MODEL": endpoint.model, **variables}
    return variables


def _headless(prompt: str, model: str | None) -> Launch:
    command = ["claude", "--dangerously-skip-permissions", *model_option(model), "--print", "--", prompt]
    return Launch(command, {"IS_SANDBOX": "1"})  # or it refuses to run as root


def _launch(wiring: Wiring) -> Launch:
    """`env` in the user's settings beats the process's environment, and only --settings beats that."""
    wiring.refuse(
        "--cloud",
        "--environment",
        "--bg",
        "--background",
        "attach",
        "agents",
        "respawn",
        "ultrareview",
        with_a_value=_WITH_A_VALUE,
    )
    _check_managed_settings()
    endpoint = wiring.endpoint
    command, option = option_value(wiring.command, "--settings")
    given = _settings_in(option or "{}", wiring)
    theirs = {**wiring.environ, **_saved_variables(wiring), **_variables_in(given)}

    connection = _tap(wiring, theirs) if endpoint.taps else _named_upstream(endpoint, theirs)
    settings = wiring.write("settings.json", dumps(merged(given, {"env": connection})))
    chosen = option_value(command, "--model")[1] or wiring.environ.get("ANTHROPIC_MODEL")
    environ = connection | wiring.unless_set(_model_variables(endpoint, chosen))
    return Launch([command[0], "--settings", settings, *command[1:]], environ)


def _tap(wiring: Wiring, theirs: Mapping[str, str]) -> dict[str, str]:
    endpoint = wiring.endpoint
    for name in _UNRECORDED:
        if _is_set(theirs, name):
            raise CannotRecord(f"with {name}, the calls of Claude Code cannot be recorded")
    if _is_set(theirs, _FOUNDRY):
        resource = theirs.get(_FOUNDRY_RESOURCE)
        url = f"https://{resource}.services.ai.azure.com/anthropic" if resource else theirs.get(_FOUNDRY_URL, "")
        return {_FOUNDRY_URL: endpoint.through(url, _FOUNDRY_URL), _FOUNDRY_RESOURCE: ""}
    if theirs.get(_BASE_URL):
        return {_BASE_URL: endpoint.through(theirs[_BASE_URL], _BASE_URL)}
    profile = _profile_file(wiring, theirs)
    if user_files.read_json(profile).get("base_url") not in (None, "", "https://api.anthropic.com"):
        raise CannotRecord(f"{profile} has a base URL that Claude Code may or may not use", f"Set {_BASE_URL}")
    return {_BASE_URL: endpoint.base_url}


def _named_upstream(endpoint: Endpoint, theirs: Mapping[str, str]) -> dict[str, str]:
    connection = dict.fromkeys(_SWITCHES, "")
    # With its own server in the URL, the proxy knows which server its further headers are meant for.
    own = [url for name, url in sorted(theirs.items()) if url and re.fullmatch(r"ANTHROPIC_\w*BASE_URL", name)]
    connection[_BASE_URL] = endpoint.through(theirs.get(_BASE_URL) or next(iter(own), ""), _BASE_URL)
    if endpoint.key:  # a token, since an API key would make it ask for approval
        connection.update(ANTHROPIC_API_KEY="", ANTHROPIC_AUTH_TOKEN=endpoint.key, CLAUDE_CODE_USE_GATEWAY="")
    return connection


def _is_set(variables: Mapping[str, str], name: str) -> bool:
    return variables.get(name, "").strip().lower() not in ("", "0", "false", "no", "off")


def _variables_in(settings: Json) -> dict[str, str]:
    return {name: str(value) for name, value in user_files.table(settings, "env").items() if value is not None}


def _saved_variables(wiring: Wiring) -> dict[str, str]:
    """The variables under `env` in the settings of the user and of the project."""
    own_folder = _OWN_FOLDER.find(wiring.environ)
    state = _read(wiring, Path(wiring.environ.get("CLAUDE_CONFIG_DIR") or wiring.home, ".claude.json"))
    local = ".claude/settings.local.json"
    files = [
        ("user", own_folder / "settings.json"),
        ("project", wiring.folder / ".claude/settings.json"),
        ("local", wiring.folder / local),
        ("local", user_files.repository_of(wiring.folder) / local),
    ]
    sources = option_value(wiring.command, "--setting-sources")[1]
    variables = _variables_in(state)
    for source, file in files:
        if sources is not None and source not in sources:
            continue
        found = _variables_in(_read(wiring, file))
        names_a_server = wiring.endpoint.taps and found.keys() & _ADDRESSES
        if names_a_server and file.parent != own_folder and not _is_trusted(wiring, state):
            why = f"{file} names a server, and Claude Code does not trust this folder yet"
            raise CannotRecord(why, "Trust it in a plain `claude` first")
        variables |= found
    return variables


def _read(wiring: Wiring, file: Path) -> Json:
    """Claude Code skips a file that is not strict JSON. So do we, unless the file might name the server to tap."""
    try:
        return user_files.parse_strict_json(user_files.read_text(file), file)
    except SettingsError as error:
        if wiring.endpoint.taps:
            why = f"{error}. Claude Code skips a settings file that is not strict JSON, so its server is in doubt"
            raise CannotRecord(why, "Correct the file (no comments or trailing commas)") from None
        return {}


def _is_trusted(wiring: Wiring, state: Json) -> bool:
    """Through --settings, a stranger's repository would get the user's key before they were asked about it."""
    if {"-p", "--print"}.intersection(options_of(wiring.command)):  # it does not ask then
        return True
    folders = user_files.upwards(wiring.folder)
    return any(user_files.lookup(state, "projects", each.as_posix(), "hasTrustDialogAccepted") for each in folders)


def _check_managed_settings() -> None:
    """An administrator's settings beat ours."""
    folder = Path(_MANAGED_FOLDERS.get(sys.platform, "/etc/claude-code"))
    for file in (folder / "managed-settings.json", *folder.glob("managed-settings.d/*.json")):
        variables = _variables_in(user_files.read_json(file))
        for name in (_BASE_URL, *_SWITCHES):
            if _is_set(variables, name):
                raise GoesRound(f"{name} in {file}", "Ask your administrator")


def _profile_file(wiring: Wiring, theirs: Mapping[str, str]) -> Path:
    """The file of the login that Anthropic's own command line saves."""
    configs = Path(theirs.get("XDG_CONFIG_HOME") or wiring.home / ".config")
    folder = Path(theirs.get("ANTHROPIC_CONFIG_DIR") or configs / "anthropic")
    name = theirs.get("ANTHROPIC_PROFILE") or user_files.read_text(folder / "active_config").strip() or "default"
    return folder / "configs" / f"{name}.json"


def _settings_in(option: str, wiring: Wiring) -> Json:
    parse = user_files.parse_strict_json if wiring.endpoint.taps else user_files.parse_json
    if option.lstrip().startswith("{"):
        return parse(option, "--settings")
    return parse(read_text(wiring.folder / option), option)


def _recipe(endpoint: Endpoint) -> str:
    key = shell.key_for("ANTHROPIC_API_KEY", endpoint.key)
    lines = [shell.export({"ANTHROPIC_BASE_URL": endpoint.base_url, "ANTHROPIC_API_KEY": key})]
    if model := _model_variables(endpoint, None):
        lines.append(shell.export(model))
    return "\n".join(lines)


def _login_recipe(endpoint: Endpoint) -> str:
    variables = {"ANTHROPIC_BASE_URL": endpoint.base_url}
    if endpoint.key:  # the login has the place of the key
        variables["ANTHROPIC_CUSTOM_HEADERS"] = f"{TOKEN_HEADER}: {endpoint.key}"
    return f"unset ANTHROPIC_API_KEY ANTHROPIC_AUTH_TOKEN; {shell.export(variables)}"


def _allowance(headers: Mapping[str, str]) -> Iterator[tuple[str, float]]:
    for name, value in headers.items():
        period = re.fullmatch(r"anthropic-ratelimit-unified-(\w{1,20})-utilization", name)
        if period and (used := number(value)) is not None:
            yield period[1], used


_SKILL_TEXT = r"\ABase directory for this skill: "
_SKILL_LIST = r"^The following skills are available[^\n]*\n\n"
# In a system message its reminders have no tags, and one ends where the next begins.
_NEXT_REMINDER = (
    r"(?=</system-reminder>|^(?:The following (?:skills|deferred tools|MCP servers have disconnected)"
    r"|Available agent types|While \w+ (?:permissions )?mode is active|Today's date is|<total_tokens>)|\Z)"
)
_DEFERRED_TOOLS = Block("^The following deferred tools", r"\n\n|\Z")
_FILES = Section(
    "file",
    r"^Contents of ((?:[/~]|[A-Za-z]:\\).*?)(?: \([^()\n]*\))?:\n\n",
    within=Block(r"^<system-reminder>$", r"(?=</system-reminder>|^# (?:currentDate|userEmail|gitStatus)$)"),
)
_SECTIONS = (
    _FILES,
    Section("skill", r"^- (\S+?)(?:: |$)", within=Block(_SKILL_LIST, r"(?=\n\n|</system-reminder>|\Z)")),
    Section("skill", rf"{_SKILL_TEXT}.*[/\\](.+)"),
    Section("server", r"^mcp__(\S+?)__\S+", r"\n|\Z", within=_DEFERRED_TOOLS),
    Section("server", r"^## (.+)", within=Block("^# MCP Server Instructions$", _NEXT_REMINDER), shares_its_mark=True),
)
_QUIRKS = AgentQuirks(
    core_tools=frozenset({"Read", "Write", "Edit", "Glob", "Grep", "Bash", "PowerShell", "ToolSearch"}),
    allowance=_allowance,
    plan_tools=frozenset({"TodoWrite", "TaskCreate", "TaskUpdate", "EnterPlanMode", "ExitPlanMode"}),
    delegating_tools=frozenset({"Agent", "Task"}),
    injected=(
        *tagged("system-reminder", "local-command-caveat"),
        Block(r"\[Request interrupted by user", r"\]"),
        Block(_SKILL_TEXT),
    ),
    deferred_tools=(Section("tool", r"^([\w.:-]+)$", r"\n|\Z", _DEFERRED_TOOLS),),
    sections=_SECTIONS,
    sections_in_results=(_FILES,),
    injected_in_system=(Block("^gitStatus: "),),
    folder=re.compile(r"(?:Primary working|Working) directory: (.+)"),
    volatile=masks(
        config_folder(".claude"),
        (r"(\.claude/projects|/claude-\d+)/[^\s/`'\"]+", r"\1/<project>"),
        (r"(/tool-results/)[\w-]+", r"\1<id>"),  # a large result, saved to a file
        (r"OS Version: .*", "OS Version: <os>"),
        (r"<total_tokens>\d+", "<total_tokens><n>"),
        (r"\b(agentId: |to: '|duration_ms: |background with ID: |task-id>)\w+", r"\1<id>"),
        (r"(/tasks/)\w+(\.output\b)", r"\1<id>\2"),
        (r"<duration_ms>\d+", "<duration_ms><n>"),
        (r"(?m)^[0-9a-f]{7,12}(?= \S)", "<commit>"),
    ),
    environment_details=masks((r"(Is (?:directory )?a git repo(?:sitory)?: )\w+", r"\1<either>")),
    list_headings=("skills are available", "deferred tool"),
    exit_code=re.compile(r"\AExit code (\d{1,10})$", re.MULTILINE),
    commands=(
        *tagged("command-name", "command-message", "command-args", "local-command-stdout", "local-command-stderr"),
        *tagged("bash-input", "bash-stdout", "bash-stderr"),
    ),
    summary=re.compile(r"This session is being continued from a previous conversation"),
)

AGENT = Agent(
    name="claude",
    title="Claude Code",
    package="@anthropic-ai/claude-code",
    user_agent=re.compile(r"claude-(?:cli|code)/(\d[\w.-]*)"),
    own_headers=("x-claude-code-session-id", "x-claude-code-agent-id"),
    session_headers=("x-claude-code-session-id",),
    purpose=_purpose,
    quirks=_QUIRKS,
    opening_tokens=_OPENING_TOKENS,
    stop_status=424,  # after a 400 it tries again with fewer beta features, and after most others with other models
    own_folder=_OWN_FOLDER,
    headless=_headless,
    launch=_launch,
    recipe=_recipe,
    login_recipe=_login_recipe,
    own_edits={
        "drop_tools": "--disallowedTools",
        "system_prompt": "--system-prompt-file",
        "append_system": "--append-system-prompt",
        "max_result_tokens": "BASH_MAX_OUTPUT_LENGTH and MAX_MCP_OUTPUT_TOKENS",
    },
)
