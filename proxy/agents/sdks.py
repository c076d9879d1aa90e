"""The variables that the vendors' SDKs read, and so most programs that are built on them."""

from proxy.agents.launching import Launch, Wiring

BASE_URLS = {
    "OPENAI_BASE_URL": "/v1",
    "OPENAI_API_BASE": "/v1",
    "ANTHROPIC_BASE_URL": "",
    "GOOGLE_GEMINI_BASE_URL": "",
    "GOOGLE_VERTEX_BASE_URL": "",
}
_KEYS = ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY")
_OTHER_KEYS = ("GOOGLE_API_KEY", "ANTHROPIC_AUTH_TOKEN")  # an SDK would prefer these, so they must not stay real
_MODELS = ("OPENAI_MODEL", "OPENAI_MODEL_NAME", "ANTHROPIC_MODEL", "GEMINI_MODEL")


def launch(wiring: Wiring) -> Launch:
    """For a command that is no agent that we know."""
    environ = connection(wiring)
    if model := wiring.endpoint.model:
        environ |= dict.fromkeys(_MODELS, model)
    return Launch(wiring.command, environ)


def connection(wiring: Wiring) -> dict[str, str]:
    endpoint = wiring.endpoint
    environ = {name: endpoint.base_url + version for name, version in BASE_URLS.items()}
    if endpoint.key:
        environ |= dict.fromkeys([*_KEYS, *(name for name in _OTHER_KEYS if name in wiring.environ)], endpoint.key)
    return environ
