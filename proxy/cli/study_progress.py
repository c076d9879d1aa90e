"""What `study run` says while it makes its runs, on standard error."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager

import rich.progress
from rich.console import Console

from proxy.base.terminal import WHOLE_LINE, one_line
from proxy.base.wording import counted, dollars
from proxy.cli.output import say
from proxy.reports.rendering.phrases import VERDICTS
from proxy.runner.study.scheduler import Progress, Scheduler
from proxy.store.studies import Trial

_ENDING = ("SIGINT", "SIGTERM", "SIGHUP")


def status(progress: Progress) -> str:
    spent = progress.spent
    amounts = [f"{spent.tokens:,} tokens"]
    if spent.dollars:
        amounts.append(dollars(spent.dollars) + (" or more" if spent.unpriced else ""))
    return (
        f"{progress.made:,} of {counted(progress.wanted, 'run')} done, {progress.passed:,} passed, {', '.join(amounts)}"
    )


class Display:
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

    def __enter__(self) -> "Display":
        if self._is_drawn:
            self._bar.start()
        return self

    def __exit__(self, *error: object) -> None:
        if self._is_drawn:
            self._bar.stop()

    def show(self, progress: Progress) -> None:
        self._bar.update(self._row, completed=progress.made, total=progress.wanted, description=status(progress))

    def run_ended(self, trial: Trial, progress: Progress) -> None:
        who = " ".join(filter(None, [trial.task, trial.agent, trial.model, trial.variant, f"#{trial.repeat}"]))
        why = f" ({trial.reason})" if trial.reason else ""
        flags = f" [{', '.join(trial.flags)}]" if trial.flags else ""
        totals = "" if self._is_drawn else f"; {status(progress)}"
        say(f"  {one_line(f'{who}: {VERDICTS[trial.state]}{why}{flags}{totals}', WHOLE_LINE)}")


@contextmanager
def stopping_on_signals(scheduler: Scheduler) -> Iterator[list[int]]:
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
