"""OpenCode, versions 1 and 2. Version 2 also reads the config of version 1, and has other names for some of it."""

import re
import shlex
import shutil
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from proxy.agents import conventions, user_files
from proxy.agents.agent import Agent, AgentQuirks, config_folder, masks
from proxy.agents.blocks import Block, tagged
from proxy.agents.launching import (
    CannotRecord,
    Endpoint,
    Launch,
    OwnFolder,
    Wiring,
    model_option,
    option_value,
    output_of,
    subcommand_of,
)
from proxy.agents.sections import Section
from proxy.base.records import Purpose
from shims.jsonio import dumps_text, merged
from shims.model import Json, Request

_WITH_A_VALUE = (  # options whose value is not a subcommand
    *("-m", "--model", "-s", "--session", "--prompt", "--agent"),
    *("--log-level", "--port", "--hostname", "--mdns-domain", "--cors"),
)
_CONFIG = "OPENCODE_CONFIG_CONTENT"
_BUILT_IN_URLS = {
    "anthropic": "https://api.anthropic.com/v1",
    "openai": "https://api.openai.com/v1",
    "google": "https://generativelanguage.googleapis.com/v1beta",
    "deepseek": "https://api.deepseek.com",
    "groq": "https://api.groq.com/openai/v1",
    "mistral": "https://api.mistral.ai/v1",
    "opencode": "https://opencode.ai/zen/v1",
    "openrouter": "https://openrouter.ai/api/v1",
    "xai": "https://api.x.ai/v1",
}
_URL_VARIABLES = {"anthropic": "ANTHROPIC_BASE_URL", "openai": "OPENAI_BASE_URL"}  # only version 1 reads them
_KEYS = {"google": "GOOGLE_GENERATIVE_AI_API_KEY"}  # the others are named after their provider
_UNRECORDED = re.compile("bedrock|vertex")  # in the name of a provider or of its package
_ASKS_FOR_A_SUMMARY = re.compile(r"(?m)^You MUST use this format for your response .*\n<template>\n## Objective")
_REFERENCE = re.compile(r"\{(env|file):([^}]+)}")
_OWN_FOLDER = OwnFolder(".config/opencode", "OPENCODE_CONFIG_DIR", other_variables=("OPENCODE_CONFIG", _CONFIG))


def _purpose(request: Request, headers: Mapping[str, str]) -> Purpose | None:
    opening = request.system[0][:300].lower() if request.system and not request.tools else ""
    if conventions.asks_for_a_title(request) or opening.startswith("you name conversations"):
        return "title"
    if "summar" in opening or any(
        _ASKS_FOR_A_SUMMARY.search(message.text) for message in request.messages[-3:] if message.role == "user"
    ):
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
    # Not after "--", where version 2 takes the prompt twice. A space keeps it from being read as an option.
    return Launch(["opencode", "run", "--auto", *model_option(model), re.sub("^-", " -", prompt)])


def _launch(wiring: Wiring) -> Launch:
    wiring.refuse("--server", "--attach", "attach", "service", with_a_value=_WITH_A_VALUE)
    endpoint = wiring.endpoint
    is_second = _is_version_2(wiring)
    theirs = user_files.parse_json(wiring.environ.get(_CONFIG, ""), _CONFIG)
    saved = _saved_config(wiring, theirs)
    command, asked = option_value(wiring.command, "--model", "-m")
    if key := endpoint.key:
        model = endpoint.some_model(asked and asked.split("/", 1)[-1])
        if user_files.lookup(theirs, "provider", "shimtap", "models", model, "limit"):
            endpoint = replace(endpoint, window=None)
        ours = _own_provider(endpoint, key, model)
        # No other provider stays enabled, so that no call can go round the proxy.
        ours.update(small_model=ours["model"], enabled_providers=["shimtap"])
        ours |= _agents_on(ours["model"], saved)
    else:
        command = wiring.command
        ours = _tapped_providers(wiring, saved, asked, is_second)
    if is_second and "--standalone" not in command:  # or it hands the work to the user's background service
        subcommand = subcommand_of(command, _WITH_A_VALUE)
        after = command.index(subcommand) + 1 if subcommand in ("run", "mini") else 1
        command = [*command[:after], "--standalone", *command[after:]]
    return Launch(command, {_CONFIG: dumps_text(merged(theirs, ours))})


