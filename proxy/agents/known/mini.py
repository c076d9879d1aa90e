"""mini-swe-agent."""

import re
import shlex

from proxy.agents import litellm, shell
from proxy.agents.agent import Agent, AgentQuirks, masks
from proxy.agents.blocks import Block
from proxy.agents.launching import Endpoint, Launch, OwnFolder, Wiring, model_option
from shims.jsonio import dumps

# Or else it asks for a model and a key, and fails on a model whose price it does not know.
_ON_ANY_MODEL = {"MSWEA_CONFIGURED": "true", "MSWEA_COST_TRACKING": "ignore_errors"}
_OWN_FOLDER = OwnFolder(
    ".config/mini-swe-agent", "MSWEA_GLOBAL_CONFIG_DIR", other_variables=("MSWEA_MINI_CONFIG_PATH",)
)


def _headless(prompt: str, model: str | None) -> Launch:
    named = model_option(model and litellm.model_name(model))
    return Launch(["mini", "--yolo", "--exit-immediately", *named, f"--task={prompt}"], {"MSWEA_CONFIGURED": "true"})


def _launch(wiring: Wiring) -> Launch:
    endpoint = wiring.endpoint
    environ = litellm.connection(wiring)
    command, model = litellm.choose_model(wiring, "--model", "-m")
    if endpoint.key:
        environ |= wiring.unless_set(_ON_ANY_MODEL)
    if model:
        environ["MSWEA_MODEL_NAME"] = model
    if model and endpoint.window:
        registry = wiring.scratch / "models.json"
        registry.write_bytes(dumps(litellm.metadata(model, endpoint.window)))
        environ |= wiring.unless_set({"LITELLM_MODEL_REGISTRY_PATH": registry})
    return Launch(command, environ)


def _recipe(endpoint: Endpoint) -> str:
    command = shlex.join(["mini", "--model", litellm.model_name(endpoint.some_model())])
    return "\n".join([litellm.exports(endpoint), shell.export(_ON_ANY_MODEL), command])


_HABITS = AgentQuirks(
    exit_code=re.compile(r'\A(?:\{\s*"returncode": |<returncode>)(-?\d{1,10})'),
    # Its instructions are in the user's message, round the task.
    injected=(Block(r"\APlease solve this issue: ", ""), Block(r"\n\nYou can execute bash commands and edit files")),
    volatile=masks((r"(?<=<system_information>\n).*", "<machine>")),
)

AGENT = Agent(
    name="mini",
    title="mini-swe-agent",
    package="mini-swe-agent",
    own_prompt=re.compile(
        r"You are a helpful assistant that can interact with a computer(?:\.(?:\n|\Z)| shell to solve)"
    ),
    purpose=lambda request, headers: "main",  # it makes no side calls
    habits=_HABITS,
    opening_tokens=1_000,
    stop_status=404,  # after a 400 it tries again for minutes
    dies_on_overflow=True,  # it never compacts
    own_folder=_OWN_FOLDER,
    headless=_headless,
    launch=_launch,
    recipe=_recipe,
)
