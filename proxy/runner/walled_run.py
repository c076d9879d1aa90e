"""`run --sandbox`: one run with walls round the user's own folder."""

import os
from dataclasses import replace
from pathlib import Path

from proxy.base.errors import SettingsError
from proxy.base.settings import Settings
from proxy.runner.commands import agent_of, files_named
from proxy.runner.run import Job, JobResult, run_job
from proxy.runner.sandbox import chosen, open_sandbox
from proxy.runner.sandbox.agent import check_no_key_is_needed, private_paths
from proxy.runner.sandbox.walls import Walls
from proxy.runner.workspace import Workspace


def run_walled(settings: Settings, job: Job, walls: Walls) -> JobResult:
    check_no_key_is_needed(settings)
    folder = Path.cwd()
    if Path.home().resolve().is_relative_to(folder):
        raise SettingsError(
            f"--sandbox: {folder} holds your home, which it must not show; run it in a project's folder"
        )
    walls = replace(chosen(walls), hidden=(*walls.hidden, *private_paths(settings)))
    with Workspace.create(folder) as space:
        space.sandbox = open_sandbox(walls, agent=agent_of(job.command, job.agent))
        scripts = files_named(
            word for word in map(os.path.abspath, job.command) if not Path(word).is_relative_to(folder)
        )
        return run_job(settings, replace(job, home=space.home, space=space, readable=tuple(scripts)))
