"""What the agents that are built on LiteLLM have in common. It takes the provider from a model name's first part."""

import re
from collections.abc import Container, Mapping
from dataclasses import dataclass

from proxy.agents import sdks, shell
from proxy.agents.launching import CannotRecord, Endpoint, Window, Wiring
from shims.model import Json

_PROVIDER = "openai/"
_BARE_NAME = re.compile(r"gpt-|chatgpt-|o\d|claude-")  # with no provider, these go to OpenAI or Anthropic


@dataclass(frozen=True, slots=True)
class _Provider:
    variables: tuple[str, ...]  # the first that is set holds its base URL
    url: str = ""  # if none is


_PROVIDERS = {
    "openai": _Provider(("OPENAI_BASE_URL", "OPENAI_API_BASE"), "https://api.openai.com/v1"),
    "anthropic": _Provider(("ANTHROPIC_API_BASE", "ANTHROPIC_BASE_URL"), "https://api.anthropic.com"),
    "gemini": _Provider(("GEMINI_API_BASE",), "https://generativelanguage.googleapis.com/v1beta"),
    "openrouter": _Provider(("OPENROUTER_API_BASE",), "https://openrouter.ai/api/v1"),
    "deepseek": _Provider(("DEEPSEEK_API_BASE",), "https://api.deepseek.com/beta"),
    "groq": _Provider(("GROQ_API_BASE",), "https://api.groq.com/openai/v1"),
    "xai": _Provider(("XAI_API_BASE",), "https://api.x.ai/v1"),
    "azure": _Provider(("AZURE_API_BASE",)),
    "hosted_vllm": _Provider(("HOSTED_VLLM_API_BASE",)),
    "litellm_proxy": _Provider(("LITELLM_PROXY_API_BASE",)),
    "lm_studio": _Provider(("LM_STUDIO_API_BASE",)),
}


def connection(wiring: Wiring, theirs: Mapping[str, str]) -> dict[str, str]:
    """`theirs` is the environment as it is once the agent has read its own files."""
    endpoint = wiring.endpoint
    environ = sdks.keys(endpoint, theirs)
    for provider in _PROVIDERS.values():
        name = next((name for name in provider.variables if theirs.get(name)), provider.variables[0])
        if url := theirs.get(name) or provider.url:
            environ |= dict.fromkeys(provider.variables, endpoint.through(url, name))
    if endpoint.key:  # the price list that it would download at every start says nothing of our upstream
        environ |= wiring.unless_set({"LITELLM_LOCAL_MODEL_COST_MAP": "True"})
    return environ


def urls_in(endpoint: Endpoint, arguments: Json) -> dict[str, str]:
    """What takes the place of a base URL among the arguments of a call."""
    names = [name for name in ("api_base", "base_url") if arguments.get(name)]
    return {name: endpoint.through(str(arguments[name]), name) for name in names}


def model_name(model: str) -> str:
    return _PROVIDER + model


def choose_model(
    endpoint: Endpoint, flagged: str | None, saved: str | None, aliases: Container[str] = ()
) -> str | None:
    """The model to use, from the one in the agent's flags and the one in its settings.

    `aliases` are the agent's own short names for models of the providers above.
    """
    if endpoint.model and not (flagged or "").startswith(_PROVIDER):
        chosen = model_name(endpoint.model)
    elif endpoint.recorded and not flagged:
        chosen = model_name(endpoint.some_model())
    else:
        chosen = flagged or saved or ""
    if endpoint.taps:  # another provider would be another host, so the proxy alone changes the model
        chosen = flagged or saved or chosen
    provider, slash, name = chosen.partition("/")
    if not chosen or (provider in _PROVIDERS if slash else _BARE_NAME.match(chosen) or chosen in aliases):
        return chosen or None
    if endpoint.taps:
        raise CannotRecord(f"the provider that LiteLLM uses for '{chosen}' cannot be tapped")
    return model_name(name or chosen)


def metadata(model: str, window: Window) -> Json:
    limits = {"max_input_tokens": window.prompt, "max_output_tokens": window.reply, "max_tokens": window.reply}
    return {model: {**limits, "litellm_provider": "openai", "mode": "chat"}}


def exports(endpoint: Endpoint) -> str:
    key = shell.key_for("OPENAI_API_KEY", endpoint.key)
    return shell.export({"OPENAI_BASE_URL": f"{endpoint.base_url}/v1", "OPENAI_API_KEY": key})
