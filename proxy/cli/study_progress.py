"""What `study run` asks and says, on standard error."""

import shlex
import signal
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace

import rich.progress
from rich.console import Console

from proxy.base.errors import ShimtapError
from proxy.base.terminal import one_line
from proxy.base.wording import counted, dollars
from proxy.cli.output import say
from proxy.reports.rendering.study.words import STATES
from proxy.runner.study.plan import Plan
from proxy.runner.study.rehearsal import check_settings, rehearse
from proxy.runner.study.scheduler import Progress, Scheduler
from proxy.store.database import Database
from proxy.store.studies import SCORED, Queue, Trial

_ENDING = ("SIGINT", "SIGTERM", "SIGHUP")
_WHOLE_LINE = 1000


def conduct(plan: Plan, jobs: int, max_total_cost: float | None, *, asks: bool, names_store: bool) -> int:
    """Returns the exit code."""
    check_settings(plan, max_total_cost)
    with closing(Database(plan.settings.db, create=True)) as database:
        if database.path:  # each run has another current folder
            plan = replace(plan, settings=plan.settings.model_copy(update={"db": str(database.path)}))
        queue = Queue(database, plan.name)
        queue.check_conditions(plan.conditions())
        made = {trial.slot for trial in queue.trials() if trial.state in SCORED}
        if left := len(set(plan.slots()) - made):
            _announce(plan, left)
            if asks:
                _ask()
            for warning in rehearse(plan):
                say(f"warning: {one_line(warning)}")
        with _Display() as display:
            scheduler = Scheduler(plan, database, display, jobs, max_total_cost)
            with _stopping_on_signals(scheduler) as received:
                scheduler.run()

    progress = scheduler.progress
    say(f"shimtap: {plan.name}: {_status(progress)}")
    is_whole = progress.made == progress.wanted
    if not is_whole:
        say(f"  stopped: {one_line(scheduler.stopped_because or '', _WHOLE_LINE)}")
        say("  the same command goes on from here")
    store = f" --db {shlex.quote(database.name)}" if names_store else ""
    say(f"  read it:  {one_line(f'shimtap study report {plan.name}{store}', _WHOLE_LINE)}")
    if is_whole:
        return 0
    return 128 + received[0] if received else 1


def _announce(plan: Plan, left: int) -> None:
    sizes = {"task": len(plan.tasks), "agent": len(plan.agents), "model": len(plan.models), "repeat": plan.repeat}
    shape = ", ".join(counted(size, noun) for noun, size in sizes.items())
    wanted = len(plan.slots())
    say(f"shimtap: {plan.name}: {counted(left, 'run')} to make{f', of {wanted:,}' if left < wanted else ''} ({shape})")
    if plan.wrap:
        say(f"  Agents run with every command approved, and no sandbox but {one_line(plan.wrap[0])}.")
    else:
        say("  Agents run with every command approved and no sandbox: they can do whatever you can. See --wrap.")
    if not plan.has_fresh_home:
        say("  They use your own home, for its logins, so your settings and memory files count in the result.")


def _ask() -> None:
    print("Start? [y/N] ", end="", file=sys.stderr, flush=True)
    answer = sys.stdin.readline()
    if not answer.endswith("\n"):
        say("")
    if answer.strip().lower() not in ("y", "yes"):
        raise ShimtapError("nothing was run; answer y, or give --yes")


def _status(progress: Progress) -> str:
    spent = progress.spent
    amounts = [f"{spent.tokens:,} tokens"]
    if spent.dollars:
        amounts.append(dollars(spent.dollars) + (" or more" if spent.unpriced else ""))
    return (
        f"{progress.made:,} of {counted(progress.wanted, 'run')} done, {progress.passed:,} passed, {', '.join(amounts)}"
    )


class _Display:
    """A line for each run that ends. A terminal has a bar below them, and a log has the totals on each line."""

    def __init__(self) -> None:
        columns = [
            rich.progress.BarColumn(20),
            rich.progress.TextColumn("{task.description}", markup=False),
            rich.progress.TimeElapsedColumn(),
        ]
        console = Console(stderr=True, soft_wrap=True)
        self._bar = rich.progress.Progress(*columns, console=console, transient=True)
        self._is_drawn = console.is_interactive
        self._row = self._bar.add_task("")

    def __enter__(self) -> "_Display":
        if self._is_drawn:
            self._bar.start()
        return self

    def __exit__(self, *error: object) -> None:
        if self._is_drawn:
            self._bar.stop()

    def show(self, progress: Progress) -> None:
        self._bar.update(self._row, completed=progress.made, total=progress.wanted, description=_status(progress))

    def run_ended(self, trial: Trial, progress: Progress) -> None:
        who = " ".join(filter(None, [trial.task, trial.agent, trial.model, f"#{trial.repeat}"]))
        why = f" ({trial.reason})" if trial.reason else ""
        totals = "" if self._is_drawn else f"; {_status(progress)}"
        say(f"  {one_line(f'{who}: {STATES[trial.state]}{why}{totals}', _WHOLE_LINE)}")


@contextmanager
def _stopping_on_signals(scheduler: Scheduler) -> Iterator[list[int]]:
    received: list[int] = []

    def stop(number: int, frame: object) -> None:
        received.append(number)
        scheduler.stop(f"it got {signal.Signals(number).name}")

    numbers = [getattr(signal, name) for name in _ENDING]
    heeded = [number for number in numbers if number == signal.SIGINT or signal.getsignal(number) != signal.SIG_IGN]
    before = {number: signal.signal(number, stop) for number in heeded}  # under nohup, a hang-up stays ignored
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
