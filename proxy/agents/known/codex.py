"""Codex."""

import re
import shlex
import tomllib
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
    option_values,
    options_of,
)
from proxy.agents.sections import Section
from proxy.base.inbound import TOKEN_HEADER
from proxy.base.records import Purpose
from shims.jsonio import dumps_text
from shims.model import Json, Request

_KEY = "CODEX_API_KEY"
_HEADLESS = frozenset({"exec", "e"})
_ONLY_FOR_OPENAI = b'"internal_chat_message_metadata_passthrough"'
_WINDOW_SETTINGS = frozenset({"model_context_window", "model_auto_compact_token_limit"})
_CONFIG_OPTION = re.compile(r"(?:-c|--config)$|(?:-c[^\s=]*|--config)=")
_SYSTEM_FOLDER = Path("/etc/codex")
_LOCAL_PORTS = {"ollama": 11434, "lmstudio": 1234}
_CONTEXT_TAGS = ("environment_context", "user_instructions", "turn_aborted", "subagent_notification", "skill")
_WITH_A_VALUE = (  # options whose value is not a subcommand
    *("-c", "--config", "-m", "--model", "-p", "--profile", "-s", "--sandbox", "-a", "--ask-for-approval"),
    *("-C", "--cd", "-i", "--image", "--add-dir", "--enable", "--disable", "--local-provider"),
)
_OWN_FOLDER = OwnFolder(".codex", "CODEX_HOME", "config.toml", ("analytics.enabled",), ("CODEX_SQLITE_HOME",))


def _purpose(request: Request, headers: Mapping[str, str]) -> Purpose | None:
    if re.search(r'"request_kind":\s*"compaction"', headers.get("x-codex-turn-metadata", "")):
        return "compaction"
    return "subagent" if "x-openai-subagent" in headers else None


def _talks_to_openai(endpoint: Endpoint) -> bool:
    """Whether Codex's server is OpenAI. Only then may it offer one more tool, and leave compaction to the server."""
    if endpoint.recorded:
        return _ONLY_FOR_OPENAI in endpoint.recorded.body
    return "responses" in endpoint.vendor_dialects


def _built_in_provider(url: str) -> dict[str, object]:
    return {"model_provider": "openai", "openai_base_url": url}


def _own_provider(endpoint: Endpoint, url: str, login: str) -> dict[str, object]:
    name = "OpenAI" if _talks_to_openai(endpoint) else "shimtap"  # it tells OpenAI by this name
    table = f'{{name="{name}",base_url="{url}",wire_api="responses",{login}}}'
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
    wiring.refuse("--remote", "--cloud", "cloud", "queue", "agents", "remote-control", with_a_value=_WITH_A_VALUE)
    managed = _SYSTEM_FOLDER / "managed_config.toml"  # beats the command line
    if user_files.read_toml(managed).keys() & {"model_provider", "openai_base_url"}:
        raise GoesRound(f"the provider in {managed}", "Ask your administrator")
    endpoint, command = wiring.endpoint, wiring.command
    config = _config(wiring)
    provider = _provider_of(command, config)
    settings = _their_providers(endpoint, config)
    environ = {}
    if not endpoint.taps or provider == "openai":
        command = [word for word in option_value(command, "--local-provider")[0] if word != "--oss"]
        key = endpoint.key or _key_of_user(wiring)
        settings |= _in_place_of_openai(wiring, config, key)
        environ = {_KEY: key} if key else {}
    elif provider in _LOCAL_PORTS and "--oss" not in command:
        port = wiring.environ.get("CODEX_OSS_PORT") or _LOCAL_PORTS[provider]
        url = wiring.environ.get("CODEX_OSS_BASE_URL") or f"http://localhost:{port}/v1"
        environ = {"CODEX_OSS_BASE_URL": endpoint.through(url, "CODEX_OSS_BASE_URL")}
    elif f"model_providers.{provider}.base_url" not in settings:
        raise CannotRecord(f"calls to Codex's provider '{provider}' cannot be recorded")
    if not config.keys() & _WINDOW_SETTINGS:
        settings |= _window_settings(endpoint.window)

    # Of two -c options for one key the later wins, so ours go after the user's last.
    after = 1
    for position, word in enumerate(options_of(command)):
        if _CONFIG_OPTION.match(word):
            after = position + (1 if "=" in word else 2)
    return Launch([*command[:after], *_options(settings), *command[after:]], environ)


def _config(wiring: Wiring) -> Json:
    """Codex's settings, from files and options. It takes no provider from a project's own file."""
    folder = _OWN_FOLDER.find(wiring.environ)
    files = [_SYSTEM_FOLDER / "config.toml"]
    if "--ignore-user-config" not in wiring.command:
        files.append(folder / "config.toml")
    if profile := option_value(wiring.command, "--profile", "-p")[1]:
        files.append(folder / f"{profile}.config.toml")
    saved = user_files.layered(map(user_files.read_toml, files))
    older_profile = user_files.table(saved, "profiles", profile or user_files.text(saved, "profile"))
    options = option_values(wiring.command, "--config", "-c")[1]
    return user_files.layered([saved, older_profile, *map(_setting_in, options)])


def _setting_in(option: str) -> Json:
    key, _, text = option.partition("=")
    try:
        value = tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        value = text.strip().strip("\"'")
    return user_files.nested(key.strip().split("."), value)


