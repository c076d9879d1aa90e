"""Aider. It calls no tools: files go out as user messages, and edits come back as text."""

import json
import re
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path

from proxy.agents import litellm, user_files
from proxy.agents.agent import Agent, AgentQuirks, masks
from proxy.agents.blocks import Block
from proxy.agents.launching import (
    Endpoint,
    Launch,
    OwnFolder,
    Wiring,
    model_option,
    option_value,
    option_values,
    with_options,
)
from proxy.agents.sections import Section
from proxy.base.records import Purpose
from shims.jsonio import dumps, merged
from shims.model import Json, Request

_METADATA = ".aider.model.metadata.json"
_ALIASES = (
    *("sonnet", "haiku", "opus", "3", "4", "4o", "4-turbo", "35turbo", "35-turbo", "deepseek", "r1", "grok3"),
    *("flash", "flash-lite", "gemini", "gemini-2.5-pro", "gemini-3-pro-preview", "gemini-exp"),
)
_MAIN = (
    r"Act as an expert (?:software developer\.\n(?:Always use best practices|Take requests for changes)"
    r"|software developer (?:who edits|and make changes to) source code\."
    r"|architect engineer and provide direction|code analyst\.\n(?:Answer questions about|Understand the user's))"
    r"|You are an expert on the AI coding tool called Aider"
)
_COMMIT_MESSAGE = r"You are an expert software engineer that generates concise, one-line Git"
_SUMMARY = r"\*Briefly\* summarize this partial conversation"
_WHOLE_MESSAGES = (
    r"I have \*added these files to the chat\*",
    r"Here are (?:summaries of some files present in|some READ ONLY files)",
    r"I am not sharing (?:any files|the full contents)",
    r"Don't try and edit any existing code",
    r"I switched to a new code base\.",
    r"I (?:committed the changes with git hash|updated the files\.\Z)",
    # The requests of its examples.
    r"Change the greeting to be more casual\Z",
    r"Change get_factorial\(\) to use math\.factorial\Z",
    r"Refactor hello\(\) into its own file\.\Z",
    r"Replace is_prime with a call to sympy\.\Z",
)
_REMINDER = r"\n\n(?:To suggest changes to a file you MUST|# \*SEARCH/REPLACE block\* Rules:|# File editing rules:)"
_OWN_FOLDER = OwnFolder("", other_variables=("AIDER_ENV_FILE", "AIDER_READ", "AIDER_MODEL_SETTINGS_FILE"))


def _purpose(request: Request, headers: Mapping[str, str]) -> Purpose | None:
    prompt = request.system[0] if request.system else ""
    if re.search(_COMMIT_MESSAGE, prompt):
        return "commit_message"
    return "compaction" if re.match(_SUMMARY, prompt) else "main"


def _headless(prompt: str, model: str | None) -> Launch:
    approving = ["--yes-always", "--no-analytics"]  # or the yes would answer its question about analytics too
    named = model_option(model and litellm.model_name(model))
    return Launch(["aider", *approving, "--no-pretty", "--no-gitignore", *named, f"--message={prompt}"])


def _launch(wiring: Wiring) -> Launch:
    """Aider's .env files beat the environment, so our variables go into one more, which it reads last."""
    endpoint, config = wiring.endpoint, _config(wiring)
    command, env_file = option_value(wiring.command, "--env-file")
    env_file = env_file or wiring.environ.get("AIDER_ENV_FILE") or user_files.text(config, "env-file")
    theirs = dict(wiring.environ)
    for file in (wiring.home / ".aider/oauth-keys.env", *_places(wiring, ".env", env_file)):
        theirs |= user_files.read_dotenv(file)

    def saved(option: str) -> str:
        return theirs.get(f"AIDER_{option.upper().replace('-', '_')}") or user_files.text(config, option)

    command, assignments = option_values(command, "--set-env")
    assigned = dict(_pairs(assignments or theirs.get("AIDER_SET_ENV") or config.get("set-env")))
    theirs |= assigned
    command, api_base = option_value(command, "--openai-api-base")
    if api_base := api_base or saved("openai-api-base"):
        theirs["OPENAI_API_BASE"] = api_base
    environ = litellm.connection(wiring, theirs)
    environ["AIDER_OPENAI_API_BASE"] = environ["OPENAI_API_BASE"]
    if assignments or assigned.keys() & environ.keys():  # these come after every file
        command = with_options(command, *(f"--set-env={name}={environ.get(name, assigned[name])}" for name in assigned))

    without_model, flagged = option_value(command, "--model")
    model = litellm.choose_model(endpoint, flagged, saved("model") or _default_model(theirs, endpoint), _ALIASES)
    if model and endpoint.key:
        command = option_value(without_model, "--weak-model", "--editor-model")[0]
        environ |= dict.fromkeys(("AIDER_MODEL", "AIDER_WEAK_MODEL", "AIDER_EDITOR_MODEL"), model)
        environ["AIDER_SHOW_MODEL_WARNINGS"] = "false"  # that it does not know the model, with a page to open
    if model and endpoint.window and not _described_by_user(model, wiring):
        metadata = wiring.write(_METADATA, dumps(litellm.metadata(model, endpoint.window)))
        environ |= wiring.unless_set({"AIDER_MODEL_METADATA_FILE": metadata})
    without_file, settings_file = option_value(command, "--model-settings-file")
    if settings := _model_settings(wiring, settings_file or saved("model-settings-file")):
        command = without_file
        environ["AIDER_MODEL_SETTINGS_FILE"] = wiring.write("models.yml", dumps(settings))

    lines = [user_files.read_text(wiring.folder / env_file)]
    lines += [f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in environ.items()]
    return Launch(command, environ | {"AIDER_ENV_FILE": wiring.write("aider.env", "\n".join(lines))})


