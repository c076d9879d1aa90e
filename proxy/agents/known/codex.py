"""Codex."""

import re
import shlex
from collections.abc import Iterator, Mapping

from proxy.agents import jsonc, shell
from proxy.agents.agent import Agent, AgentQuirks, config_folder, masks, number
from proxy.agents.blocks import Block, tagged
from proxy.agents.launching import Endpoint, Launch, OwnFolder, Window, Wiring, model_option, options_of
from proxy.base.inbound import TOKEN_HEADER
from proxy.base.records import Purpose
from shims.jsonio import dumps_text
from shims.model import Json, Request

_KEY = "CODEX_API_KEY"
_HEADLESS = frozenset({"exec", "e"})
_ONLY_FOR_OPENAI = b'"internal_chat_message_metadata_passthrough"'
_WINDOW_SETTING = re.compile(r"(?m)^(?:-c=?|--config=|[ \t]*)model_(?:context_window|auto_compact_token_limit)\s*=")
_CONFIG_OPTION = re.compile(r"(?:-c|--config)$|(?:-c[^\s=]*|--config)=")
_CONTEXT_TAGS = ("environment_context", "user_instructions", "turn_aborted", "subagent_notification", "skill")
_OWN_FOLDER = OwnFolder(".codex", "CODEX_HOME", "config.toml", ("analytics.enabled",), ("CODEX_SQLITE_HOME",))


def _purpose(request: Request, headers: Mapping[str, str]) -> Purpose | None:
    if re.search(r'"request_kind":\s*"compaction"', headers.get("x-codex-turn-metadata", "")):
        return "compaction"
    return "subagent" if "x-openai-subagent" in headers else None


def _talks_to_openai(endpoint: Endpoint) -> bool:
    """If so it offers one more tool, and leaves compaction to the server. No other server can do that."""
    if endpoint.recorded:
        return _ONLY_FOR_OPENAI in endpoint.recorded.body
    return "responses" in endpoint.vendor_dialects


def _built_in_provider(endpoint: Endpoint) -> dict[str, object]:
    return {"model_provider": "openai", "openai_base_url": f"{endpoint.base_url}/v1"}


def _own_provider(endpoint: Endpoint, login: str) -> dict[str, object]:
    name = "OpenAI" if _talks_to_openai(endpoint) else "shimtap"  # it tells OpenAI by this name
    table = f'{{name="{name}",base_url="{endpoint.base_url}/v1",wire_api="responses",{login}}}'
    return {"model_provider": "shimtap", "model_providers.shimtap": table}


def _window_settings(window: Window | None) -> dict[str, object]:
    if window is None:
        return {}
    return {"model_context_window": window.tokens, "model_auto_compact_token_limit": window.compact_at}


def _options(settings: Mapping[str, object]) -> list[str]:
    return [word for key, value in settings.items() for word in ("-c", f"{key}={value}")]


def _headless(prompt: str, model: str | None) -> Launch:
    unconfined = ["--skip-git-repo-check", "--sandbox", "danger-full-access"]
    return Launch(["codex", "exec", *unconfined, *model_option(model), "--", prompt])


def _launch(wiring: Wiring) -> Launch:
    endpoint, words = wiring.endpoint, options_of(wiring.command)
    key = endpoint.key or _key_of_user(wiring)
    # The built-in provider takes a key from the environment only when it is headless.
    can_sign_in = key is None or bool(_HEADLESS.intersection(words))
    if _talks_to_openai(endpoint) and can_sign_in:
        settings = _built_in_provider(endpoint)
    else:
        settings = _own_provider(endpoint, f'env_key="{_KEY}"' if key else "requires_openai_auth=true")
    if not _sets_a_window(wiring):
        settings |= _window_settings(endpoint.window)

    # Of two -c options for one key the later wins, so ours go after the user's last.
    after = 1
    for position, word in enumerate(words):
        if _CONFIG_OPTION.match(word):
            after = position + (1 if "=" in word else 2)
    command = [*wiring.command[:after], *_options(settings), *wiring.command[after:]]
    return Launch(command, {_KEY: key} if key else {})


def _key_of_user(wiring: Wiring) -> str | None:
    """As in a plain run, a saved login comes before OPENAI_API_KEY."""
    if key := wiring.environ.get(_KEY):
        return key
    if (_OWN_FOLDER.find(wiring.environ) / "auth.json").exists():
        return None
    return wiring.environ.get("OPENAI_API_KEY") or None


def _sets_a_window(wiring: Wiring) -> bool:
    config = jsonc.read_text(_OWN_FOLDER.find(wiring.environ) / _OWN_FOLDER.settings)
    top_level = re.split(r"(?m)^\s*\[", config, maxsplit=1)[0]
    return any(_WINDOW_SETTING.search(text) for text in (top_level, *options_of(wiring.command)))


def _recipe(endpoint: Endpoint) -> str:
    settings = _own_provider(endpoint, 'env_key="OPENAI_API_KEY"') | _window_settings(endpoint.window)
    return f"OPENAI_API_KEY={shell.key_for('OPENAI_API_KEY', endpoint.key)} codex {shlex.join(_options(settings))}"


def _login_recipe(endpoint: Endpoint) -> str:
    settings = _built_in_provider(endpoint)
    if endpoint.key:  # the login has the place of the key, and only a provider of our own can add a header
        header = f'env_http_headers={{{TOKEN_HEADER}="{endpoint.key.removeprefix("$")}"}}'
        settings = _own_provider(endpoint, f"requires_openai_auth=true,{header}")
    return f"codex {shlex.join(_options(settings))}"


def _in_code_mode(command: str) -> tuple[str, Json]:
    return "exec", {"input": f"text(await tools.exec_command({dumps_text({'cmd': command})}))"}


def _allowance(headers: Mapping[str, str]) -> Iterator[tuple[str, float]]:
    for limit in ("primary", "secondary"):
        percent = number(headers.get(f"x-codex-{limit}-used-percent", ""))
        minutes = number(headers.get(f"x-codex-{limit}-window-minutes", ""))
        if percent is not None:
            yield _period(round(minutes)) if minutes else limit, percent / 100


def _period(minutes: int) -> str:
    for unit, length in (("d", 24 * 60), ("h", 60)):
        if minutes % length == 0:
            return f"{minutes // length}{unit}"
    return f"{minutes}m"


_HABITS = AgentQuirks(
    allowance=_allowance,
    shell_call=_in_code_mode,
    plan_tools=frozenset({"update_plan"}),
    delegating_tools=frozenset({"spawn_agent", "multi_agent_v1__spawn_agent", "collaboration__spawn_agent"}),
    injected=(*tagged(*_CONTEXT_TAGS), Block(r"# AGENTS\.md instructions", "</INSTRUCTIONS>")),
    folder=re.compile(r"<cwd>([^<\n]+)</cwd>"),
    volatile=masks(
        config_folder(".codex"),
        (r'("nickname":)"[^"]*"', r'\1"<nickname>"'),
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
    package="@openai/codex",
    user_agent=re.compile(r"^codex[\w-]*/(\d[\w.-]*)", re.IGNORECASE),
    own_headers=("x-codex-turn-metadata", "x-codex-window-id", "x-codex-parent-thread-id", "x-openai-subagent"),
    session_headers=("session-id", "session_id", "x-codex-parent-thread-id", "thread-id"),
    purpose=_purpose,
    habits=_HABITS,
    opening_tokens=12_000,
    own_folder=_OWN_FOLDER,
    headless=_headless,
    launch=_launch,
    recipe=_recipe,
    login_recipe=_login_recipe,
)
