"""An agent inside a sandbox: what it may be run with, and what of this machine it is shown."""

import os
import sys
from dataclasses import replace
from pathlib import Path

import platformdirs

import proxy
import shims
from proxy.agents.agent import Agent
from proxy.agents.launching import Launch
from proxy.agents.wrappers import program_positions
from proxy.base.errors import SettingsError
from proxy.base.settings import Settings
from proxy.runner.commands import agents_mentioned, is_script, position_of
from proxy.runner.sandbox.programs import found_on_path, spelled_out
from proxy.runner.sandbox.walls import Sandbox, View


def check_no_key_is_needed(settings: Settings) -> None:
    """No key or login of the user's goes inside, so the proxy must be able to answer without the agent's."""
    if settings.forward_login:
        raise SettingsError("a sandbox keeps your logins from the agent, so it cannot go with --forward-login")
    if not (settings.upstream or settings.replay):
        raise SettingsError(
            "a sandbox keeps your keys and logins from the agent, so it needs --upstream, "
            "with any key in SHIMTAP_UPSTREAM_KEY; --sandbox none does without"
        )


def private_paths(settings: Settings) -> tuple[Path, ...]:
    """The paths that no sandbox shows, wherever they lie: the home, the config and the store."""
    store = Path(settings.db.removeprefix("sqlite:///")).expanduser().absolute()
    config = os.environ.get("SHIMTAP_CONFIG") or platformdirs.user_config_path("shimtap", False)
    return Path.home(), Path(config).absolute(), *(Path(f"{store}{ending}") for ending in ("", "-wal", "-shm"))


def enclosed(sandbox: Sandbox, launch: Launch, agent: Agent | None, view: View) -> Launch:
    """The wired command, inside the sandbox and with its install in view."""
    if not sandbox.runs_our_programs:
        return sandbox.enclose(*with_the_image_s_program(launch, agent, view))
    command, needed = spelled_out(launch.command, launch.environ)
    by_name = {*found_on_path((launch.command[at] for at in program_positions(launch.command) if at), launch.environ)}
    if started_by_a_script := _started_by_a_script(launch.command, agent):
        by_name |= {*found_on_path((name for each in started_by_a_script for name in each.names), os.environ)}
        needed |= _our_install()  # a stand-in wires the agent, from inside
    for program in by_name:
        needed |= {program.resolve(), *spelled_out([str(program)], launch.environ)[1]}
    links = tuple(program for program in by_name if program != program.resolve())
    view = replace(view, readable=(*view.readable, *needed), links=links)
    return sandbox.enclose(replace(launch, command=command), view)


def with_the_image_s_program(launch: Launch, agent: Agent | None, view: View) -> tuple[Launch, View]:
    """A binary or a known agent of this machine gives way to its namesake in the image. The user's script is kept."""
    program = Path(launch.command[0])
    is_known = agent is not None and agent.table is None and position_of(agent, launch.command) == 0
    is_shown = program in view.readable or program.absolute().is_relative_to(view.folder)
    if is_shown and is_script(program) and not is_known:
        return launch, view
    readable = tuple(path for path in view.readable if path != program)
    return replace(launch, command=[program.name, *launch.command[1:]]), replace(view, readable=readable)


def _started_by_a_script(command: list[str], agent: Agent | None) -> list[Agent]:
    if agent is None:
        return agents_mentioned(command)
    return [agent] if position_of(agent, command) is None else []


def _our_install() -> set[Path]:
    packages = {Path(package.__file__ or "").parent for package in (proxy, shims)}
    packages |= {Path(entry) for entry in sys.path if Path(entry).name in ("site-packages", "dist-packages")}
    return packages | spelled_out([sys.executable], {})[1]
