"""Point a command at the proxy."""

from collections.abc import Mapping

from proxy import agents
from proxy.agents.agent import Launch, Wiring
from proxy.settings import Settings

_BASE_URLS = {
    "OPENAI_BASE_URL": "/v1",
    "OPENAI_API_BASE": "/v1",
    "ANTHROPIC_BASE_URL": "",
    "GOOGLE_GEMINI_BASE_URL": "",
    "GOOGLE_VERTEX_BASE_URL": "",
}
_KEYS = ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY")
_OTHER_KEYS = ("GOOGLE_API_KEY", "ANTHROPIC_AUTH_TOKEN")  # an SDK would prefer these, so they must not stay real
_OWN_SECRETS = ("SHIMTAP_UPSTREAM_KEY", "SHIMTAP_ACCESS_TOKEN")


def wire(wiring: Wiring) -> Launch:
    agent = agents.for_command(wiring.command[0])
    launch = agent.launch(wiring) if agent else _for_any_sdk(wiring)
    replaced = [name for name in _BASE_URLS if name in launch.environ and wiring.environ.get(name)]
    if replaced and not wiring.key:
        warning = f"{replaced[0]} is replaced, so calls go to the vendor's own API; name that URL with --upstream"
        return Launch(launch.command, launch.environ, warning)
    return launch


def _for_any_sdk(wiring: Wiring) -> Launch:
    environ = {name: wiring.base_url + version for name, version in _BASE_URLS.items()}
    if wiring.key:
        environ |= dict.fromkeys([*_KEYS, *(name for name in _OTHER_KEYS if name in wiring.environ)], wiring.key)
    return Launch(wiring.command, environ)


def inherited(environ: Mapping[str, str], settings: Settings) -> dict[str, str]:
    """The user's environment without the proxy's own secrets, and with loopback kept clear of any HTTP proxy."""
    kept = {name: value for name, value in environ.items() if name not in _OWN_SECRETS}
    if any(name.lower() in ("http_proxy", "https_proxy", "all_proxy") for name in kept):
        direct = ",".join(filter(None, (kept.get("no_proxy") or kept.get("NO_PROXY"), settings.host)))
        kept |= {"no_proxy": direct, "NO_PROXY": direct}
    return kept
