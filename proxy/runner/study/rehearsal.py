"""Find what would ruin a study before anything is spent on it."""

import re
import subprocess
import sys
from collections.abc import Iterator

from proxy.base.errors import SettingsError
from proxy.base.pricing import price_of
from proxy.relay.upstreams.routing import Upstreams
from proxy.runner.child import locate
from proxy.runner.study.plan import Plan, filled
from proxy.runner.study.task import BUILT_IN
from proxy.runner.study.workspace import Workspace, last_line

_NOT_FOUND = re.compile(r"line \d+: (.+): command not found")  # as bash says it


def check_settings(plan: Plan, max_total_cost: float | None) -> None:
    if sys.platform == "win32":
        raise SettingsError("a study needs Linux or macOS; on Windows, run it in WSL")
    if plan.settings.replay:
        raise SettingsError("replay: a study makes new runs, so it cannot answer from a recording")
    upstream = Upstreams(plan.settings, None).default
    if max_total_cost is None or (upstream and upstream.offline):
        return
    for model in filter(None, plan.models):
        if price_of(model, upstream.name if upstream else None, plan.settings) is None:
            raise SettingsError(f"--max-total-cost: no price is known for '{model}'; give one under [prices]")


def rehearse(plan: Plan) -> Iterator[str]:
    """Try the sandbox, and set each task up and check it with no agent in between. Yields warnings."""
    if plan.wrap:
        _try_sandbox(plan)
    for task in plan.tasks.values():
        if task.folder.parent == BUILT_IN:
            locate("python3")  # their checks are known to be right, if they can run
            continue
        space = Workspace.create()
        try:
            space.set_up(task, plan.timeout_s)
            checked = space.check(task, plan.timeout_s)
        finally:
            space.remove()
        if checked is None:
            continue
        if missing := _NOT_FOUND.search(checked.output):
            yield f"the check of '{task.name}' needs {missing[1]}, which is not installed"
        if checked.exit_code == 0:
            yield f"the check of '{task.name}' passes before any work is done"
        elif checked.exit_code is None:
            yield f"the check of '{task.name}' does not end in time"


def _try_sandbox(plan: Plan) -> None:
    """A sandbox that cannot start would be scored as a crash of every agent."""
    space = Workspace.create()
    try:
        command = [*filled(plan.wrap, folder=space.work, root=space.root), "touch", str(space.work / "tried")]
        tried = subprocess.run(command, cwd=space.work, stdin=subprocess.DEVNULL, capture_output=True)
        if not (space.work / "tried").exists():
            complaint = last_line(tried.stderr.decode(errors="replace")) or f"exit {tried.returncode}"
            raise SettingsError(f"--wrap: a command in it cannot write to the run's folder, {{root}}: {complaint}")
    finally:
        space.remove()