def _provider_of(command: list[str], config: Json) -> str:
    if "--oss" in command:  # with which it also manages the server, at addresses of its own
        return "--oss"
    return user_files.text(config, "model_provider") or "openai"


def _their_providers(endpoint: Endpoint, config: Json) -> dict[str, object]:
    """All of them, since a resumed conversation or a subagent may have another than the one that is chosen."""
    settings: dict[str, object] = {}
    for name, provider in user_files.table(config, "model_providers").items():
        key, url = f"model_providers.{name}.base_url", user_files.text(provider, "base_url")
        if url and "." not in name and "aws" not in provider:  # -c cannot name the one, and the other is signed
            settings[key] = endpoint.through(url, key)
    if url := user_files.text(config, "openai_base_url"):
        settings["openai_base_url"] = endpoint.through(url, "openai_base_url")
    return settings


def _in_place_of_openai(wiring: Wiring, config: Json, key: str | None) -> dict[str, object]:
    endpoint = wiring.endpoint
    own = user_files.text(config, "openai_base_url")
    if not own and key and key == wiring.environ.get("OPENAI_API_KEY"):  # that key belongs with this variable
        own = wiring.environ.get("OPENAI_BASE_URL", "")
    url = endpoint.through(own, "the base URL of Codex") if own else f"{endpoint.base_url}/v1"
    # The built-in provider takes a key from the environment only when it is headless.
    can_sign_in = key is None or bool(_HEADLESS.intersection(options_of(wiring.command)))
    if _talks_to_openai(endpoint) and can_sign_in:
        return _built_in_provider(url)
    login = f'env_key="{_KEY}"' if key else "requires_openai_auth=true"
    return {"openai_base_url": url, **_own_provider(endpoint, url, login)}


def _key_of_user(wiring: Wiring) -> str | None:
    """The key that a plain run would use. A saved login comes before OPENAI_API_KEY."""
    if key := wiring.environ.get(_KEY):
        return key
    if (_OWN_FOLDER.find(wiring.environ) / "auth.json").exists():
        return None
    return wiring.environ.get("OPENAI_API_KEY") or None


def _recipe(endpoint: Endpoint) -> str:
    settings = _own_provider(endpoint, f"{endpoint.base_url}/v1", 'env_key="OPENAI_API_KEY"') | _window_settings(
        endpoint.window
    )
    return f"OPENAI_API_KEY={shell.key_for('OPENAI_API_KEY', endpoint.key)} codex {shlex.join(_options(settings))}"


def _login_recipe(endpoint: Endpoint) -> str:
    url = f"{endpoint.base_url}/v1"
    settings = _built_in_provider(url)
    if endpoint.key:  # the login has the place of the key, and only a provider of our own can add a header
        header = f'env_http_headers={{{TOKEN_HEADER}="{endpoint.key.removeprefix("$")}"}}'
        settings = _own_provider(endpoint, url, f"requires_openai_auth=true,{header}")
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


# Codex joins the personal file and the project's into one text, and gives only the working folder.
_PROJECT_DOC = r"\n--- project-doc ---\n"
_PERSONAL_FILE = "~/.codex/AGENTS.md"
_DEFERRED_NAMESPACES = Block("^Deferred tool namespaces:$", "^</tools>")  # a line is "- NAME" or "- NAME: ..."
_SECTIONS = (
    Section("file", r"\A# AGENTS\.md instructions for (.+)", name=r"\1/AGENTS.md"),
    Section("file", r"\A# AGENTS\.md instructions$", name=_PERSONAL_FILE),
    Section("file", "^<INSTRUCTIONS>$", _PROJECT_DOC, Block(r"\A# AGENTS\.md instructions"), name=_PERSONAL_FILE),
    Section("skill", r"^- (\S+): ", within=Block("^### Available skills$", r"(?=^#|^</skills_instructions>|\Z)")),
    Section("skill", r"\A<skill>\n<name>(.+)</name>"),
    Section("server", r"^- mcp__([^\s:]+).*", r"\n", within=_DEFERRED_NAMESPACES),
)
_QUIRKS = AgentQuirks(
    core_tools=frozenset(
        {"exec", "wait", "exec_command", "write_stdin", "shell", "shell_command", "apply_patch", "tool_search"}
    ),
    allowance=_allowance,
    shell_call=_in_code_mode,
    plan_tools=frozenset({"update_plan"}),
    delegating_tools=frozenset({"spawn_agent", "multi_agent_v1__spawn_agent", "collaboration__spawn_agent"}),
    injected=(*tagged(*_CONTEXT_TAGS), Block(r"# AGENTS\.md instructions", "</INSTRUCTIONS>")),
    sections=_SECTIONS,
    deferred_tools=(Section("tool", r"^- ([^\s:]+).*", r"\n", _DEFERRED_NAMESPACES, name=r"\1__*"),),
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
    quirks=_QUIRKS,
    opening_tokens=12_000,
    own_folder=_OWN_FOLDER,
    headless=_headless,
    launch=_launch,
    recipe=_recipe,
    login_recipe=_login_recipe,
    own_edits={
        "drop_tools": "-c mcp_servers.NAME.disabled_tools=[...]",
        "system_prompt": "-c model_instructions_file=FILE",
        "append_system": "-c developer_instructions=TEXT",
        "max_result_tokens": "-c tool_output_token_limit=N",
    },
)
