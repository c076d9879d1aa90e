"""OpenCode."""

import re
from collections.abc import Mapping

from proxy.agents import jsonc
from proxy.agents.agent import Agent, Habits, Launch, Wiring, config_folder, masks, option_value
from proxy.agents.blocks import Block, tagged
from proxy.records import Purpose
from shims.jsonio import dumps_text
from shims.model import Json, Request

_CONFIG = "OPENCODE_CONFIG_CONTENT"
_TAPPED_PROVIDERS = {"anthropic": "/v1", "openai": "/v1", "google": "/v1beta"}


def _purpose(request: Request, headers: Mapping[str, str]) -> Purpose | None:
    opening = request.system[0][:300].lower() if request.system and not request.tools else ""
    if "title generator" in opening:
        return "title"
    if "summar" in opening:
        return "compaction"
    return "subagent" if "x-parent-session-id" in headers else None


def _own_provider(base_url: str, key: str, model: str) -> Json:
    options = {"baseURL": f"{base_url}/v1", "apiKey": key}
    provider = {"npm": "@ai-sdk/openai-compatible", "options": options, "models": {model: {}}}
    return {"provider": {"shimtap": provider}, "model": f"shimtap/{model}"}


def _launch(wiring: Wiring) -> Launch:
    command, warning = wiring.command, ""
    if wiring.key:
        command, asked = option_value(command, "--model", "-m")
        model = wiring.model or (asked or "default").split("/", 1)[-1]
        ours = _own_provider(wiring.base_url, wiring.key, model)
        ours["provider"]["shimtap"]["models"][model] = {"modalities": {"input": ["text", "image"], "output": ["text"]}}
        # No other provider stays enabled, so that no call can go round the proxy.
        ours.update(small_model=ours["model"], enabled_providers=["shimtap"])
    else:
        urls = {name: wiring.base_url + version for name, version in _TAPPED_PROVIDERS.items()}
        ours = {"provider": {name: {"options": {"baseURL": url}} for name, url in urls.items()}}
        warning = f"without --upstream, only OpenCode's {', '.join(urls)} providers are recorded"
    theirs = jsonc.parse(wiring.environ.get(_CONFIG, ""), _CONFIG)
    return Launch(command, {_CONFIG: dumps_text(jsonc.merged(theirs, ours))}, warning)


_HABITS = Habits(
    plan_tools=frozenset({"todowrite", "plan_enter", "plan_exit"}),
    delegating_tools=frozenset({"task"}),
    injected=tagged("system-reminder"),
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
    user_agent=re.compile(r"\bopencode/(\d[\w.-]*)"),
    own_headers=("x-opencode-session-id",),
    session_headers=("x-parent-session-id", "x-opencode-session-id", "x-session-id", "x-session-affinity"),
    purpose=_purpose,
    habits=_HABITS,
    retry_bait=re.compile(r"429|50[0234]|524"),
    launch=_launch,
    recipe=lambda url: f"export {_CONFIG}='{dumps_text(_own_provider(url, 'none', 'default'))}'",
)
