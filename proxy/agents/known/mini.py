"""mini-swe-agent."""

import re
import shlex
import sys
from collections.abc import Mapping
from pathlib import Path

import platformdirs

from proxy.agents import litellm, shell, user_files
from proxy.agents.agent import Agent, AgentQuirks, masks
from proxy.agents.blocks import Block
from proxy.agents.launching import (
    CannotRecord,
    Endpoint,
    Launch,
    OwnFolder,
    Wiring,
    model_option,
    option_value,
    option_values,
    with_options,
)
from shims.jsonio import dumps

# Or else it asks for a model and a key, and fails on a model whose price it does not know.
_ON_ANY_MODEL = {"MSWEA_CONFIGURED": "true", "MSWEA_COST_TRACKING": "ignore_errors"}
_OWN_CLIENTS = re.compile("openrouter|portkey|requesty")  # model classes that do not call through LiteLLM
_OWN_FOLDER = OwnFolder(
    ".config/mini-swe-agent", "MSWEA_GLOBAL_CONFIG_DIR", other_variables=("MSWEA_MINI_CONFIG_PATH",)
)


def _headless(prompt: str, model: str | None) -> Launch:
    named = model_option(model and litellm.model_name(model))
    return Launch(["mini", "--yolo", "--exit-immediately", *named, f"--task={prompt}"], {"MSWEA_CONFIGURED": "true"})


def _launch(wiring: Wiring) -> Launch:
    endpoint = wiring.endpoint
    theirs = user_files.read_dotenv(_config_folder(wiring) / ".env") | dict(wiring.environ)
    specs = option_values(wiring.command, "--config", "-c")[1]
    default_spec = theirs.get("MSWEA_MINI_CONFIG_PATH", "mini.yaml")
    config = user_files.layered(_config_in(spec, wiring, theirs) for spec in specs or [default_spec])

    environ = litellm.connection(wiring, theirs)
    command, flagged = option_value(wiring.command, "--model", "-m")
    saved = user_files.text(config, "model", "model_name") or theirs.get("MSWEA_MODEL_NAME")
    model = litellm.choose_model(endpoint, flagged, saved)
    options = model_option(model)
    if urls := litellm.urls_in(endpoint, user_files.table(config, "model", "model_kwargs")):
        options += [] if specs else [f"--config={default_spec}"]  # any --config takes the default's place
        options += [f"--config=model.model_kwargs.{name}={url}" for name, url in urls.items()]
    model_class = option_value(command, "--model-class")[1] or user_files.text(config, "model", "model_class")
    if _OWN_CLIENTS.search(model_class):
        if endpoint.taps:
            raise CannotRecord(f"calls by mini-swe-agent's model class '{model_class}' cannot be recorded")
        options += ["--model-class", _OWN_CLIENTS.sub("litellm", model_class) if "." not in model_class else "litellm"]

    if endpoint.key:
        environ |= wiring.unless_set(_ON_ANY_MODEL)
    if model:
        environ["MSWEA_MODEL_NAME"] = model
    if model and endpoint.window:
        registry = wiring.write("models.json", dumps(litellm.metadata(model, endpoint.window)))
        environ |= wiring.unless_set({"LITELLM_MODEL_REGISTRY_PATH": registry})
    return Launch(with_options(command, *options), environ)


def _config_folder(wiring: Wiring) -> Path:
    if sys.platform == "linux" and not wiring.environ.get("XDG_CONFIG_HOME"):
        return _OWN_FOLDER.find(wiring.environ)
    return Path(wiring.environ.get("MSWEA_GLOBAL_CONFIG_DIR") or platformdirs.user_config_dir("mini-swe-agent"))


def _config_in(spec: str, wiring: Wiring, theirs: Mapping[str, str]) -> object:
    """What one --config holds. Its built-in files name no server."""
    key, equals, value = spec.partition("=")
    if equals:
        return user_files.nested(key.split("."), value.strip('"'))
    name = spec.removesuffix(".yaml") + ".yaml"
    elsewhere = wiring.folder / theirs.get("MSWEA_CONFIG_DIR", "") / name
    return user_files.read_yaml(wiring.folder / name) or user_files.read_yaml(elsewhere)


def _recipe(endpoint: Endpoint) -> str:
    command = shlex.join(["mini", "--model", litellm.model_name(endpoint.some_model())])
    return "\n".join([litellm.exports(endpoint), shell.export(_ON_ANY_MODEL), command])


_QUIRKS = AgentQuirks(
    core_tools=frozenset({"bash"}),
    exit_code=re.compile(r'\A(?:\{\s*"returncode": |<returncode>)(-?\d{1,10})'),
    # The agent's instructions are in the user's message, round the task.
    injected=(Block(r"\APlease solve this issue: ", ""), Block(r"\n\nYou can execute bash commands and edit files")),
    volatile=masks((r"(?<=<system_information>\n).*", "<machine>")),
)

AGENT = Agent(
    name="mini",
    title="mini-swe-agent",
    package="mini-swe-agent",
    is_on_npm=False,
    own_prompt=re.compile(
        r"You are a helpful assistant that can interact with a computer(?:\.(?:\n|\Z)| shell to solve)"
    ),
    purpose=lambda request, headers: "main",  # it makes no side calls
    quirks=_QUIRKS,
    opening_tokens=1_000,
    stop_status=404,  # after a 400 it tries again for minutes
    dies_on_overflow=True,  # it never compacts
    own_folder=_OWN_FOLDER,
    headless=_headless,
    launch=_launch,
    recipe=_recipe,
)