def _is_version_2(wiring: Wiring) -> bool:
    """Both versions share a command, and each refuses what the other needs. Asking version 1 takes a second."""
    program = None if wiring.starter else shutil.which(wiring.command[0], path=wiring.environ.get("PATH"))
    package = user_files.read_json(Path(program).resolve().parent.parent / "package.json") if program else {}
    if package.get("name") in ("opencode-ai", "@opencode/cli"):
        version = user_files.text(package, "version")
    else:
        version = output_of([*wiring.starter, wiring.command[0], "--version"], wiring.environ)
    return bool(re.search(r"opencode v\d|(?<![\d.])[2-9]\.\d+\.\d", version))  # only version 2 prints its name


def _saved_config(wiring: Wiring, content: Json) -> Json:
    environ = wiring.environ
    own = Path(environ.get("XDG_CONFIG_HOME") or wiring.home / ".config", "opencode")
    projects = user_files.upwards(wiring.folder)[::-1]
    if environ.get("OPENCODE_DISABLE_PROJECT_CONFIG", "") in ("1", "true"):
        projects = []

    def files_in(*folders: Path) -> list[Path]:
        return [folder / name for folder in folders for name in ("opencode.json", "opencode.jsonc")]

    files = [own / "config.json", *files_in(own), wiring.folder / environ.get("OPENCODE_CONFIG", "")]
    files += files_in(*projects, *(folder / ".opencode" for folder in (wiring.home, *projects)))
    if folder := environ.get("OPENCODE_CONFIG_DIR"):
        files += files_in(Path(folder))
    layers = [_filled(user_files.read_text(file), file, environ) for file in files]
    return user_files.layered([*layers, _filled(dumps_text(content), wiring.folder / _CONFIG, environ)])


def _filled(text: str, file: Path, environ: Mapping[str, str]) -> Json:
    """A config with its {env:NAME} and {file:PATH} filled in."""

    def value(reference: re.Match[str]) -> str:
        kind, name = reference.groups()
        found = environ.get(name, "") if kind == "env" else user_files.read_text(file.parent / Path(name).expanduser())
        return dumps_text(found.strip())[1:-1]

    return user_files.parse_json(_REFERENCE.sub(value, text), file)


def _agents_on(model: str, saved: Json) -> Json:
    """An agent of the user's that names another model could not start."""
    settings: Json = {}
    for key in ("agent", "agents"):
        names = [name for name, agent in user_files.table(saved, key).items() if user_files.lookup(agent, "model")]
        if names:
            settings[key] = {name: {"model": model} for name in names}
    return settings


def _tapped_providers(wiring: Wiring, saved: Json, asked: str | None, is_second: bool) -> Json:
    """Each provider that is in use and whose base URL is known. Stops if the model's is not among them."""
    sections = ("provider", "providers") if is_second else ("provider",)
    section_of = {name: section for section in sections for name in user_files.table(saved, section)}
    named = _named_providers(wiring, saved, asked)
    # One that the config names can become its default, so a provider that the user does not use must not be added.
    with_a_key = [name for name in _BUILT_IN_URLS if wiring.environ.get(_KEYS.get(name, f"{name.upper()}_API_KEY"))]
    in_use = [*section_of, *named, *(with_a_key if named or not section_of else ())]
    if not in_use:
        raise CannotRecord("which provider OpenCode will choose cannot be told", "Give it --model PROVIDER/MODEL")

    ours: Json = {}
    for name in in_use:
        section = section_of.get(name, "provider")
        about = user_files.table(saved, section, name)
        urls = _urls_in(about)
        variable = "" if is_second else wiring.environ.get(_URL_VARIABLES.get(name, ""))
        if not urls and (url := variable or _BUILT_IN_URLS.get(name)):
            urls = {("options" if section == "provider" else "settings", "baseURL"): url}
        if urls and not _UNRECORDED.search(f"{name} {about.get('npm')} {about.get('package')}"):
            for place, url in urls.items():
                tapped = wiring.endpoint.through(url, f"the baseURL of OpenCode's provider '{name}'")
                ours = merged(ours, user_files.nested((section, name, *place), tapped))
        elif name == (named or in_use)[0]:
            raise CannotRecord(f"calls to OpenCode's provider '{name}' cannot be recorded")
    return ours


def _urls_in(provider: Json) -> dict[tuple[str, ...], str]:
    """The base URLs of a provider and of its models, by their keys. Each is replaced where it stands."""
    places: list[tuple[str, ...]] = [("settings", "baseURL"), ("options", "baseURL"), ("api",)]
    for model in user_files.table(provider, "models"):
        places += [("models", model, "settings", "baseURL"), ("models", model, "provider", "api")]
    return {place: url for place in places if (url := user_files.text(provider, *place))}


