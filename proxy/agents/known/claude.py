"""Claude Code."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from proxy.agents import jsonc, shell
from proxy.agents.agent import Agent, AgentQuirks, config_folder, masks, number
from proxy.agents.blocks import Block, tagged
from proxy.agents.launching import Endpoint, Launch, OwnFolder, Window, Wiring, model_option, option_value
from proxy.base.errors import SettingsError
from proxy.base.inbound import TOKEN_HEADER
from proxy.base.records import Purpose
from shims.jsonio import dumps, merged
from shims.model import Json, Request, Text

_OTHER_CLOUDS = ("CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_FOUNDRY")
_OWN_MODEL = re.compile(r"claude-|^(?:default|best|opus|opusplan|sonnet|haiku)(?:\[1m])?$")
# It compacts this far below the window that it is told, which in a small one leaves no room to work.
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
    """It gives up if it has to compact again and again within three turns, so three tool results must fit."""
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
    endpoint = wiring.endpoint
    connection = {"ANTHROPIC_BASE_URL": endpoint.base_url}
    if endpoint.key:  # a token, since an API key would make it ask for approval
        connection |= dict.fromkeys(("ANTHROPIC_API_KEY", *_OTHER_CLOUDS), "")
        connection["ANTHROPIC_AUTH_TOKEN"] = endpoint.key
    command, theirs = option_value(wiring.command, "--settings")
    settings = wiring.scratch / "settings.json"
    settings.write_bytes(dumps(merged(_settings_in(theirs or "{}"), {"env": connection})))

    chosen = option_value(command, "--model")[1] or wiring.environ.get("ANTHROPIC_MODEL")
    environ = connection | wiring.unless_set(_model_variables(endpoint, chosen))
    return Launch([command[0], "--settings", str(settings), *command[1:]], environ)


def _settings_in(option: str) -> Json:
    if option.lstrip().startswith("{"):
        return jsonc.parse(option, "--settings")
    if not Path(option).exists():
        raise SettingsError(f"cannot read {option}: No such file or directory")
    return jsonc.read(Path(option))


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


_HABITS = AgentQuirks(
    allowance=_allowance,
    plan_tools=frozenset({"TodoWrite", "TaskCreate", "TaskUpdate", "EnterPlanMode", "ExitPlanMode"}),
    delegating_tools=frozenset({"Agent", "Task"}),
    injected=(*tagged("system-reminder", "local-command-caveat"), Block(r"\[Request interrupted by user", r"\]")),
    injected_in_system=(Block("^gitStatus: "),),
    folder=re.compile(r"(?:Primary working|Working) directory: (.+)"),
    volatile=masks(
        config_folder(".claude"),
        (r"(\.claude/projects|/claude-\d+)/[^\s/`'\"]+", r"\1/<project>"),
        (r"OS Version: .*", "OS Version: <os>"),
        (r"<total_tokens>\d+", "<total_tokens><n>"),
        (r"\b(agentId: |to: '|duration_ms: )\w+", r"\1<id>"),
        (r"(?m)^[0-9a-f]{7,12}(?= \S)", "<commit>"),
    ),
    circumstances=masks((r"(Is (?:directory )?a git repo(?:sitory)?: )\w+", r"\1<either>")),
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
    habits=_HABITS,
    opening_tokens=_OPENING_TOKENS,
    stop_status=424,  # after a 400 it tries again with fewer beta features, and after most others with other models
    own_folder=_OWN_FOLDER,
    headless=_headless,
    launch=_launch,
    recipe=_recipe,
    login_recipe=_login_recipe,
)
