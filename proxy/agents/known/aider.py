"""Aider. It calls no tools: files go out as user messages, and edits come back as text."""

import json
import re
import shlex
from collections.abc import Mapping
from pathlib import Path

from proxy.agents import jsonc, litellm
from proxy.agents.agent import Agent, AgentQuirks, masks
from proxy.agents.blocks import Block
from proxy.agents.launching import Endpoint, Launch, OwnFolder, Wiring, model_option
from proxy.base.records import Purpose
from shims.jsonio import dumps
from shims.model import Request

_METADATA = ".aider.model.metadata.json"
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
    """Its .env files beat the environment, so our variables go into one more, which it reads last."""
    endpoint = wiring.endpoint
    environ = litellm.connection(wiring)
    command, model = litellm.choose_model(wiring, "--model")
    if model and endpoint.key:
        environ |= dict.fromkeys(("AIDER_MODEL", "AIDER_WEAK_MODEL", "AIDER_EDITOR_MODEL"), model)
        environ["AIDER_SHOW_MODEL_WARNINGS"] = "false"  # that it does not know the model, with a page to open
    if model and endpoint.window and not _described_by_user(model, wiring):
        (wiring.scratch / _METADATA).write_bytes(dumps(litellm.metadata(model, endpoint.window)))
        environ |= wiring.unless_set({"AIDER_MODEL_METADATA_FILE": wiring.scratch / _METADATA})

    theirs = wiring.environ.get("AIDER_ENV_FILE")
    lines = [f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in environ.items()]
    last_file = wiring.scratch / "aider.env"
    last_file.write_text("\n".join([jsonc.read_text(Path(theirs)) if theirs else "", *lines]), "utf-8")
    return Launch(command, environ | {"AIDER_ENV_FILE": str(last_file)})


def _described_by_user(model: str, wiring: Wiring) -> bool:
    folders = (_OWN_FOLDER.find(wiring.environ), Path.cwd(), *Path.cwd().parents)
    return any(model in jsonc.read_text(folder / _METADATA) for folder in folders)


def _recipe(endpoint: Endpoint) -> str:
    model = litellm.model_name(endpoint.some_model())
    lines = [litellm.exports(endpoint), shlex.join(["aider", "--model", model])]
    if endpoint.window:
        lines.append(f"# and in ~/{_METADATA}: {json.dumps(litellm.metadata(model, endpoint.window))}")
    return "\n".join(lines)


_HABITS = AgentQuirks(
    injected=(Block(rf"\A(?:{'|'.join(_WHOLE_MESSAGES)})"), Block(_REMINDER)),
    injected_in_system=(Block(r"^- Platform: ", r"\n\n"),),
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
    own_prompt=re.compile(
        rf"(?:.{{0,100}}\n)?(?:{_MAIN}|{_COMMIT_MESSAGE}|{_SUMMARY})"
    ),  # a line for some models first
    purpose=_purpose,
    habits=_HABITS,
    opening_tokens=2_500,
    own_folder=_OWN_FOLDER,
    headless=_headless,
    launch=_launch,
    recipe=_recipe,
)
