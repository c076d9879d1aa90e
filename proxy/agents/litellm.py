"""What the agents that are built on LiteLLM have in common."""

from proxy.agents import sdks, shell
from proxy.agents.launching import Endpoint, Window, Wiring, option_value
from shims.model import Json

_PROVIDER = "openai/"  # LiteLLM takes the address from the name's first part, and other providers go round the proxy


def connection(wiring: Wiring) -> dict[str, str]:
    base_url = wiring.endpoint.base_url
    environ = sdks.connection(wiring) | {"ANTHROPIC_API_BASE": base_url, "GEMINI_API_BASE": f"{base_url}/v1beta"}
    if wiring.endpoint.key:  # the price list that it would download at every start says nothing of our upstream
        environ |= wiring.unless_set({"LITELLM_LOCAL_MODEL_COST_MAP": "True"})
    return environ


def model_name(model: str) -> str:
    return _PROVIDER + model


def choose_model(wiring: Wiring, *option: str) -> tuple[list[str], str | None]:
    """The command, and the model that it will use if we know. The user's own choice stands if it leads to the proxy."""
    without, asked = option_value(wiring.command, *option)
    endpoint = wiring.endpoint
    if endpoint.model and not (asked or "").startswith(_PROVIDER):
        return without, model_name(endpoint.model)
    if endpoint.recorded and not asked:
        return without, model_name(endpoint.some_model())
    return wiring.command, asked


def metadata(model: str, window: Window) -> Json:
    limits = {"max_input_tokens": window.prompt, "max_output_tokens": window.reply, "max_tokens": window.reply}
    return {model: {**limits, "litellm_provider": "openai", "mode": "chat"}}


def exports(endpoint: Endpoint) -> str:
    key = shell.key_for("OPENAI_API_KEY", endpoint.key)
    return shell.export({"OPENAI_BASE_URL": f"{endpoint.base_url}/v1", "OPENAI_API_KEY": key})
