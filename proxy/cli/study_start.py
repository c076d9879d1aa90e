"""The course of `study run`: check, announce, ask, rehearse, and then make the runs."""

import shlex
import sys
from contextlib import closing
from dataclasses import dataclass, replace

from proxy.base.errors import ShimtapError
from proxy.base.terminal import WHOLE_LINE, one_line
from proxy.base.wording import counted
from proxy.cli.output import say, warn
from proxy.cli.study_progress import Display, status, stopping_on_signals
from proxy.runner.sandbox.walls import Walls
from proxy.runner.study.checks import check_plan, doubts_about
from proxy.runner.study.conditions import conditions_of
from proxy.runner.study.plan import Plan
from proxy.runner.study.rehearsal import rehearse
from proxy.runner.study.scheduler import Limits, Scheduler, Setup
from proxy.runner.study.survey import Survey
from proxy.runner.study.workers import workers_at
from proxy.runner.study.workers.errands import Workers
from proxy.store.database import Database
from proxy.store.studies import NO_SANDBOX, SCORED, Queue


@dataclass(frozen=True, slots=True, kw_only=True)
class Manner:
    """How the command was given, apart from its plan."""

    command: list[str]
    cluster: str | None
    asks: bool
    offers_sandbox: bool
    names_store: bool


def conduct(plan: Plan, limits: Limits, manner: Manner) -> int:
    """Returns the exit code."""
    check_plan(plan)
    with workers_at(manner.cluster) as workers, closing(Database(plan.settings.db, create=True)) as database:
        if database.path:  # each run has another current folder
            plan = replace(plan, settings=plan.settings.model_copy(update={"db": str(database.path)}))
        setup = _prepared(plan, limits, manner, workers, Queue(database, plan.name))
        with Display() as display:
            scheduler = Scheduler(setup, limits, workers, database, display)
            with stopping_on_signals(scheduler) as received:
                scheduler.run()

    progress = scheduler.progress
    say(f"shimtap: {plan.name}: {status(progress)}")
    is_whole = progress.made == progress.wanted
    if not is_whole:
        say(f"  stopped: {one_line(scheduler.stopped_because or '', WHOLE_LINE)}")
        say("  the same command goes on from here")
    store = f" --db {shlex.quote(database.name)}" if manner.names_store else ""
    say(f"  read it:  {one_line(f'shimtap study report {plan.name}{store}', WHOLE_LINE)}")
    if is_whole:
        return 0
    return 128 + received[0] if received else 1


def _prepared(plan: Plan, limits: Limits, manner: Manner, workers: Workers, queue: Queue) -> Setup:
    def surveyed(sandbox: str = NO_SANDBOX) -> Setup:
        """Survey the workers. `sandbox` is one that was chosen at the question, and not by a flag."""
        wanted, command = plan, manner.command
        if sandbox != NO_SANDBOX:
            wanted, command = replace(plan, walls=Walls(sandbox)), [*command, "--sandbox", sandbox]
        machine = workers.ask_each_machine(Survey.of(wanted, needs_prices=limits.total_cost is not None))
        wanted = replace(wanted, walls=machine.walls)
        conditions = conditions_of(wanted, machine.digests, command)
        queue.check_conditions(conditions)
        return Setup(wanted, conditions, machine.installs)

    begun = queue.fixed_conditions()
    setup = surveyed(begun.settings.get("sandbox", NO_SANDBOX) if begun and manner.offers_sandbox else NO_SANDBOX)
    left = set(plan.slots()) - {trial.slot for trial in queue.trials() if trial.state in SCORED}
    if not left:
        return setup
    _announce(setup.plan, len(left))
    if manner.asks and _asks_for_a_sandbox(is_offered=manner.offers_sandbox and not begun):
        setup = surveyed("auto")
        say(f"  {_walls_in_words(setup.plan)}")
    names = {slot.task for slot in left}
    tasks = [task for task in plan.tasks.values() if task.name in names]
    for warning in rehearse(setup.plan, tasks, workers, limits.jobs):
        warn(warning)
    return setup


def _announce(plan: Plan, left: int) -> None:
    sizes = {"task": len(plan.tasks), "agent": len(plan.agents), "model": len(plan.models), "repeat": plan.repeat}
    shape = ", ".join(counted(size, noun) for noun, size in sizes.items())
    if plan.variants:
        shape += f", {counted(len(plan.variants), 'variant')} and the baseline"
    wanted = len(plan.slots())
    say(f"shimtap: {plan.name}: {counted(left, 'run')} to make{f', of {wanted:,}' if left < wanted else ''} ({shape})")
    say(f"  {_walls_in_words(plan)}")
    if not plan.has_fresh_home:
        say("  They use your own home, for its logins, so your settings and memory files count in the result.")
    warn(*doubts_about(plan))


def _walls_in_words(plan: Plan) -> str:
    approved = "Agents run with every command approved"
    if plan.walls:
        exits = "may use the network" if plan.walls.allows_network else "reach only the proxy"
        return f"{approved}, walled in by {plan.walls.kind}: they see none of your files, and {exits}."
    if plan.wrap:
        return f"{approved}, and no sandbox but {one_line(plan.wrap[0])}."
    return f"{approved} and no sandbox: they can do whatever you can. See --sandbox."


def _asks_for_a_sandbox(*, is_offered: bool) -> bool:
    """Raises unless the user wants to start."""
    question = "Start? [s: in a sandbox / y: with none / N] " if is_offered else "Start? [y/N] "
    print(question, end="", file=sys.stderr, flush=True)
    typed = sys.stdin.readline()
    if not typed.endswith("\n"):
        say("")
    answer = typed.strip().lower()
    if is_offered and answer in ("s", "sandbox"):
        return True
    if answer not in ("y", "yes"):
        raise ShimtapError("nothing was run; answer y, or give --yes")
    return False
