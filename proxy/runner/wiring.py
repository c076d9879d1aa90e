"""Point a command at the proxy."""

import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from proxy.agents import sdks
from proxy.agents.agent import Agent
from proxy.agents.launching import Endpoint, Launch, Window, Wiring
from proxy.agents.wrappers import program_positions
from proxy.base.own_server import with_own_urls
from proxy.runner import stand_in
from proxy.runner.commands import agents_mentioned, launch_at, launch_in, position_of

log = logging.getLogger("shimtap")
_OWN_SECRETS = ("SHIMTAP_UPSTREAM_KEY", "SHIMTAP_ACCESS_TOKEN")


@contextmanager
def wired(
    agent: Agent | None,
    endpoint: Endpoint,
    command: list[str],
    environ: Mapping[str, str],
    folder: Path | None = None,
    temp: Path | None = None,
) -> Iterator[Launch]:
    """The command to run, with its whole environment. What they need lasts as long as this context, in `temp`."""
    with TemporaryDirectory(prefix="shimtap-", dir=temp, ignore_cleanup_errors=True) as scratch:
        launch = _launch(agent, Wiring(endpoint, command, environ, Path(scratch), folder or Path.cwd()))
        if launch.warning:
            log.warning("%s", launch.warning)
        if agent and endpoint.window:
            _warn_if_too_small(endpoint.window, agent)
        try:
            yield Launch(launch.command, {**environ, **launch.environ})
        finally:
            for file in launch.may_save_our_url:
                _put_own_urls_back(file, endpoint)


def _put_own_urls_back(file: Path, endpoint: Endpoint) -> None:
    """Replace this run's address in a file that the agent saved. It is written in place, so a link stays one."""
    try:
        saved = file.read_bytes()
        if (restored := with_own_urls(endpoint.base_url, saved)) != saved:
            with file.open("r+b") as opened:
                opened.write(restored)
                opened.truncate()
    except (FileNotFoundError, NotADirectoryError):
        pass
    except OSError as error:
        log.warning("%s may hold the address of this run's proxy: %s", file, error.strerror)


def _launch(agent: Agent | None, wiring: Wiring) -> Launch:
    if agent and position_of(agent, wiring.command) is not None:
        return launch_in(agent, wiring)
    position = max(program_positions(wiring.command), default=0)
    return launch_at(position, partial(_launch_script, agent), wiring)


def _launch_script(agent: Agent | None, wiring: Wiring) -> Launch:
    """The variables reach an agent that it starts by themselves, and a stand-in adds the options."""
    if agent:
        agents, bare = [agent], agent.launch(replace(wiring, command=[agent.name], starter=()))
    else:
        agents, bare = agents_mentioned(wiring.command), sdks.launch(wiring)
    if not agents:
        return bare
    stand_ins = stand_in.install(agents, wiring, bare.environ)
    path = os.pathsep.join([str(stand_ins), wiring.environ.get("PATH", os.defpath)])
    return replace(bare, command=wiring.command, environ=bare.environ | {"PATH": path})


def _warn_if_too_small(window: Window, agent: Agent) -> None:
    if agent.opening_tokens > window.prompt:
        sizes = f"about {agent.opening_tokens:,} tokens, and the model's window is {window.tokens:,}"
        log.warning("the first request of %s alone has %s; load the model with a larger one", agent.title, sizes)


def inherited(environ: Mapping[str, str], host: str) -> dict[str, str]:
    """The user's environment without the proxy's own secrets, and with its host kept clear of any HTTP proxy."""
    kept = {name: value for name, value in environ.items() if name not in _OWN_SECRETS}
    if any(name.lower() in ("http_proxy", "https_proxy", "all_proxy") for name in kept):
        direct = ",".join(filter(None, (kept.get("no_proxy") or kept.get("NO_PROXY"), host)))
        kept |= {"no_proxy": direct, "NO_PROXY": direct}
    return kept
