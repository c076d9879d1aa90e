"""Gemini CLI."""

import re
from collections.abc import Mapping
from pathlib import Path

from proxy.agents import jsonc
from proxy.agents.agent import Agent, Habits, Launch, Wiring, config_folder, masks
from proxy.agents.blocks import Block, tagged
from proxy.records import Purpose
from shims.jsonio import dumps
from shims.model import Request

# Its side calls ask for JSON, and each has a property that no other has.
_PURPOSE_BY_PROPERTY: dict[str, Purpose] = {
    "complexity_score": "classifier",
    "model_choice": "classifier",
    "next_speaker": "next_speaker",
    "unproductive_state_confidence": "loop_check",
    "noChangesRequired": "edit_fixer",
}


def _purpose(request: Request, headers: Mapping[str, str]) -> Purpose | None:
    if request.tools:
        return "subagent" if any(tool.name == "complete_task" for tool in request.tools) else None
    if {"googleSearch", "urlContext"} & set(request.hosted_tools):
        return "web_search"
    properties = (request.output.schema or {}).get("properties") if request.output else None
    if isinstance(properties, dict):
        return next((purpose for name, purpose in _PURPOSE_BY_PROPERTY.items() if name in properties), None)
    return "compaction" if any("<state_snapshot>" in text for text in request.system) else None


def _launch(wiring: Wiring) -> Launch:
    """Its settings beat the environment, so it gets a home that links the user's files and holds merged settings."""
    real_home = Path(wiring.environ.get("GEMINI_CLI_HOME") or Path.home())
    home = wiring.scratch / "home"
    _link_all(real_home, home, but=".gemini")
    _link_all(real_home / ".gemini", home / ".gemini", but="settings.json")
    theirs = real_home / ".gemini" / "settings.json"
    settings = jsonc.parse(theirs.read_text("utf-8"), str(theirs)) if theirs.exists() else {}
    login = jsonc.merged({"security": {"auth": {"selectedType": ""}}}, settings)["security"]["auth"]["selectedType"]

    environ = dict.fromkeys(("GOOGLE_GEMINI_BASE_URL", "GOOGLE_VERTEX_BASE_URL"), wiring.base_url)
    environ["GEMINI_CLI_HOME"] = str(home)
    on_vertex = login == "vertex-ai" or (not login and wiring.environ.get("GOOGLE_GENAI_USE_VERTEXAI") == "true")
    if wiring.key:
        environ.update(GEMINI_API_KEY=wiring.key, GOOGLE_API_KEY="", GOOGLE_GENAI_USE_VERTEXAI="false")
    method = "vertex-ai" if on_vertex and not wiring.key else "gemini-api-key"
    ours = {"security": {"auth": {"selectedType": method}}}
    (home / ".gemini" / "settings.json").write_bytes(dumps(jsonc.merged(settings, ours)))

    needs_key = login == "oauth-personal" and not (wiring.key or wiring.environ.get("GEMINI_API_KEY"))
    warning = "a Google login cannot be tapped; set GEMINI_API_KEY, or name an --upstream" if needs_key else ""
    return Launch(wiring.command, environ, warning)


def _link_all(source: Path, target: Path, but: str) -> None:
    target.mkdir()
    for entry in source.iterdir() if source.is_dir() else ():
        if entry.name != but:
            (target / entry.name).symlink_to(entry, entry.is_dir())


def _recipe(base_url: str) -> str:
    return (
        f"export GOOGLE_GEMINI_BASE_URL={base_url} GEMINI_API_KEY=${{GEMINI_API_KEY:-none}}\n"
        '# and in ~/.gemini/settings.json: {"security": {"auth": {"selectedType": "gemini-api-key"}}}'
    )


_HABITS = Habits(
    plan_tools=frozenset({"write_todos", "enter_plan_mode", "exit_plan_mode"}),
    delegating_tools=frozenset({"invoke_agent", "delegate_to_agent", "codebase_investigator"}),
    injected=(*tagged("session_context", "loaded_context", "hook_context"), Block(r"\AThis is the Gemini CLI\.")),
    injected_in_system=(Block(r"^(?:---\n\n)?(?:# Contextual Instructions |<loaded_context>$)", "</loaded_context>"),),
    mcp_tool=re.compile(r"mcp_([^_]+)_"),
    folder=re.compile(r"(?:\*\*Workspace Directories:\*\*\n\s*- |working in the directory: )(.+)"),
    volatile=masks(
        config_folder(".gemini"),
        (r"\.gemini/tmp/[^\s/`'\"]+", ".gemini/tmp/<project>"),
        (r"(PGID|Background PIDs?): [\d, ]+", r"\1: <pid>"),
        (r"\b(\w+?)[_-]\d{13}[_-]\w+", r"\1_<id>"),
    ),
    inline_list=re.compile(r"(?<=Available: )'[^'\n]+'(?:, '[^'\n]+')+"),
    exit_code=re.compile(
        r"\nExit Code: (\d{1,10})\n(?:(?:Signal|Background PIDs): .*\n)*Process Group PGID: \d+(?:\n</\w+>)?\Z"
    ),
    summary=re.compile(r"<state_snapshot>"),
)

AGENT = Agent(
    name="gemini",
    title="Gemini CLI",
    user_agent=re.compile(r"GeminiCLI[\w-]*/v?(\d[\w.-]*)"),
    own_headers=("x-gemini-api-privileged-user-id",),
    own_prompt=re.compile(r"You are Gemini CLI\b"),
    purpose=_purpose,
    habits=_HABITS,
    dies_on_overflow=True,  # it cannot compact inside a tool loop
    launch=_launch,
    recipe=_recipe,
)
