"""Set a task up and check it with no agent: untouched, or with its reference answer."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from proxy.base.errors import SettingsError, ShimtapError
from proxy.runner.sandbox.walls import SYSTEM_FOLDERS
from proxy.runner.study.flags import NO_NETWORK
from proxy.runner.study.order import Order, Site
from proxy.runner.study.plan import Plan
from proxy.runner.study.probe import Probe
from proxy.runner.study.tasks import BUILT_IN
from proxy.runner.study.tasks.task import NoVerdict, Task
from proxy.runner.study.workers.errands import Workers
from proxy.runner.workspace import ScriptResult, Workspace

_NOT_FOUND = re.compile(r"line \d+: (.+): command not found")  # as bash says it
_NO_MODULE = re.compile(r"No module named '?(\w+)")  # as Python says it
_NO_FILE = "No such file or directory"
_WHOLE_PATH = re.compile(r"(?<![\w.])/[^\s:'\"]+")


@dataclass(frozen=True, slots=True)
class Rehearsed:
    passed: bool = False
    last_words: str = ""
    doubt: str = ""  # a sign that the check cannot work here, as words that follow "the check"
    has_verdict: bool = True
    error: str = ""  # what kept it from being checked at all


@dataclass(frozen=True)
class Rehearsal(Order[Rehearsed]):
    is_solved: bool = False

    def carry_out(self, site: Site) -> Rehearsed:
        task, timeout_s = self.task, self.plan.timeout_for(self.task)
        try:
            space = self.enter(site)
            task.set_up(space, timeout_s)
            if self.is_solved:
                task.solve(space, timeout_s)
            if not task.has_check:
                return Rehearsed()
            checked = task.check(space, timeout_s)
        except NoVerdict as error:
            return Rehearsed(last_words=str(error), doubt=f"gives no verdict ({error})", has_verdict=False)
        except ShimtapError as error:
            return Rehearsed(error=site.space.scrubbed(str(error)))
        return Rehearsed(checked.exit_code == 0, space.scrubbed(checked.last_words), self._doubt(checked, space))

    def _doubt(self, checked: ScriptResult, space: Workspace) -> str:
        if checked.exit_code is None:
            return "does not end in time"
        if space.sandbox and not space.sandbox.walls.allows_network and NO_NETWORK.search(checked.output):
            return "needs the network, which --allow-network opens"
        if missing := _NOT_FOUND.search(checked.output):
            return f"needs {missing[1]}, which is not {'there in its sandbox' if space.sandbox else 'installed'}"
        module = _NO_MODULE.search(checked.output)
        if space.sandbox and module and module[1] not in self.task.prompt:
            return f"needs the module {module[1]}, which is not there in its sandbox"
        if space.sandbox and not self.task.image and (unseen := _files_out_of_sight(checked.output, space)):
            return f"needs {unseen[0]}, which --allow-read would show its sandbox"
        return ""


def _files_out_of_sight(output: str, space: Workspace) -> list[str]:
    """The files that a command in the sandbox could not find, though they exist outside."""
    named = _WHOLE_PATH.findall("\n".join(line for line in output.splitlines() if _NO_FILE in line))
    shown = (space.root, *SYSTEM_FOLDERS)  # such as the program that complains
    return [path for path in named if os.path.exists(path) and not any(map(Path(path).is_relative_to, shown))]


def rehearse(plan: Plan, tasks: Iterable[Task], workers: Workers, jobs: int | None) -> Iterator[str]:
    """Finds what would ruin a study before anything is spent on it. Yields warnings, and raises for the rest."""
    tasks = list(tasks)
    if plan.walls or plan.wrap:
        one_for_each_image = {task.image and task.image.name: task.name for task in tasks}.values()
        probes = [Probe(plan.only(task), agent) for task in one_for_each_image for agent in plan.agents]
        list(workers.results(probes, jobs))
    tasks = [task for task in tasks if plan.walls or task.folder.parent != BUILT_IN]  # those are known to be right
    results = workers.results([Rehearsal(plan.only(task.name)) for task in tasks], jobs)
    for task, untouched in zip(tasks, results, strict=True):
        if untouched.error:
            raise SettingsError(untouched.error)
        if untouched.doubt:
            yield from _settle_doubt(plan, task, untouched.doubt, workers)
        if not untouched.has_verdict:
            yield f"a run that fails '{task.name}' in that way is made again and not scored, which flatters its agent"
        if untouched.passed and not task.asks_for_no_change:
            yield f"the check of '{task.name}' passes before any work is done"


def _settle_doubt(plan: Plan, task: Task, doubt: str, workers: Workers) -> Iterator[str]:
    """What the check lacks may be just what the agent is to make. Only the reference answer can tell."""
    complaint = f"the check of '{task.name}' {doubt}"
    if not (task.has_solution and (plan.walls or task.is_walled_by_default)):
        yield complaint
    elif not workers.start(Rehearsal(plan.only(task.name), is_solved=True)).result().passed:
        raise SettingsError(f"{complaint}. Even its reference answer fails")
