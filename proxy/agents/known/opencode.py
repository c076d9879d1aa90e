"""OpenCode."""

import re
import shlex
from collections.abc import Mapping
from dataclasses import replace

from proxy.agents import conventions, jsonc
from proxy.agents.agent import Agent, AgentQuirks, config_folder, masks
from proxy.agents.blocks import Block, tagged
from proxy.agents.launching import Endpoint, Launch, OwnFolder, Wiring, model_option, option_value
from proxy.base.records import Purpose
from shims.jsonio import dumps_text, merged
from shims.model import Json, Request

_CONFIG = "OPENCODE_CONFIG_CONTENT"
_TAPPED_PROVIDERS = {"anthropic": "/v1", "openai": "/v1", "google": "/v1beta"}
_OWN_FOLDER = OwnFolder(".config/opencode", "OPENCODE_CONFIG_DIR", other_variables=("OPENCODE_CONFIG", _CONFIG))


def _purpose(request: Request, headers: Mapping[str, str]) -> Purpose | None:
    opening = request.system[0][:300].lower() if request.system and not request.tools else ""
    if conventions.asks_for_a_title(request):
        return "title"
    if "summar" in opening:
        return "compaction"
    return "subagent" if "x-parent-session-id" in headers else None


def _own_provider(endpoint: Endpoint, key: str, model: str) -> Json:
    about: Json = {"modalities": {"input": ["text", "image"], "output": ["text"]}}
    if window := endpoint.window:  # it compacts when usage passes the context less the output
        about["limit"] = {"context": window.compact_early_at + window.reply, "output": window.reply}
    options = {"baseURL": f"{endpoint.base_url}/v1", "apiKey": key}
    provider = {"npm": "@ai-sdk/openai-compatible", "options": options, "models": {model: about}}
    return {"provider": {"shimtap": provider}, "model": f"shimtap/{model}"}


def _headless(prompt: str, model: str | None) -> Launch:
    return Launch(["opencode", "run", "--auto", *model_option(model), "--", prompt])


def _launch(wiring: Wiring) -> Launch:
    endpoint = wiring.endpoint
    theirs = jsonc.parse(wiring.environ.get(_CONFIG, ""), _CONFIG)
    key = endpoint.key
    if not key:
        urls = {name: endpoint.base_url + version for name, version in _TAPPED_PROVIDERS.items()}
        ours: Json = {"provider": {name: {"options": {"baseURL": url}} for name, url in urls.items()}}
        warning = f"without --upstream, only OpenCode's {', '.join(urls)} providers are recorded"
        return Launch(wiring.command, {_CONFIG: dumps_text(merged(theirs, ours))}, warning)

    command, asked = option_value(wiring.command, "--model", "-m")
    model = endpoint.some_model(asked and asked.split("/", 1)[-1])
    if jsonc.lookup(theirs, "provider", "shimtap", "models", model, "limit"):
        endpoint = replace(endpoint, window=None)
    ours = _own_provider(endpoint, key, model)
    # No other provider stays enabled, so that no call can go round the proxy.
    ours.update(small_model=ours["model"], enabled_providers=["shimtap"])
    return Launch(command, {_CONFIG: dumps_text(merged(theirs, ours))})


def _recipe(endpoint: Endpoint) -> str:
    key = f"{{env:{endpoint.key.removeprefix('$')}}}" if endpoint.key else "none"
    config = _own_provider(endpoint, key, endpoint.some_model())
    return f"export {_CONFIG}={shlex.quote(dumps_text(config))}"


_HABITS = AgentQuirks(
    plan_tools=frozenset({"todowrite", "plan_enter", "plan_exit"}),
    delegating_tools=frozenset({"task"}),
    injected=(*tagged("system-reminder"), Block(r"\A(?:What did we do so far\?\Z|Continue if you have next steps)")),
    injected_in_system=(Block("^Instructions from: ", r"(?=^Skills provide specialized)|\Z"),),
    mcp_tool=re.compile(r"(?!apply_patch$|plan_e(?:nter|xit)$)([^_]+)_"),  # its own tools have no other underscore
    folder=re.compile(r"Working directory: (.+)"),
    volatile=masks(
        config_folder("opencode"),
        (r"Workspace root folder: .*", "Workspace root folder: <dir>"),
        (r"\bses_\w{20,}", "<id>"),
    ),
    circumstances=masks((r"(Is directory a git repo: )\w+", r"\1<either>")),
    telling_arguments=("command", "pattern", "query", "url", "filePath", "path", "description", "prompt"),
)

AGENT = Agent(
    name="opencode",
    title="OpenCode",
    package="opencode-ai",
    user_agent=re.compile(r"\bopencode/(\d[\w.-]*)"),
    own_headers=("x-opencode-session-id",),
    session_headers=("x-parent-session-id", "x-opencode-session-id", "x-session-id", "x-session-affinity"),
    purpose=_purpose,
    habits=_HABITS,
    opening_tokens=8_000,
    retry_bait=re.compile(r"429|50[0234]|524"),
    own_folder=_OWN_FOLDER,
    headless=_headless,
    launch=_launch,
    recipe=_recipe,
)
