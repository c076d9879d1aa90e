"""GitHub Copilot CLI, with a model provider of the user's own."""

import re
from collections.abc import Mapping

from proxy.agents import conventions, shell
from proxy.agents.agent import Agent, AgentQuirks, config_folder, masks
from proxy.agents.blocks import Block, tagged
from proxy.agents.launching import CannotRecord, Endpoint, Launch, OwnFolder, Window, Wiring, model_option
from proxy.agents.sections import Section
from proxy.base.records import Purpose
from shims.model import Request

_BASE_URL = "COPILOT_PROVIDER_BASE_URL"
_OTHER_CREDENTIALS = ("COPILOT_PROVIDER_API_KEY_COMMAND", "COPILOT_PROVIDER_BEARER_TOKEN", "COPILOT_PROVIDER_HEADERS")
_PURPOSE_BY_INTERACTION: dict[str, Purpose] = {
    "conversation-subagent": "subagent",
    "conversation-compaction": "compaction",
}
_OWN_FOLDER = OwnFolder(".copilot", "COPILOT_HOME", other_variables=("COPILOT_CUSTOM_INSTRUCTIONS_DIRS",))


def _purpose(request: Request, headers: Mapping[str, str]) -> Purpose | None:
    return _PURPOSE_BY_INTERACTION.get(headers.get("x-interaction-type", ""))


def _window_variables(window: Window | None) -> dict[str, object]:
    if window is None:
        return {}
    return {"COPILOT_PROVIDER_MAX_PROMPT_TOKENS": window.prompt, "COPILOT_PROVIDER_MAX_OUTPUT_TOKENS": window.reply}


def _headless(prompt: str, model: str | None) -> Launch:
    return Launch(["copilot", "--allow-all", *model_option(model), f"--prompt={prompt}"])


def _launch(wiring: Wiring) -> Launch:
    wiring.refuse("--connect")
    endpoint = wiring.endpoint
    if not endpoint.key:
        if not wiring.environ.get(_BASE_URL):
            raise CannotRecord("calls to GitHub's own models cannot be recorded", f"Set {_BASE_URL}")
        url = endpoint.through(wiring.environ[_BASE_URL], _BASE_URL)
        return Launch(wiring.command, {_BASE_URL: url, "COPILOT_PROVIDER_TRANSPORT": "http"})
    environ = {
        _BASE_URL: f"{endpoint.base_url}/v1",
        "COPILOT_PROVIDER_TYPE": "openai",
        "COPILOT_PROVIDER_TRANSPORT": "http",
        "COPILOT_PROVIDER_API_KEY": endpoint.key,
        **{name: "" for name in _OTHER_CREDENTIALS if name in wiring.environ},
    }
    model = {"COPILOT_MODEL": endpoint.some_model()}
    return Launch(wiring.command, environ | wiring.unless_set(model | _window_variables(endpoint.window)))


def _recipe(endpoint: Endpoint) -> str:
    variables: dict[str, object] = {
        _BASE_URL: f"{endpoint.base_url}/v1",
        "COPILOT_MODEL": endpoint.some_model(),
    }
    if endpoint.key:
        variables["COPILOT_PROVIDER_API_KEY"] = endpoint.key
    return shell.export(variables | _window_variables(endpoint.window))


_QUIRKS = AgentQuirks(
    core_tools=frozenset({"view", "create", "edit", "apply_patch", "glob", "grep", "bash", "read_bash"}),
    plan_tools=frozenset({"update_todo", "exit_plan_mode"}),
    delegating_tools=frozenset({"task"}),
    exit_code=re.compile(r"<(?:shellId: \S+ completed|exited) with exit code (\d{1,10})>\Z"),
    injected=tagged("current_datetime", "reminder", "system_reminder", "system_notification"),
    injected_in_system=(Block(r"^<custom_instruction>$", r"^</custom_instruction>\n"),),
    sections=(  # it gives a path only for an import
        Section(
            "file", r'^<imported_custom_instruction source="(.+)">$', "^</imported_custom_instruction>", nests=True
        ),
        conventions.LISTED_SKILLS,
    ),
    mcp_tool=re.compile(r"(.+)-\w+$"),  # its own tools have no hyphen
    summary=re.compile(r"Some of the conversation history has been summarized"),
    folder=re.compile(r"Current working directory: (.+)"),
    volatile=masks(
        config_folder(".copilot"),
        (r"Git repository root: .*", "Git repository root: <dir>"),
        (r"\b\d{13}-copilot-tool-output-[\w-]+", "<id>"),  # a large result, saved to a file
        (r"<shellId: \d+", "<shellId: <n>"),
    ),
    environment_details=masks((r"(?m)^(\* (?:Operating System|Available tools): ).*", r"\1<machine>")),
)

AGENT = Agent(
    name="copilot",
    title="Copilot CLI",
    package="@github/copilot",
    own_headers=("x-interaction-type",),
    own_prompt=re.compile(r"You are the GitHub Copilot CLI\b"),
    purpose=_purpose,
    quirks=_QUIRKS,
    opening_tokens=12_000,
    own_folder=_OWN_FOLDER,
    headless=_headless,
    launch=_launch,
    recipe=_recipe,
)