def _named_providers(wiring: Wiring, saved: Json, asked: str | None) -> list[str]:
    """The providers of the models that the user has chosen, with the main model's first."""
    agent = option_value(wiring.command, "--agent")[1] or user_files.text(saved, "default_agent") or "build"
    state = Path(wiring.environ.get("XDG_STATE_HOME") or wiring.home / ".local/state", "opencode/model.json")
    models = [asked, *(user_files.lookup(saved, key, agent, "model") for key in ("agents", "agent"))]
    models += [saved.get("model"), *(user_files.read_json(state).get("recent") or ())]
    names = [user_files.text(model).partition("/")[0] or user_files.text(model, "providerID") for model in models]
    return [name for name in names if name not in ("", "shimtap")]  # an earlier run leaves ours among the recent


def _recipe(endpoint: Endpoint) -> str:
    key = f"{{env:{endpoint.key.removeprefix('$')}}}" if endpoint.key else "none"
    config = _own_provider(endpoint, key, endpoint.some_model())
    return f"export {_CONFIG}={shlex.quote(dumps_text(config))}"


_FILE = r"^Instructions from: (.+)"
_AFTER_FILES = r"(?=^<mcp_instructions>$|^Skills provide specialized|^Today's date: |\Z)"
_LOADED_SKILL = Section("skill", r'\A<skill_content name="(.+)">', "^</skill_content>")
_SECTIONS = (
    Section("file", _FILE, within=Block("^Instructions from: ", _AFTER_FILES)),
    conventions.LISTED_SKILLS,
    _LOADED_SKILL,
    Section(
        "server", r'^ *<server name="(.+)">$', "^ *</server>", Block("^<mcp_instructions>$", "^</mcp_instructions>")
    ),
    Section(
        "server", r"^ *- tools\.(?!opencode\.)(\w+)\.\w+\(", r"\): Promise.*"
    ),  # version 2 lists their tools as code
)
_QUIRKS = AgentQuirks(
    core_tools=frozenset({"read", "write", "edit", "apply_patch", "glob", "grep", "bash", "shell"}),
    plan_tools=frozenset({"todowrite", "plan_enter", "plan_exit"}),
    delegating_tools=frozenset({"task", "subagent"}),
    exit_code=re.compile(r"(?m)^Exited with code (\d{1,10})\Z"),
    summary=re.compile("<conversation-checkpoint>"),
    injected=(
        *tagged("system-reminder", "system-update"),
        Block(r"\A(?:What did we do so far\?\Z|Continue if you have next steps)"),
        Block(r"\A(?:Instructions from: /|<skill_content name=)"),
    ),
    sections=_SECTIONS,
    sections_in_results=(
        Section("file", _FILE, within=Block("^<system-reminder>$", "(?=</system-reminder>)")),
        _LOADED_SKILL,
    ),
    injected_in_system=(Block("^Instructions from: ", r"(?=^Skills provide specialized|^Today's date: )|\Z"),),
    mcp_tool=re.compile(r"(?!apply_patch$|plan_e(?:nter|xit)$)([^_]+)_"),  # its own tools have no other underscore
    folder=re.compile(r"Working directory: (.+)"),
    volatile=masks(
        config_folder("opencode"),
        (r"Workspace root folder: .*", "Workspace root folder: <dir>"),
        (r"\b(?:ses|sh)_\w{20,}", "<id>"),
        (r"(/tool-output/tool_)\w+", r"\1<id>"),  # a large result, saved to a file
    ),
    environment_details=masks((r"(Is directory a git repo: )\w+", r"\1<either>")),
    telling_arguments=("command", "pattern", "query", "url", "filePath", "path", "description", "prompt"),
)

AGENT = Agent(
    name="opencode",
    title="OpenCode",
    package="opencode-ai",
    other_names=("opencode2", "@opencode/cli"),
    user_agent=re.compile(r"\bopencode/(?:[a-z]+/)?(\d[\w.-]*)"),
    own_headers=("x-opencode-session-id",),
    session_headers=("x-parent-session-id", "x-opencode-session-id", "x-session-id", "x-session-affinity"),
    purpose=_purpose,
    quirks=_QUIRKS,
    opening_tokens=8_000,
    retry_bait=re.compile(r"429|50[0234]|524"),
    own_folder=_OWN_FOLDER,
    headless=_headless,
    launch=_launch,
    recipe=_recipe,
)
