"""Point a command at the proxy."""

import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from proxy.agents import sdks
from proxy.agents.agent import Agent
from proxy.agents.launching import VIEW, Endpoint, Launch, Window, Wiring
from proxy.runner import stand_in
from proxy.runner.commands import launch_in, position_of
from proxy.runner.overlay import mounted

log = logging.getLogger("shimtap")
_OWN_SECRETS = ("SHIMTAP_UPSTREAM_KEY", "SHIMTAP_ACCESS_TOKEN")


@contextmanager
def wired(agent: Agent | None, endpoint: Endpoint, command: list[str], environ: Mapping[str, str]) -> Iterator[Launch]:
    """The command to run, with its whole environment. What they need lasts as long as this context."""
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(TemporaryDirectory(prefix="shimtap-", ignore_cleanup_errors=True)))
        launch = _launch(agent, Wiring(endpoint, command, environ, scratch))
        if warning := _replaced_url(launch, endpoint, environ) or launch.warning:
            log.warning("%s", warning)
        if agent and endpoint.window:
            _warn_if_too_small(endpoint.window, agent)
        whole = {**environ, **launch.environ}
        if launch.overlay:
            view = scratch / VIEW
            stack.enter_context(mounted(launch.overlay, view))
            whole[launch.overlay.variable] = str(view)
        yield Launch(launch.command, whole)


def _launch(agent: Agent | None, wiring: Wiring) -> Launch:
    if agent is None:
        return sdks.launch(wiring)
    if position_of(agent, wiring.command) is not None:
        return launch_in(agent, wiring)
    # A script will start it. The variables reach it by themselves, and a stand-in adds the options.
    bare = agent.launch(Wiring(wiring.endpoint, [agent.name], wiring.environ, wiring.scratch))
    stand_ins = stand_in.install(agent, wiring)
    path = os.pathsep.join([str(stand_ins), wiring.environ.get("PATH", os.defpath)])
    return Launch(wiring.command, bare.environ | {"PATH": path}, bare.warning, bare.overlay)


def _warn_if_too_small(window: Window, agent: Agent) -> None:
    if agent.opening_tokens > window.prompt:
        sizes = f"about {agent.opening_tokens:,} tokens, and the model's window is {window.tokens:,}"
        log.warning("the first request of %s alone has %s; load the model with a larger one", agent.title, sizes)


def _replaced_url(launch: Launch, endpoint: Endpoint, environ: Mapping[str, str]) -> str:
    replaced = [name for name in sdks.BASE_URLS if name in launch.environ and environ.get(name)]
    if endpoint.key or not replaced:
        return ""
    return f"{replaced[0]} is replaced, so calls go to the vendor's own API unless you name that URL with --upstream"


def inherited(environ: Mapping[str, str], host: str) -> dict[str, str]:
    """The user's environment without the proxy's own secrets, and with its host kept clear of any HTTP proxy."""
    kept = {name: value for name, value in environ.items() if name not in _OWN_SECRETS}
    if any(name.lower() in ("http_proxy", "https_proxy", "all_proxy") for name in kept):
        direct = ",".join(filter(None, (kept.get("no_proxy") or kept.get("NO_PROXY"), host)))
        kept |= {"no_proxy": direct, "NO_PROXY": direct}
    return kept