def _places(wiring: Wiring, name: str, named: str = "") -> list[Path]:
    """Where it looks for a file. The last wins."""
    folders = (wiring.home, user_files.repository_of(wiring.folder), wiring.folder)
    return [*(folder / name for folder in folders), wiring.folder / (named or name)]


def _config(wiring: Wiring) -> Json:
    named = option_value(wiring.command, "--config", "-c")[1]
    return user_files.layered(map(user_files.read_yaml, _places(wiring, ".aider.conf.yml", named or "")))


def _pairs(assignments: object) -> Iterator[tuple[str, str]]:
    for assignment in assignments if isinstance(assignments, list) else [assignments]:
        name, equals, value = str(assignment).partition("=")
        if equals:
            yield name.strip(), value.strip()


def _default_model(theirs: Mapping[str, str], endpoint: Endpoint) -> str | None:
    """With no model named, Aider goes by the keys that are set, and OpenRouter's comes before ours."""
    return litellm.model_name(endpoint.some_model()) if endpoint.key and theirs.get("OPENROUTER_API_KEY") else None


def _model_settings(wiring: Wiring, named: str) -> list[Json]:
    """The user's settings for each model, if any has a base URL of its own, which would beat every variable."""
    models: dict[str, Json] = {}
    for entries in map(user_files.read_yaml, _places(wiring, ".aider.model.settings.yml", named)):
        for entry in entries if isinstance(entries, list) else []:
            models[user_files.text(entry, "name")] = entry
    urls = {
        name: litellm.urls_in(wiring.endpoint, user_files.table(entry, "extra_params"))
        for name, entry in models.items()
    }
    if not any(urls.values()):
        return []
    return [merged(models[name], {"extra_params": ours} if ours else {}) for name, ours in urls.items()]


def _described_by_user(model: str, wiring: Wiring) -> bool:
    return any(model in user_files.read_text(file) for file in _places(wiring, _METADATA))


def _recipe(endpoint: Endpoint) -> str:
    model = litellm.model_name(endpoint.some_model())
    lines = [litellm.exports(endpoint), shlex.join(["aider", "--model", model])]
    if endpoint.window:
        lines.append(f"# and in ~/{_METADATA}: {json.dumps(litellm.metadata(model, endpoint.window))}")
    return "\n".join(lines)


_WHOLE_FILES = Block(r"\A(?:I have \*added these files to the chat\*|Here are some READ ONLY files)")
_QUIRKS = AgentQuirks(
    injected=(Block(rf"\A(?:{'|'.join(_WHOLE_MESSAGES)})"), Block(_REMINDER)),
    injected_in_system=(Block(r"^- Platform: ", r"\n\n"),),
    sections=(Section("file", r"^(\S.*)\n(`{3,4})\n(?s:.*?)^\2$", within=_WHOLE_FILES),),
    summary=re.compile(r"I spoke to you previously about a number of things\."),
    volatile=masks(
        (r"(?m)^(- (?:Platform|Shell): ).*", r"\1<machine>"),
        (r"(with git hash )[0-9a-f]{7,40}", r"\1<commit>"),
    ),
)

AGENT = Agent(
    name="aider",
    title="Aider",
    package="aider-chat",
    is_on_npm=False,
    own_prompt=re.compile(
        rf"(?:.{{0,100}}\n)?(?:{_MAIN}|{_COMMIT_MESSAGE}|{_SUMMARY})"
    ),  # a line for some models first
    purpose=_purpose,
    quirks=_QUIRKS,
    opening_tokens=2_500,
    own_folder=_OWN_FOLDER,
    headless=_headless,
    launch=_launch,
    recipe=_recipe,
)
