"""Claude Code."""

import re
from collections.abc import Mapping
from pathlib import Path

from proxy.agents import jsonc
from proxy.agents.agent import Agent, Habits, Launch, Wiring, config_folder, masks, option_value
from proxy.agents.blocks import Block, tagged
from proxy.errors import SettingsError
from proxy.records import Purpose
from shims.jsonio import dumps
from shims.model import Request, Text

_OTHER_CLOUDS = ("CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_FOUNDRY")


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


def _launch(wiring: Wiring) -> Launch:
    """`env` in the user's settings beats the process's environment, and only --settings beats that."""
    environ = {"ANTHROPIC_BASE_URL": wiring.base_url}
    if wiring.key:  # a token, since an API key would make it ask for approval
        environ.update(dict.fromkeys(("ANTHROPIC_API_KEY", *_OTHER_CLOUDS), ""), ANTHROPIC_AUTH_TOKEN=wiring.key)
    command, theirs = option_value(wiring.command, "--settings")
    try:
        text = Path(theirs).read_text("utf-8") if theirs and not theirs.lstrip().startswith("{") else theirs or ""
    except OSError as error:
        raise SettingsError(f"cannot read {theirs}: {error.strerror}") from None
    settings = wiring.scratch / "settings.json"
    settings.write_bytes(dumps(jsonc.merged(jsonc.parse(text, "--settings"), {"env": environ})))
    return Launch([command[0], "--settings", str(settings), *command[1:]], environ)


_HABITS = Habits(
    plan_tools=frozenset({"TodoWrite", "TaskCreate", "TaskUpdate", "EnterPlanMode", "ExitPlanMode"}),
    delegating_tools=frozenset({"Agent", "Task"}),
    injected=tagged("system-reminder", "local-command-caveat"),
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
    user_agent=re.compile(r"claude-(?:cli|code)/(\d[\w.-]*)"),
    own_headers=("x-claude-code-session-id", "x-claude-code-agent-id"),
    session_headers=("x-claude-code-session-id",),
    purpose=_purpose,
    habits=_HABITS,
    stop_status=403,  # after a 400 it tries again and again, with fewer beta features each time
    launch=_launch,
    recipe=lambda url: f"export ANTHROPIC_BASE_URL={url} ANTHROPIC_API_KEY=${{ANTHROPIC_API_KEY:-none}}",
)
