"""pi."""

import json
import os
import re
import shlex
from collections.abc import Mapping
from pathlib import Path

from proxy.agents import jsonc
from proxy.agents.agent import Agent, AgentQuirks, config_folder, masks
from proxy.agents.blocks import Block
from proxy.agents.launching import (
    VIEW,
    Endpoint,
    Launch,
    Overlay,
    OwnFolder,
    Window,
    Wiring,
    model_option,
    option_value,
)
from proxy.base.records import Purpose
from shims.jsonio import merged
from shims.model import Json, Request

_FOLDER = "PI_CODING_AGENT_DIR"
_TAPPED_PROVIDERS = {"anthropic": "", "openai": "/v1", "google": "/v1beta"}
_SUBCOMMANDS = frozenset({"install", "remove", "uninstall", "update", "list", "config", "auth", "mcp"})
_RESOURCES = ("packages", "extensions", "skills", "prompts", "themes")
_MOST_TO_KEEP = 20_000  # its default for the recent tokens that a compaction leaves alone
_OWN_FOLDER = OwnFolder(
    ".pi/agent", _FOLDER, opt_outs=("enableInstallTelemetry",), other_variables=("PI_CODING_AGENT_SESSION_DIR",)
)


def _purpose(request: Request, headers: Mapping[str, str]) -> Purpose | None:
    summarizes = any(text.startswith("You are a context summarization assistant") for text in request.system)
    return "compaction" if summarizes else None


def _own_provider(endpoint: Endpoint, key: str, model: str) -> Json:
    about: Json = {"id": model, "input": ["text", "image"]}
    if window := endpoint.window:
        about |= {"contextWindow": window.tokens, "maxTokens": window.reply}
    provider = {"baseUrl": f"{endpoint.base_url}/v1", "api": "openai-completions", "apiKey": key, "models": [about]}
    return {"providers": {"shimtap": provider}}


def _compaction(window: Window) -> Json:
    """Its own margins are meant for a large window: together they are more than a small one holds."""
    keep = min(_MOST_TO_KEEP, window.tokens // 4)
    return {"compaction": {"reserveTokens": window.tokens - window.compact_at, "keepRecentTokens": keep}}


def _headless(prompt: str, model: str | None) -> Launch:
    return Launch(["pi", *model_option(model), "--print", "--", prompt])


def _launch(wiring: Wiring) -> Launch:
    """It takes providers only from its own folder."""
    if _SUBCOMMANDS.intersection(wiring.command[1:2]):  # these ask no model
        return Launch(wiring.command)
    endpoint = wiring.endpoint
    command, named_folder = option_value(wiring.command, "--agent-dir")
    folder = Path(named_folder).expanduser() if named_folder else _OWN_FOLDER.find(wiring.environ)
    theirs = jsonc.read(folder / "settings.json")
    settings = _with_whole_paths(theirs, folder)
    if not endpoint.key:
        urls = {name: {"baseUrl": endpoint.base_url + version} for name, version in _TAPPED_PROVIDERS.items()}
        warning = f"without --upstream, only pi's {', '.join(urls)} providers are recorded"
        return Launch(command, warning=warning, overlay=_overlay(folder, {"providers": urls}, settings))

    command, _ = option_value(command, "--provider")
    command, asked = option_value(command, "--model")
    model = endpoint.some_model(asked)
    settings |= {"defaultProvider": "shimtap", "defaultModel": model, "enabledModels": ["shimtap/**"]}
    if endpoint.window:
        settings |= merged(_compaction(endpoint.window), {"compaction": theirs.get("compaction", {})})
    # As options too, since a project's settings or a resumed session would choose another model.
    command = [command[0], "--provider", "shimtap", "--model", model, *command[1:]]
    return Launch(command, overlay=_overlay(folder, _own_provider(endpoint, endpoint.key, model), settings))


def _with_whole_paths(settings: Json, folder: Path) -> Json:
    """Its lists of resources. A path in them that climbs out of its folder would lead nowhere from the overlay."""

    def whole(entry: object) -> object:
        if isinstance(entry, dict) and "source" in entry:
            return entry | {"source": whole(entry["source"])}
        return os.path.abspath(folder / entry) if isinstance(entry, str) and entry.startswith("..") else entry

    return {name: list(map(whole, settings[name])) for name in _RESOURCES if isinstance(settings.get(name), list)}


def _overlay(folder: Path, models: Json, settings: Json) -> Overlay:
    files = {"models.json": models, "settings.json": settings}
    return Overlay(_FOLDER, folder, files, subfolders=("sessions",), logins=("auth.json",))


def _recipe(endpoint: Endpoint) -> str:
    model = endpoint.some_model()
    lines = [
        shlex.join(["pi", "--provider", "shimtap", "--model", model]),
        f"# and in ~/.pi/agent/models.json: {json.dumps(_own_provider(endpoint, endpoint.key or 'none', model))}",
    ]
    if endpoint.window:
        lines.append(f"# and in ~/.pi/agent/settings.json: {json.dumps(_compaction(endpoint.window))}")
    return "\n".join(lines)


_HABITS = AgentQuirks(
    exit_code=re.compile(r"(?m)^Command exited with code (\d{1,10})\Z"),
    injected_in_system=(Block(r"^<project_context>$", r"^</project_context>\n*"),),
    summary=re.compile(r"The conversation history before this point was compacted"),
    folder=re.compile(r"(?:<cwd>\n|Current working directory: )(.+)"),
    volatile=masks(
        config_folder(".pi"),
        config_folder("pi-coding-agent"),
        (config_folder(VIEW)[0], "<home>/.pi/agent"),
    ),
)

AGENT = Agent(
    name="pi",
    title="pi",
    package="@earendil-works/pi-coding-agent",
    user_agent=re.compile(r"^pi/(\d[\w.-]*)"),
    own_prompt=re.compile(r"You are an? (?:expert )?coding assistant (?:running|operating) inside pi\b"),
    purpose=_purpose,
    habits=_HABITS,
    opening_tokens=1_500,
    own_folder=_OWN_FOLDER,
    headless=_headless,
    launch=_launch,
    recipe=_recipe,
)
