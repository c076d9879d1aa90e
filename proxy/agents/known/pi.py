"""pi."""

import json
import re
import shlex
from collections.abc import Mapping
from pathlib import Path

from proxy.agents import conventions
from proxy.agents.agent import Agent, AgentQuirks, config_folder, masks
from proxy.agents.blocks import Block
from proxy.agents.launching import (
    NAME_AN_UPSTREAM,
    Endpoint,
    Launch,
    OwnFolder,
    Window,
    Wiring,
    model_option,
    option_value,
)
from proxy.agents.sections import Section
from proxy.base.records import Purpose
from shims.model import Json, Request

_SUBCOMMANDS = frozenset({"install", "remove", "uninstall", "update", "list", "config", "auth", "mcp"})
_MOST_TO_KEEP = 20_000  # its default for the recent tokens that a compaction leaves alone
# What it assumes of a model in models.json. An extension has to say it.
_UNKNOWN_MODEL = {
    "reasoning": False,
    "contextWindow": 128_000,
    "maxTokens": 16_384,
    "cost": {"input": 0, "output": 0, "cacheRead": 0, "cacheWrite": 0},
}
_OWN_FOLDER = OwnFolder(
    ".pi/agent",
    "PI_CODING_AGENT_DIR",
    opt_outs=("enableInstallTelemetry",),
    other_variables=("PI_CODING_AGENT_SESSION_DIR",),
)


def _purpose(request: Request, headers: Mapping[str, str]) -> Purpose | None:
    summarizes = any(text.startswith("You are a context summarization assistant") for text in request.system)
    return "compaction" if summarizes else None


def _own_provider(endpoint: Endpoint, key: str, model: str) -> Json:
    about: Json = {"id": model, "name": model, "input": ["text", "image"], **_UNKNOWN_MODEL}
    if window := endpoint.window:
        about |= {"contextWindow": window.tokens, "maxTokens": window.reply}
    return {"baseUrl": f"{endpoint.base_url}/v1", "api": "openai-completions", "apiKey": key, "models": [about]}


def _compaction(window: Window) -> Json:
    """pi's own margins are meant for a large window: together they are more than a small one holds."""
    keep = min(_MOST_TO_KEEP, window.tokens // 4)
    return {"reserveTokens": window.tokens - window.compact_at, "keepRecentTokens": keep}


def _headless(prompt: str, model: str | None) -> Launch:
    return Launch(["pi", *model_option(model), "--print", "--", prompt])


def _launch(wiring: Wiring) -> Launch:
    """An extension, pi.mjs, adds our provider or taps the user's."""
    if _SUBCOMMANDS.intersection(wiring.command[1:2]):  # these ask no model
        return Launch(wiring.command)
    endpoint, command = wiring.endpoint, wiring.command
    run: Json = {"proxy": endpoint.base_url, "compaction": endpoint.window and _compaction(endpoint.window)}
    options = []
    if endpoint.key:
        command, _ = option_value(command, "--provider", "--models", "--api-key")
        command, asked = option_value(command, "--model")
        model = endpoint.some_model(asked)
        run["provider"] = _own_provider(endpoint, endpoint.key, model)
        options = ["--provider", "shimtap", "--model", model, "--models", "shimtap/**"]
    else:
        run.update(signingKey=endpoint.signing_key, advice=NAME_AN_UPSTREAM)
    script = Path(__file__).with_suffix(".mjs").read_text("utf-8")
    extension = wiring.write("shimtap.js", f"const RUN = {json.dumps(run)};\n{script}")
    return Launch([command[0], "--extension", extension, *options, *command[1:]])


def _recipe(endpoint: Endpoint) -> str:
    model = endpoint.some_model()
    provider = _own_provider(endpoint, endpoint.key or "none", model)
    lines = [
        shlex.join(["pi", "--provider", "shimtap", "--model", model]),
        f"# and in ~/.pi/agent/models.json: {json.dumps({'providers': {'shimtap': provider}})}",
    ]
    if endpoint.window:
        lines.append(f"# and in ~/.pi/agent/settings.json: {json.dumps({'compaction': _compaction(endpoint.window)})}")
    return "\n".join(lines)


_QUIRKS = AgentQuirks(
    core_tools=frozenset({"read", "write", "edit", "ls", "find", "grep", "bash"}),
    exit_code=re.compile(r"(?m)^Command exited with code (\d{1,10})\Z"),
    injected_in_system=(Block(r"^<project_context>$", r"^</project_context>\n*"),),
    sections=(
        Section("file", r'^<project_instructions path="(.+)">$', "^</project_instructions>"),
        conventions.LISTED_SKILLS,
    ),
    summary=re.compile(r"The conversation history before this point was compacted"),
    folder=re.compile(r"(?:<cwd>\n|Current working directory: )(.+)"),
    volatile=masks(
        config_folder(".pi"),
        config_folder("pi-coding-agent"),
        (config_folder("shimtap-view")[0], "<home>/.pi/agent"),  # its folder in older recordings
        (r"\bpi-[a-z]+-[0-9a-f]{16}\b", "<id>"),  # a large result, saved to a file
    ),
)

AGENT = Agent(
    name="pi",
    title="pi",
    package="@earendil-works/pi-coding-agent",
    user_agent=re.compile(r"^pi/(\d[\w.-]*)"),
    own_prompt=re.compile(r"You are an? (?:expert )?coding assistant (?:running|operating) inside pi\b"),
    purpose=_purpose,
    quirks=_QUIRKS,
    opening_tokens=1_500,
    own_folder=_OWN_FOLDER,
    headless=_headless,
    launch=_launch,
    recipe=_recipe,
)
