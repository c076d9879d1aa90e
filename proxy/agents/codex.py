"""Codex."""

import re
from collections.abc import Mapping

from proxy.agents.agent import Agent, Habits, Launch, Wiring, config_folder, masks
from proxy.agents.blocks import Block, tagged
from proxy.records import Purpose
from shims.model import Request

_KEY_VARIABLES = ("CODEX_API_KEY", "OPENAI_API_KEY")
_CONFIG_OPTION = re.compile(r"(?:-c|--config)$|(?:-c[^\s=]*|--config)=")
_CONTEXT_TAGS = ("environment_context", "user_instructions", "turn_aborted", "subagent_notification", "skill")


def _purpose(request: Request, headers: Mapping[str, str]) -> Purpose | None:
    if re.search(r'"request_kind":\s*"compaction"', headers.get("x-codex-turn-metadata", "")):
        return "compaction"
    return "subagent" if "x-openai-subagent" in headers else None


def _provider(base_url: str, login: str) -> str:
    """A provider of its own: the built-in one tries a WebSocket first."""
    return f'model_providers.shimtap={{name="shimtap",base_url="{base_url}/v1",wire_api="responses",{login}}}'


def _launch(wiring: Wiring) -> Launch:
    environ = {"SHIMTAP_AGENT_KEY": wiring.key} if wiring.key else {}
    variable = next((name for name in (*environ, *_KEY_VARIABLES) if name in environ or wiring.environ.get(name)), None)
    login = f'env_key="{variable}"' if variable else "requires_openai_auth=true"
    options = ["-c", "model_provider=shimtap", "-c", _provider(wiring.base_url, login)]
    # Of two -c options for one key the later wins, so ours go after the user's last.
    command = wiring.command
    words = command[: command.index("--")] if "--" in command else command
    theirs = [at for at, word in enumerate(words) if _CONFIG_OPTION.match(word)]
    at = theirs[-1] + (1 if "=" in words[theirs[-1]] else 2) if theirs else 1
    return Launch([*command[:at], *options, *command[at:]], environ)


def _recipe(base_url: str) -> str:
    provider = _provider(base_url, 'env_key="OPENAI_API_KEY"')
    return f"OPENAI_API_KEY=${{OPENAI_API_KEY:-none}} codex -c model_provider=shimtap -c '{provider}'"


_HABITS = Habits(
    plan_tools=frozenset({"update_plan"}),
    delegating_tools=frozenset({"spawn_agent", "multi_agent_v1__spawn_agent", "collaboration__spawn_agent"}),
    injected=(*tagged(*_CONTEXT_TAGS), Block(r"# AGENTS\.md instructions", "</INSTRUCTIONS>")),
    folder=re.compile(r"<cwd>([^<\n]+)</cwd>"),
    volatile=masks(
        config_folder(".codex"),
        (r"<timezone>[^<]*</timezone>", "<timezone/>"),
        (r'(Chunk ID: |"chunk_id":"|session ID |"session_id":)\w+', r"\1<id>"),
        (r'(Wall time:? |"wall_time_seconds":)[\d.e-]+', r"\1<time>"),
        (r'(Original token count: |"original_token_count":)\d+', r"\1<n>"),
    ),
    list_headings=("deferred tool",),
    telling_arguments=("cmd", "command", "input", "query", "path", "message"),
    exit_code=re.compile(
        r"(?:\A(?:Chunk ID: .*\n)?Wall time: .*\nProcess exited with code |\AExit code: "
        r'|(?:"wall_time_seconds":[\d.e-]+,|"metadata":\{)"exit_code":)(-?\d{1,10})'
    ),
    commands=tagged("user_shell_command"),
    summary=re.compile(r"Another language model started to solve this problem"),
)

AGENT = Agent(
    name="codex",
    title="Codex",
    user_agent=re.compile(r"^codex[\w-]*/(\d[\w.-]*)", re.IGNORECASE),
    own_headers=("x-codex-turn-metadata", "x-codex-window-id", "x-codex-parent-thread-id", "x-openai-subagent"),
    session_headers=("session-id", "session_id", "x-codex-parent-thread-id", "thread-id"),
    purpose=_purpose,
    habits=_HABITS,
    launch=_launch,
    recipe=_recipe,
)
